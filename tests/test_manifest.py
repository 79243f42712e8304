"""hubconv.toml is checked whole, and `publish` takes its entries."""

import json
import shutil
from pathlib import Path

import pytest

from hubconv import manifest
from support.corpus import HEADS

ENTRY = '[[model]]\nrepo = "org/a"\nrecipe = "nemo-bert"\nfrom = "a.nemo"\n'


def test_every_fault_is_told_at_once_before_any_work(cli, hub):
    Path("hubconv.toml").write_text(
        f'[default]\n[defaults]\nlicence = "mit"\n{ENTRY}{ENTRY.replace("org/a", "Org/A")}revision = "main"\n'
        '[[model]]\nrepo = "b"\nrecipe = "nemo-brt"\nsha256 = "12"\ntoken = "hf_secret"\nprivate = "yes"\n'
        f'{ENTRY}revision = "v2"\nprivate = true\npublic = true\nbeam-size = 4\nlicense-file = "COPYING"\n'
    )
    run = cli("mirror")
    assert (run.status, run.out, hub.requests) == (1, "", [])
    for fault in (
        "no table 'default'. Did you mean defaults?",
        "[defaults]: there is no key 'licence'. Did you mean license?",
        "model 2 (Org/A): it has the same repository and revision as model 1 (org/a).",
        "'b' is not the name of a repository",
        "Did you mean nemo-bert?",
        "bad value for sha256",
        "bad value for private",
        "a token does not belong in a file",
        "model 3 (b): it has no from.",
        "--private and --public cannot be used together",
        "--beam-size needs --to lightseq",
        "--license-file needs --license",
    ):
        assert fault in run.err
    assert "hf_secret" not in run.err


@pytest.mark.parametrize(
    "content", [b"", b"[model]\na = 1", b"model = [1]", b"defaults = 1", b"[[model", b"\xff\xfe[", b"a=" + b"[" * 999]
)
def test_a_file_that_is_no_manifest_is_named(cli, content):
    Path("models.toml").write_bytes(content)
    run = cli("mirror", "models.toml")
    assert run.status == 1 and run.err.startswith("Error: models.toml")


@pytest.mark.parametrize("value", ["1", "true", "[]", "[[1]]", "{a = {b = 1}}", "2020-01-01", "nan", '""'])
def test_no_value_of_any_type_causes_a_traceback(cli, value):
    keys = "".join(f"{key} = {value}\n" for key in manifest._KEYS)
    Path("hubconv.toml").write_text(f"[[model]]\n{keys}")
    run = cli("mirror")
    assert run.status == 1 and run.err.splitlines()[0] == "Error: hubconv.toml cannot be used:"


def test_entries_take_the_defaults_and_paths_start_at_the_file(tmp_path):
    text = (
        f'[defaults]\nlicense = "MIT"\nprivate = true\n{ENTRY}max-shard-size = "1kB"\ntokenizer = "org/words"\n'
        '[[model]]\nrepo = "org/a"\nrevision = "v2"\nrecipe = "auto"\nfrom = "org/bart"\nprivate = false\n'
        'generation_config = "g.json"\nset = { lowercase = true }\n'
    )
    (folder := tmp_path / "sub").mkdir()
    (folder / "unix.toml").write_text(text)
    (folder / "windows.toml").write_text(f"{text}\n", encoding="utf-8-sig", newline="\r\n")
    (folder / "unended.toml").write_text(text.rstrip())
    first, second = manifest.read("sub/unix.toml")
    assert manifest.read("sub/windows.toml") == manifest.read("sub/unended.toml") == [first, second]
    assert first.options == {
        "license": "mit",
        "private": True,
        "source": [str(folder / "a.nemo")],
        "max_shard_size": 1000,
        "tokenizer": "hf://org/words",
    }
    assert second.options == {
        "license": "mit",
        "revision": "v2",
        "source": ["hf://org/bart"],
        "generation_config": str(folder / "g.json"),
        "set": {"lowercase": True},
    }


def test_the_example_is_sound():
    assert len(manifest.read(Path(__file__).parents[1] / "examples" / "hubconv.toml")) == 2


def test_publish_takes_the_entry_and_its_own_options_win(cli, hub):
    Path("kept").mkdir()
    shutil.copy(HEADS.source, "kept/a.nemo")
    entry = ENTRY.replace("a.nemo", "kept/a.nemo")
    Path("hubconv.toml").write_text(f'{entry}license = "mit"\nlanguage = "de"\n{ENTRY}revision = "v2"\n')
    assert cli("publish", "nemo-bert", "org/a", "--license", "apache-2.0").status == 0
    files = hub.repos["org/a"].files
    assert json.loads(files["provenance.json"])["source"] == "a.nemo"
    assert b"license: apache-2.0" in files["README.md"] and b"- de" in files["README.md"]
    assert "the recipe nemo-bert, not fairseq" in cli("publish", "fairseq", "org/a").err
    assert "no entry for org/a at v3" in cli("publish", "nemo-bert", "org/a", "--revision", "v3").err


def test_publish_never_makes_public_what_the_manifest_keeps_private(cli, hub):
    shutil.copy(HEADS.source, "a.nemo")
    Path("hubconv.toml").write_text(f"{ENTRY}private = true\n{ENTRY.replace('org/a', 'org/b')}private = true\n")
    misspelt = cli("publish", "nemo-bert", "org/aa")
    assert misspelt.status == 2 and "Did you mean org/a?" in misspelt.err and not hub.repos
    assert cli("publish", "nemo-bert", "org/a", "--from", HEADS.source).status == 0
    assert cli("publish", "nemo-bert", "org/b", "--public").status == 0
    assert (hub.repos["org/a"].private, hub.repos["org/b"].private) == (True, False)
