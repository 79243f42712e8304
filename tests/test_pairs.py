"""Every case goes to every target. A pair is verified or refused with reasons, and the docs say which."""

import os
import shutil
from pathlib import Path

import pytest

import hubconv
from hubconv.formats.recipes import TARGETS
from support.corpus import NAMED, Case, cases

CASES = cases("")
BPE = {"vocab": "encoder.json", "merges": "vocab.bpe"}
PAGE = Path(__file__).parent.parent / "docs" / "pairs.md"
INTRODUCTION = """\
# Sources and targets

Every source is read into one neutral model, so any target that can hold that model exactly can be chosen with `--to`.
`hubconv inspect SOURCE` says which can hold yours. These are its answers for the small checkpoints in `tests/corpus`,
with the first reason for each refusal. `UPDATE_DOCS=1 pytest tests/test_pairs.py -k page` writes this page.
[Language models](megatron-gpt.md) go to transformers alone, and are not listed.

"""


def inspected(case):
    return hubconv.inspect(case.source, **case.assets)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_each_pair_verifies_or_is_refused_with_its_reasons(case):
    inspection = inspected(case)
    assert inspection.recipe == case.recipe
    assert inspection.targets["transformers"] == []
    assert case.about["kind"] != "decoder" or sum(map(bool, inspection.targets.values())) == len(TARGETS) - 1
    for target, reasons in inspection.targets.items():
        options = {"source": case.source, "out": target, "to": target, **case.assets}
        if not reasons:
            assert hubconv.convert("auto", **options).report.passed
            continue
        with pytest.raises(hubconv.HubconvError, match=f"{target} cannot hold this model") as refusal:
            hubconv.convert("auto", no_verify=True, **options)
        assert all(reason in str(refusal.value) for reason in reasons)
        assert not Path(target).exists()


def test_the_page_of_pairs_is_current():
    rows = [["Checkpoint", "Format", *TARGETS], ["---"] * (2 + len(TARGETS))]
    toolkits = sorted(path for case in CASES for path in case.folder.glob("targets/*") if path.name != "lightseq")
    found = {case.name: inspected(case) for case in CASES if case.about["kind"] != "decoder"}
    for path in toolkits:
        bpe = {option: file for option, name in BPE.items() if (file := path.parents[1] / "source" / name).exists()}
        found[f"{path.parents[1].name}/targets/{path.name}"] = hubconv.inspect(path, **bpe)
    for name, inspection in found.items():
        answers = [f"no: {reasons[0]}" if reasons else "**yes**" for reasons in inspection.targets.values()]
        rows.append([name, inspection.model.origin, *(answer.replace("<", "\\<") for answer in answers)])
    page = INTRODUCTION + "".join(f"| {' | '.join(row)} |\n" for row in rows)
    if os.environ.get("UPDATE_DOCS"):
        PAGE.write_text(page)
    assert PAGE.read_text() == page


def test_inspect_shows_the_model_and_an_answer_for_each_target(cli):
    run = cli("inspect", Case("hf-bart-safetensors").source)
    shown = dict(line.split("  ", 1) for line in run.out.splitlines())
    shown = {label: text.strip() for label, text in shown.items()}
    assert shown["format"] == "transformers Bart; one safetensors file"
    assert "layers of width 32" in shown["decoder"] and shown["size"].endswith("parameters, float32")
    assert shown["tokenizer"] == "byte-level BPE, 400 tokens"
    assert shown["to lightseq"] == shown["to transformers"] == "yes"
    assert shown["to gluonnlp"].startswith("no: it has a decoder")


def test_auto_finds_the_one_checkpoint_and_takes_its_recipes_target(cli):
    shutil.copytree(Case("hf-bart-safetensors").source, "bart")
    assert cli("convert", "auto", "--out", "../found", "--no-verify").status == 0
    assert Path("../found/model.hdf5").exists()
    shutil.copy(NAMED.source, "other.nemo")
    run = cli("convert", "auto", "--out", "../several", "--no-verify")
    assert run.status == 1 and "several checkpoints" in run.err and "bart" in run.err and "other.nemo" in run.err
