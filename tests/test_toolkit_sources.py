"""GluonNLP and ParlAI folders as sources: those of the toolkits' own converters, and those that hubconv wrote."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import hubconv
from hubconv.formats import recipes
from hubconv.formats.gluonnlp import read as gluonnlp
from hubconv.formats.parlai import read as parlai
from support.corpus import HEADS, Case, cases
from support.planting import after

GLUON = [case for case in cases("tfhub-") if (case.folder / "targets/gluonnlp").exists()]
BART, GENERATOR = Case("fairseq-bart-args-fp16"), Case("fairseq-prenorm-model-parallel")
GPT2 = {"vocab": BART.folder / "source/encoder.json", "merges": BART.folder / "source/vocab.bpe"}


@pytest.mark.parametrize("case", GLUON, ids=str)
def test_gluonnlps_own_files_reproduce_what_tensorflow_computed(case):
    report = hubconv.convert("auto", source=case.folder / "targets/gluonnlp", out="out", reference=case.expected).report
    assert (report.passed, report.evidence) == (True, "framework")


@pytest.mark.parametrize("target", ["transformers", "parlai"])
@pytest.mark.parametrize(("case", "options"), [(BART, GPT2), (GENERATOR, {})], ids=["bart", "generator"])
def test_parlais_own_files_convert(case, options, target):
    assert hubconv.convert("auto", source=case.folder / "targets/parlai", out="out", to=target, **options).report.passed


@pytest.mark.parametrize(
    ("case", "toolkit"),
    [
        (HEADS, "gluonnlp"),
        (Case("tfhub-tf2-albert-v3-mlm"), "gluonnlp"),
        (Case("fairseq-bart-cfg"), "parlai"),
        (Case("fairseq-transformer-sinusoidal"), "parlai"),
    ],
    ids=str,
)
def test_what_hubconv_wrote_comes_back_to_every_target_that_can_hold_it(case, toolkit):
    written = case.convert("written", to=toolkit, no_verify=True, license="mit").folder
    able = [target for target, reasons in hubconv.inspect(written).targets.items() if not reasons]
    assert {"transformers", toolkit} <= set(able)
    for target in able:
        assert hubconv.convert("auto", source=written, out=target, to=target).report.passed


def test_a_parlai_model_without_its_bpe_says_what_to_supply(refused):
    assert "--vocab encoder.json --merges vocab.bpe" in refused(BART.folder / "targets/parlai", recipe="auto")


@pytest.mark.parametrize(("key", "value"), [("variant", "xlm"), ("n_segments", 2), ("dict_tokenizer", "re")])
def test_parlai_options_that_change_the_function_are_refused_by_name(refused, key, value):
    options = Path(shutil.copytree(GENERATOR.folder / "targets/parlai", "model"), "model.opt")
    options.write_text(json.dumps(json.loads(options.read_text()) | {key: value}))
    assert f"{key} is {value}" in refused("model", recipe="auto")


@pytest.mark.parametrize(
    ("reader", "source", "change"),
    [
        (gluonnlp, GLUON[0].folder / "targets/gluonnlp", {"activation": "gelu"}),
        (gluonnlp, GLUON[1].folder / "targets/gluonnlp", {"heads": 2}),
        (parlai, GENERATOR.folder / "targets/parlai", {"embedding_scale": False}),
        (parlai, GENERATOR.folder / "targets/parlai", {"activation": "relu"}),
    ],
)
def test_a_fault_in_a_reader_fails_verification(cli, monkeypatch, reader, source, change):
    after(monkeypatch, reader, "_stack", lambda stack: replace(stack, **change))
    assert cli("convert", "auto", "--from", source, "--out", "out").status == 3


def test_a_wrong_output_layer_shows_beside_the_logit_that_parlai_rules_out(cli, monkeypatch):
    def scaled(weights):
        return weights | {"decoder.final_norm.bias": weights["decoder.final_norm.weight"]}

    after(monkeypatch, parlai.mapping, "read", scaled)
    run = cli("convert", "auto", "--from", GENERATOR.folder / "targets/parlai", "--out", "out")
    assert run.status == 3 and "first to differ is logits" in run.out + run.err


def test_lightseq_cannot_make_the_start_token_that_parlai_rules_out():
    """Its row is a copy of the end token's, so the engine could take it for the end and never stop."""
    result = hubconv.convert("auto", source=GENERATOR.folder / "targets/parlai", out="out", to="lightseq")
    (bias,) = (
        t.floats() for name, t in recipes.writer("lightseq").stored(result.folder).items() if "shared_bias" in name
    )
    assert result.report.passed and bias.nonzero()[0].tolist() == [1] and bias[1] < -1000


def test_the_card_groups_the_copies_of_the_backbone():
    hubconv.convert("auto", source=Case("tfhub-tf1-albert").folder / "targets/gluonnlp", out="out", no_verify=True)
    card = Path("out/README.md").read_text(encoding="utf-8")
    assert card.count("copy of the backbone") == 1 and card.count("a copy of") == 1


def test_a_file_that_cannot_replace_tokenizer_json_is_blamed(refused):
    source = Case("tfhub-tf1-albert").folder / "targets/gluonnlp"
    hubconv.convert("auto", source=source, out="albert", no_verify=True)
    message = refused("albert", "--to=gluonnlp", "--no-verify", "--spm", *source.glob("spm-*"), recipe="auto")
    assert "--spm cannot take the place of tokenizer.json" in message


@pytest.mark.parametrize("case", GLUON, ids=str)
def test_a_file_of_parameters_stands_for_its_folder(case):
    folder = case.folder / "targets/gluonnlp"
    assert hubconv.inspect(min(folder.glob("*.params"))) == hubconv.inspect(folder)


def test_inspect_does_not_read_gluonnlps_weights_for_their_hash():
    folder = GLUON[0].convert("gluon", to="gluonnlp", no_verify=True).folder
    (file,) = folder.glob("model-*.params")
    file.rename(file.with_name("model-00000000.params"))
    assert hubconv.inspect(folder).model.parameters
    with pytest.raises(hubconv.HubconvError, match="its SHA-1 starts with"):
        hubconv.convert("auto", source=folder, out="out", no_verify=True)
