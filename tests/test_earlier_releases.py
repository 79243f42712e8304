"""What hubconv 0.1.0 wrote still opens. tests/earlier holds its papers, which must never be made again.

The model's files are converted anew, so the old hashes also show that they have kept their bytes.
"""

import shutil
from pathlib import Path

import pytest

import hubconv
from hubconv.manifest import read
from hubconv.options import VerifyOptions, declared
from hubconv.tokenization import albert
from support.corpus import Case

EARLIER = Path(__file__).parent / "earlier" / "0.1.0"
MANIFEST = EARLIER / "hubconv.toml"


@pytest.fixture(params=["transformers", "gluonnlp", "parlai", "lightseq"])
def model(request):
    """The manifest's entry, with its release of that time in ./release."""
    (model,) = (model for model in read(MANIFEST) if model.repo == f"org/{request.param}")
    hubconv.convert(model.recipe, **model.options, out="release", no_verify=True)
    shutil.copytree(EARLIER / request.param, "release", dirs_exist_ok=True)
    return model


def test_it_is_pushed_and_verified(model):
    assert hubconv.push("release", model.repo, dry_run=True).report.passed
    assert hubconv.verify("release").passed
    inputs = {key: value for key, value in model.options.items() if key in declared(VerifyOptions)}
    report = hubconv.verify("release", **inputs)
    assert report.passed and "outputs" in [check.name for check in report.checks]


def test_its_card_is_written_again_with_the_same_words(model, caplog):
    card = Path("release/README.md")
    before = card.read_text("utf-8")
    hubconv.card("release", language="de")
    assert "do not last" not in caplog.text  # the section is not taken for one that was edited
    assert card.read_text("utf-8").partition("\n---\n")[2] == before.partition("\n---\n")[2]


def test_a_mirror_finds_nothing_changed_but_the_converter(model, hub, monkeypatch):
    assert len(hubconv.mirror(MANIFEST, only=model.repo, plan=True).models) == 1
    hub.add(model.repo, {file.name: file.read_bytes() for file in Path("release").iterdir()})
    (due,) = hubconv.mirror(MANIFEST, only=model.repo, plan=True).models
    assert due.reason == "another revision of the converter made it"
    monkeypatch.setattr("hubconv.mirroring.freshness.CONVERTER", 1)
    assert hubconv.mirror(MANIFEST, only=model.repo, plan=True).models == []
    assert not hubconv.push("release", model.repo).pushed.changed


def test_an_albert_with_the_marks_of_an_older_python_is_verified(monkeypatch):
    case = Case("tfhub-tf2-albert-v1")
    with monkeypatch.context() as earlier:
        earlier.setattr("hubconv.conversion.CONVERTER", 1)
        earlier.setattr(albert, "COMBINING", albert.COMBINING.replace("{897}", "{898}"))  # U+0897 is new in Unicode 16
        case.convert("release", no_verify=True)
    assert hubconv.verify("release", source=case.source, **case.assets).passed
