"""fairseq checkpoints to ParlAI. tests/test_parlai_real.py takes the results to ParlAI itself."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import hubconv
from hubconv.cli.spellings import translated
from hubconv.containers.tensor import Tensor
from hubconv.formats.fairseq import read
from hubconv.formats.parlai import write
from hubconv.formats.parlai.run import open_release
from hubconv.model.architecture import Classifier
from hubconv.options import flag
from hubconv.source import Source
from hubconv.verification.probes import without_padding
from support.corpus import HEADS, Case
from support.imports import FRAMEWORKS, imported_to_convert
from support.planting import after

BART, PARTIAL = Case("fairseq-bart-args-fp16"), Case("fairseq-bart-cfg")
PLAIN, PRENORM = Case("fairseq-transformer-sinusoidal"), Case("fairseq-prenorm-model-parallel")
FILES = {"model", "model.opt", "model.dict", "model.dict-vocab.json", "model.dict-merges.txt"}
SETTINGS = {
    BART: {"model": "bart", "variant": "bart", "activation": "gelu", "history_add_global_end_token": None},
    PARTIAL: {"model": "bart", "n_encoder_layers": 3, "n_decoder_layers": 1, "learn_positional_embeddings": True},
    PLAIN: {"model": "transformer/generator", "variant": "aiayn", "activation": "relu", "n_positions": 256},
    PRENORM: {"variant": "prelayernorm", "history_add_global_end_token": "end", "learn_positional_embeddings": False},
}
REASONS = {
    "fairseq-mbart": ["normalize_before) and layernorm_embedding", "SentencePiece", "neither bart nor"],
    "fairseq-prenorm-untied-dictconfig": ["gelu_accurate", "separate embeddings", "own output matrix", "SentencePiece"],
    "fairseq-inproj-two-dicts": ["separate embeddings", "a dictionary of its own", "Moses"],
    "fairseq-roberta-inproj": ["no decoder"],
    "fairseq-xlmr-hydra": ["no decoder", "SentencePiece"],
}


@pytest.fixture
def convert(cli):
    def run(case, *options):
        assets = (f"{flag(option)}={path}" for option, path in case.assets.items())
        return cli("convert", case.recipe, "--from", case.source, "--to", "parlai", "--out", "out", *assets, *options)

    return run


def opt(folder="out"):
    return json.loads(Path(folder, "model.opt").read_bytes())


def tokens(folder="out"):
    return [line.partition("\t")[0] for line in Path(folder, "model.dict").read_text("utf-8").split("\n")[:-1]]


def state(folder="out"):
    return torch.load(Path(folder, "model"), weights_only=True)["model"]


def with_stacks(model, **changes):
    stacks = {name: replace(stack, **changes.get(name, {})) for name, stack in model.architecture.stacks.items()}
    return replace(model, architecture=replace(model.architecture, **stacks))


@pytest.mark.parametrize("case", SETTINGS, ids=str)
def test_a_case_is_verified_and_can_be_moved(case, tmp_path):
    result = case.convert("out", to="parlai", reference=case.expected)
    passed = {check.name for check in result.report.checks if check.passed}
    assert passed == {"tensors", "outputs", "tokenizer", "generation", "reference"}
    assert {name for name in result.files if name.startswith("model")} == FILES
    assert opt().items() >= (SETTINGS[case] | {"bpe_add_prefix_space": False, "fp16": False}).items()
    assert tokens()[4 : len(case.tokens["vocab"])] == case.tokens["vocab"][4:]
    assert {"generation-settings", "special-tokens-in-text"} <= {drift.kind for drift in result.report.drift}
    assert hubconv.verify(shutil.move("out", tmp_path / "moved"), source=case.source).passed
    assert hubconv.verify(tmp_path / "moved").passed


def test_weights_keep_their_dtype_and_the_embedding_is_stored_once():
    BART.convert("out", to="parlai", no_verify=True)
    weights = state()
    assert weights.pop("START").tolist() == [1]
    assert {tensor.dtype for tensor in weights.values()} == {torch.float16}
    assert len({weights[f"{at}embeddings.weight"].data_ptr() for at in ("", "encoder.", "decoder.")}) == 1


def test_converting_again_gives_the_same_bytes_without_a_framework():
    PLAIN.convert("one", to="parlai")
    assert not imported_to_convert("fairseq", PLAIN.source, out="other", to="parlai") & FRAMEWORKS
    assert all(Path("one", name).read_bytes() == Path("other", name).read_bytes() for name in FILES)


@pytest.mark.parametrize("name", REASONS)
def test_what_parlai_cannot_hold_is_refused_with_every_reason(convert, name):
    run = convert(Case(name))
    assert run.status == 1 and not Path("out").exists()
    assert [reason for reason in REASONS[name] if reason not in run.err] == []
    assert "--to transformers" in run.err


def test_a_bert_is_refused(convert):
    run = convert(HEADS)
    assert run.status == 1 and "no decoder" in run.err and "WordPiece" in run.err


def test_stacks_that_differ_are_refused():
    with Source(PLAIN.source, {}, hashing=False) as source:
        model = read.read(source)
    assert write.refusals(model, {}) == []
    changes = {"heads": 1, "norm_first": True, "activation": "tanh", "embedding_scale": False, "epsilon": 1e-6}
    reasons = " ".join(write.refusals(with_stacks(model, decoder=changes), {}))
    for words in ("attention_heads", "orders of norms", "without a final norm", "is tanh", "scales", "1e-06"):
        assert words in reasons


@pytest.mark.parametrize("token", ["a\\nb", "__end__", "__UNK__", "a\tb"])
def test_a_token_that_loading_would_change_is_refused(token):
    with Source(PLAIN.source, {}, hashing=False) as source:
        model = read.read(source)
    odd = replace(model.tokenizer, tokens=[*model.tokenizer.tokens[:-1], token])
    assert write.refusals(replace(model, tokenizer=odd), {}) == [
        f"ParlAI's dictionary file cannot hold its token {token!r}"
    ]


@pytest.mark.parametrize(
    ("case", "options"),
    [
        (BART, "--model transformer/generator --activation relu --retain-bos-emb false --add-prefix-space true"),
        (BART, "--history-add-global-end-token end"),
        (PLAIN, "--model bart --activation gelu --retain-bos-emb true --history-add-global-end-token none"),
    ],
    ids=str,
)
def test_options_that_would_change_the_model_are_refused_at_once(convert, case, options):
    run = convert(case, *options.split())
    assert run.status == 1
    assert all(f"- {name} " in run.err for name in options.split()[::2])


def test_the_upstream_command_line_for_bart(cli):
    files = ["--input", BART.source, "--vocab", BART.assets["vocab"], "--merge", BART.assets["merges"]]
    flags = ["convert", "fairseq", "--to", "parlai", "--output", "out", *BART.about["targets"]["parlai"]["flags"]]
    run = cli(*flags, *files)
    assert run.status == 2 and "--dict-tokenizer gpt2" in run.err
    run = cli(*("--dict-tokenizer" if word == "--tokenizer" else word for word in flags), *files)
    assert run.status == 0, run.err
    assert opt().items() >= {"fp16": True, "dict_tokenizer": "slow_bytelevel_bpe"}.items()
    assert "\\xc4\\xa0the" in tokens() and len(tokens()) == len(state()["embeddings.weight"]) == 368
    assert "slow_bytelevel_bpe" in Path("out/README.md").read_text("utf-8")
    assert cli("verify", "out", "--from", BART.source).status == 0


def test_the_upstream_command_line_for_pieces(cli):
    pieces = [PRENORM.folder / piece for piece in PRENORM.about["source"]]
    flags = ["--fp16", "False", "--delimiter", "  ", *PRENORM.about["targets"]["parlai"]["flags"]]
    run = cli("convert", "fairseq", "--to", "parlai", "--input", *pieces, "--output=out", *flags)
    assert run.status == 0, run.err
    assert opt().items() >= {"fp16": False, "delimiter": "  "}.items()


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("--input a b --merge=m", "--from=a --from=b --merges=m"),
        ("--tf_hub_model_path a --save_dir b", "--from=a --out=b"),
        ("--fp16 True --fp16=no --fp16 fairseq --fp16", "--fp16 --fp16 fairseq --fp16"),
        ("--space 1 --retain_bos_emb N", "--add-prefix-space=true --retain-bos-emb=false"),
        ("--delimiter --input --set a=--output -- --merge", "--delimiter=--input --set=a=--output -- --merge"),
        ("--output", "--out"),
    ],
)
def test_spellings(theirs, ours):
    assert list(translated(theirs.split())) == ours.split()


def test_tokens_that_the_source_lacks_embed_as_unknown():
    report = PARTIAL.convert("out", to="parlai", fp16=True).report
    rows, known = state()["embeddings.weight"], len(PARTIAL.tokens["vocab"])
    assert len(rows) % 8 == 0 and len(rows) > known and (rows[known:] == rows[3]).all()
    assert any("that the source lacks" in drift.description for drift in report.drift)


def test_a_bpe_with_a_prefix_space(convert):
    prefix = ["--set", "bpe_add_prefix_space=true"]
    assert "use bytelevelbpe" in convert(PLAIN, *prefix, "--dict-tokenizer", "gpt2").err
    assert convert(PLAIN, *prefix, "--add-prefix-space", "True").status == 0
    assert opt()["bpe_add_prefix_space"] is True


@pytest.mark.parametrize("arch", ["bart_base", "transformer"])
def test_a_model_that_generates_padding_passes(arch):
    """fairseq's search rules padding out and its decoder skips it. ParlAI does neither."""

    def reply(source, out):
        runner = open_release(PARTIAL.convert(out, to="parlai", source=source, set={"arch": arch}).folder)
        (made,) = runner.generate(without_padding(np.array([runner.encode([("Yes", None)])[0].ids])), 8)
        return made[len(runner.profile().decoder.start) :]

    usual = reply(PARTIAL.source, "usual")[0]
    saved = torch.load(PARTIAL.source, weights_only=False)
    saved["model"]["encoder.embed_tokens.weight"][1] = 1.05 * state("usual")["embeddings.weight"][usual]
    torch.save(saved, "model.pt")
    assert reply("model.pt", "out")[0] == 0


def test_a_narrower_dtype_is_measured_as_drift():
    report = PRENORM.convert("out", to="parlai", dtype="bfloat16").report
    assert state()["embeddings.weight"].dtype == torch.bfloat16
    assert next(drift.error for drift in report.drift if drift.kind == "dtype") > 1e-4


def test_each_stack_stays_within_its_own_positions(monkeypatch):
    def shortened(model):
        slot = "decoder.positions.weight"
        architecture = replace(model.architecture, decoder=replace(model.architecture.decoder, positions=20))
        table = model.weights[slot][: architecture.slots()[slot][0]]
        return replace(model, architecture=architecture, weights={**model.weights, slot: table})

    after(monkeypatch, read, "read", shortened)
    BART.convert("out", to="parlai", no_verify=True)
    assert opt().items() >= {"n_positions": 64, "text_truncate": 64, "label_truncate": 19}.items()
    assert state()["decoder.position_embeddings.weight"].any(1).tolist() == [True] * 20 + [False] * 44


def test_a_classifier_is_left_out_and_listed(monkeypatch):
    def classifying(model):
        architecture = replace(model.architecture, classifier=Classifier(labels=("no", "yes"), dense=True))
        ones = {slot: Tensor.filled(shape, model.dtype, 1) for slot, shape in architecture.slots().items()}
        return replace(model, architecture=architecture, weights=ones | dict(model.weights))

    after(monkeypatch, read, "read", classifying)
    report = BART.convert("out", to="parlai").report
    assert sum(item.name.startswith("classifier.") for item in report.dropped) == 4
    assert any(drift.kind == "heads" and "classifier of 2 labels" in drift.description for drift in report.drift)


def test_a_parlai_model_that_somebody_else_pushed_is_not_overwritten(cli, hub):
    theirs = {path.name: path.read_bytes() for path in (BART.folder / "targets/parlai").iterdir()}
    repo = hub.add("org/bart", theirs)
    command = ["publish", "fairseq", "org/bart", "--from", BART.source, "--to", "parlai"]
    run = cli(*command)
    assert run.status == 1 and "--replace" in run.err
    assert cli(*command, "--replace").status == 0
    assert {name for name in repo.files if name.startswith("model")} == FILES
    assert b'snapshot_download("org/bart")' in repo.files["README.md"]
