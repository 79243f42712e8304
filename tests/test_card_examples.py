"""What the cards of every target tell their readers to run.

The Python examples for ParlAI and GluonNLP run in test_parlai_real.py and test_gluonnlp_real.py. LightSeq's need a GPU.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import hubconv
from support.corpus import Case, cases
from support.hub_client import assert_whole
from support.project import card_example, commands, examples

KINDS = [
    ("nemo-postln-heads", {"to": "transformers"}),
    ("nemo-postln-heads", {"to": "gluonnlp"}),
    ("nemo-postln-heads", {"to": "lightseq"}),
    ("megatron-gpt-llama-tp2-optimizer", {"to": "transformers"}),
    ("nemo-gpt-nemo2-llama32", {"to": "transformers"}),
    ("tfhub-tf1-albert", {"to": "gluonnlp"}),
    ("fairseq-bart-cfg", {"to": "parlai"}),
    ("hf-bart-safetensors", {"to": "lightseq"}),
    ("hf-bart-safetensors", {"to": "lightseq", "only_decoder": True}),
]


@pytest.mark.parametrize("case", cases(""), ids=str)
def test_the_example_for_transformers_runs(case, monkeypatch, capsys):
    monkeypatch.chdir(case.convert("out", to="transformers", no_verify=True).folder)
    exec(card_example("."), {})
    assert capsys.readouterr().out


@pytest.mark.parametrize(("name", "options"), KINDS, ids=str)
def test_the_commands_verify_and_repeat_a_release_and_the_examples_compile(name, options, cli, hub, monkeypatch):
    case = Case(name)
    case.convert("out", no_verify=True, **options)
    compile(card_example("out"), "the folder's card", "exec")
    (verify,) = re.findall("`hubconv (verify .*?)`", Path("out/README.md").read_text("utf-8"))
    with monkeypatch.context() as patch:
        patch.chdir("out")
        assets = (f"--{option.replace('_', '-')}={path}" for option, path in case.assets.items())
        assert cli(*(case.source if word == "SOURCE" else word for word in shlex.split(verify)), *assets).status == 0

    hubconv.push("out", "org/repo")
    published = hub.repos["org/repo"].files
    assert_whole(published)
    (example,) = examples(card := published["README.md"].decode(), "python")
    compile(example, "the published card", "exec")

    shutil.copytree(case.folder / "source", "source" if case.source.name == "source" else ".", dirs_exist_ok=True)
    ((program, *arguments),) = commands(card)
    run = cli(*arguments)
    assert (program, run.status) == ("hubconv", 0), run.err
    assert all(Path("release", name).read_bytes() == published[name] for name in hubconv.card("out").report.files)
