"""Faults planted in the GluonNLP writer, and in its files."""

from pathlib import Path

import pytest

import hubconv
from hubconv.containers.stream import Stream
from hubconv.formats.gluonnlp import hashed, names, run, text, write
from hubconv.model.rules import Interleaved
from support.corpus import HEADS, NAMED, Case
from support.planting import after
from test_gluonnlp import ALBERT, convert, file_of


def in_rows(table, change):
    return lambda patch: after(patch, names, table, lambda rows: [change(row) for row in rows])


def swapping(one, other, table="backbone"):
    def change(row):
        return row._replace(name=row.name.replace(one, "?").replace(other, one).replace("?", other))

    return in_rows(table, change)


def in_config(old, new):
    return lambda patch: after(patch, write, "_config", lambda content: content.replace(old.encode(), new.encode()))


def flipping(key):
    return lambda patch: after(patch, text, "casing", lambda casing: casing | {key: not casing[key]})


def swap_cls_and_sep(patch):
    after(patch, text, "special_tokens", lambda tokens: tokens | {"cls_token": "[SEP]", "sep_token": "[CLS]"})


def lose_the_masked_lm_file(patch):
    after(patch, hashed, "finish", lambda done: type(done)({**done.names, "model_mlm.params": "x"}, done.added, {}))


def in_written(**changes):
    def plant(patch):
        finish = hashed.finish
        patch.setattr(
            hashed, "finish", lambda files: finish({k: type(v)(**vars(v) | changes) for k, v in files.items()})
        )

    return plant


QKV_BY_HEAD = in_rows("backbone", lambda row: row._replace(rule=Interleaved(4)) if "qkv" in row.name else row)
FAULTS = {
    "QKV by head": (HEADS, QKV_BY_HEAD, "first to differ is layer 0"),
    "two layers swapped": (HEADS, swapping("layers.0", "layers.1"), "first to differ is layer 0"),
    "two norms swapped": (HEADS, swapping("1.layer_norm", "1.ffn.layer_norm"), "first to differ is layer 1"),
    "gamma for beta in the head": (HEADS, swapping("2.gamma", "2.beta", "masked_lm"), "differ is mlm_logits"),
    "layers swapped in one file": (HEADS, swapping("layers.0", "layers.1", "masked_lm"), "from its counterpart"),
    "a misspelt name": (HEADS, swapping("attention_proj", "attn_proj"), "is missing"),
    "tanh GELU for erf": (HEADS, in_config("gelu", "gelu(tanh)"), "the first to differ"),
    "erf GELU for tanh": (ALBERT, in_config("gelu(tanh)", "gelu"), "the first to differ"),
    "the wrong depth": (ALBERT, in_config("num_layers: 3", "num_layers: 2"), "the first to differ"),
    "the wrong head count": (HEADS, in_config("num_heads: 4", "num_heads: 2"), "first to differ is layer 0"),
    "the wrong epsilon": (HEADS, in_config("e-12", "e-05"), "first to differ is embeddings"),
    "the wrong size": (HEADS, in_config("hidden_size: ", "hidden_size: 1"), "model.yml implies"),
    "a key left to its default": (HEADS, in_config("  activation: gelu\n", ""), "lacks activation"),
    "a key of the later version": (HEADS, in_config("MODEL:\n", "MODEL:\n  layout: NT\n"), "accepts layout"),
    "cased as uncased": (HEADS, flipping("lowercase"), "is encoded differently"),
    "uncased as cased": (NAMED, flipping("lowercase"), "is encoded differently"),
    "ALBERT as cased": (ALBERT, flipping("lowercase"), "is encoded differently"),
    "ALBERT's accents not mentioned": (ALBERT, flipping("strip_accents"), "is encoded differently"),
    "accents stripped": (HEADS, flipping("strip_accents"), "is encoded differently"),
    "accents kept": (NAMED, flipping("strip_accents"), "is encoded differently"),
    "Chinese not split": (HEADS, flipping("handle_chinese_chars"), "is encoded differently"),
    "two special tokens swapped": (HEADS, swap_cls_and_sep, "the special tokens are"),
    "the masked-LM file lost": (HEADS, lose_the_masked_lm_file, "is missing from the files"),
    "a wrong hash": (HEADS, in_written(sha1="0" * 40), "has the SHA-1"),
    "a wrong size in the list": (HEADS, in_written(size=1), "checksums.txt does not give"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_exits_3_and_writes_nothing(fault, cli, monkeypatch):
    case, plant, symptom = FAULTS[fault]
    plant(monkeypatch)
    assets = [word for option, path in case.assets.items() for word in (f"--{option}", path)]
    done = cli("convert", case.recipe, "--from", case.source, *assets, "--to", "gluonnlp", "--out", "out")
    assert done.status == 3
    assert symptom in done.err
    assert not Path("out").exists()


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("plant", [flipping("lowercase"), in_config("gelu", "gelu(tanh)")])
def test_verify_judges_the_shipped_config_and_casing_not_new_ones(plant, dtype, cli, monkeypatch):
    with monkeypatch.context() as patch:
        plant(patch)
        convert(HEADS, no_verify=True, dtype=dtype)
    assert cli("verify", "out", "--from", HEADS.source).status == 3


def test_a_release_without_its_casing_or_with_a_stale_file_does_not_run():
    convert(HEADS, no_verify=True)
    file_of("out", "casing.json").rename("out/model-00000000.yml")
    with pytest.raises(ValueError, match="there are both"):
        run.open_release(Path("out"))
    Path("out/model-00000000.yml").unlink()
    with pytest.raises(hubconv.HubconvError, match=r"lacks casing\.json"):
        run.open_release(Path("out"))


@pytest.mark.parametrize(
    ("name", "reason"), [("tfhub-tf2-bert-v1-cased", "GENERATOR"), ("tfhub-tf1-albert", "compute_layout, layout")]
)
def test_a_config_that_a_real_gluonnlp_refuses_is_not_publishable(name, reason):
    folder = Case(name).folder / "targets/gluonnlp"
    with pytest.raises(ValueError, match=reason):
        run.check_publishable(folder, run.find_files(folder))


def test_npz_parameters_are_not_publishable(cli, monkeypatch):
    saved = {path.name.partition("-")[0]: path for path in (ALBERT.folder / "targets/gluonnlp").glob("*.params")}
    files = iter([saved["model"], saved["model_mlm"]])
    monkeypatch.setattr(write.mxnet, "dump", lambda tensors: Stream.of(next(files).read_bytes()))
    done = cli("convert", ALBERT.recipe, "--from", ALBERT.source, "--to", "gluonnlp", "--out", "out")
    assert done.status == 3
    assert "MXNet 1.9 does not read" in done.err
