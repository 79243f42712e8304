"""Each fault is planted in the converter itself, which then agrees with its own output. Only the runners can tell."""

import json
from dataclasses import replace

import numpy as np
import pytest

from hubconv.formats.megatron.bert import network as bert
from hubconv.formats.megatron.bert import read
from hubconv.formats.transformers import names as target_names
from hubconv.model.rules import Interleaved, Rule
from support.corpus import HEADS, NAMED, Case
from support.nemo import Nemo
from support.planting import Changing, after


def in_rows(change):
    return lambda patch: after(patch, bert.MegatronBert, "table", lambda table: [change(row) for row in table])


def with_rule(slot, rule):
    return in_rows(lambda row: row._replace(rule=rule) if slot in row.slots[0] else row)


def in_stack(**changes):
    return lambda patch: after(patch, bert.MegatronBert, "_stack", lambda stack: replace(stack, **changes))


def in_tokenizer(change):
    return lambda patch: after(patch, read, "read_tokenizer", lambda found: (change(found[0]), found[1]))


def swap_layers(patch):
    def swapped(weights):
        other = {slot: slot.replace(".0.", ".1.") if ".0." in slot else slot.replace(".1.", ".0.") for slot in weights}
        return {slot: weights[other[slot]] for slot in weights}

    after(patch, read.mapping, "read", swapped)


def swap_norms(row):
    (slot, *_), pair = row.slots, ("attention.norm", "mlp.norm")
    for one, other in (pair, pair[::-1]):
        if one in slot:
            return row._replace(slots=(slot.replace(one, other),))
    return row


def swap_rare_rows(table):
    table = table.copy()
    table[[57, 58]] = table[[58, 57]]  # [unused56] and [unused57], which no text produces
    return table


def flip_casing(tokenizer):
    return replace(tokenizer, lowercase=not tokenizer.lowercase, strip_accents=not tokenizer.lowercase)


def shift_vocabulary(tokenizer):
    return replace(tokenizer, tokens=[*tokenizer.tokens[1:], tokenizer.tokens[0]])


def swap_names_in_the_writer(patch):
    def change(row):
        name = row.name.replace("self.key", "?").replace("self.value", "self.key").replace("?", "self.value")
        return row._replace(name=name)

    after(patch, target_names, "encoder_table", lambda table: [change(row) for row in table])


def lose_the_pair_head(patch):
    after(patch, bert.MegatronBert, "architecture", lambda architecture: replace(architecture, pair_head=None))


FAULTS = {
    "naive QKV split": (with_rule("attention.query", Interleaved(1)), "first to differ is layer 0"),
    "two layers swapped": (swap_layers, "first to differ is layer 0"),
    "two norms swapped": (in_rows(swap_norms), "first to differ is layer 0"),
    "a bias dropped": (with_rule("mlp.down.bias", Changing(np.zeros_like)), "first to differ is layer 0"),
    "a square matrix transposed": (with_rule("attention.output.weight", Changing(np.transpose)), "is layer 0"),
    "the pooler transposed": (with_rule("pooler.weight", Changing(np.transpose)), "first to differ is pooler_output"),
    "tanh GELU for erf": (in_stack(activation="gelu_tanh"), "outputs: the first to differ"),
    "the wrong head count": (in_stack(heads=2), "first to differ is layer 0"),
    "the wrong epsilon": (in_stack(epsilon=1e-5), "first to differ is embeddings"),
    "casing flipped": (in_tokenizer(flip_casing), "is encoded differently"),
    "the vocabulary shifted by one": (in_tokenizer(shift_vocabulary), "tokens differ"),
    "two rare rows swapped": (with_rule("encoder.tokens", Changing(swap_rare_rows)), "first to differ is embeddings"),
    "the last position lost": (
        with_rule("encoder.positions", Changing(lambda table: np.concatenate([table[:-1], table[:1]]))),
        "first to differ is embeddings",
    ),
    "key and value swapped by the writer": (swap_names_in_the_writer, "first to differ is layer 0"),
    "a head lost": (lose_the_pair_head, "nsp_logits: missing"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_exits_3_and_pushes_nothing(fault, cli, hub, monkeypatch, tmp_path):
    plant, symptom = FAULTS[fault]
    plant(monkeypatch)
    run = cli("publish", "nemo-bert", "org/repo", "--from", HEADS.source, "--out", "out")
    assert run.status == 3
    assert symptom in run.err
    assert {method for method, _ in hub.requests} == {"GET"}
    assert not hub.repos
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("case", "plant"),
    [
        (NAMED, in_tokenizer(flip_casing)),
        (NAMED, in_stack(activation="gelu")),
        (Case("nemo-postln-tp2-pp2"), with_rule("attention.query", Interleaved(1))),
        (Case("nemo-preln-tp2-bf16"), in_stack(activation="gelu_tanh")),
        (Case("nemo-preln-gzip-old"), in_stack(activation="gelu")),
        (Case("nemo-mcore-preln-zarr-tp2"), with_rule("lm_head.norm.weight", Rule())),
    ],
)
def test_faults_show_in_the_other_layouts_too(case, plant, cli, monkeypatch):
    plant(monkeypatch)
    assert cli("convert", "nemo-bert", "--from", case.source, "--out", "out").status == 3


def test_a_narrower_dtype_hides_no_fault(cli, monkeypatch):
    in_stack(activation="gelu_tanh")(monkeypatch)
    assert cli("convert", "nemo-bert", "--from", HEADS.source, "--out", "out", "--dtype", "bfloat16").status == 3


def test_the_failed_report_is_in_the_json(cli, monkeypatch):
    swap_layers(monkeypatch)
    report = json.loads(cli("convert", "nemo-bert", "--from", HEADS.source, "--out", "out", "--json").out)["report"]
    assert report["passed"] is False
    assert {check["name"]: check["passed"] for check in report["checks"]} == {
        "tensors": True,
        "outputs": False,
        "tokenizer": True,
    }


@pytest.mark.parametrize(
    ("member", "name"),
    [
        ("tp_rank_01_pp_rank_000", "model.language_model.encoder.layers.1.input_layernorm.bias"),
        ("tp_rank_01_pp_rank_001", "model.word_embeddings.weight"),
    ],
)
def test_copies_that_differ_fail(member, name, cli):
    case = Case("nemo-postln-tp2-pp2")
    nemo, member = Nemo(case), f"{member}/model_weights.ckpt"
    state = nemo.state(member)
    state[name][3] += 1e-6
    source = nemo.set_state(state, member).pack("a.nemo")
    run = cli("convert", "nemo-bert", "--from", source, "--vocab", case.assets["vocab"], "--out", "out")
    assert run.status == 3
    assert name in run.err


@pytest.mark.parametrize("other", ["nemo-preln-tp2-bf16", "nemo-postln-e5"])
def test_another_models_reference_fails(other, cli):
    run = cli("convert", "nemo-bert", "--from", HEADS.source, "--out", "out", "--reference", Case(other).expected)
    assert run.status == 3
    assert "reference: " in run.err


def test_a_wide_tolerance_earns_no_framework_evidence():
    report = HEADS.convert("out", set={"num_attention_heads": 8}, reference=HEADS.expected, tolerance=100).report
    assert report.evidence == "reference"


def test_dropping_a_tensor_that_changes_the_function_fails(cli):
    source = Case("nemo-mcore-postln-final-norm").source
    assert cli("convert", "nemo-bert", "--from", source, "--out", "out", "--drop", "*final_layernorm*").status == 3
