"""Each fault is planted in the ParlAI writer, which then agrees with its own output. Only the runners can tell."""

import json
from dataclasses import replace

import pytest

from hubconv.formats.parlai import names, write
from hubconv.formats.parlai.dictionary import Dictionary
from support.planting import after
from test_parlai import BART, PARTIAL, PLAIN, PRENORM


def in_opt(**changes):
    return lambda patch: after(patch, write, "opt", lambda opt: opt | changes)


def in_rows(changes):
    def planted(dictionary):
        rows = dictionary.rows.copy()
        rows[list(changes)] = list(changes.values())
        return replace(dictionary, rows=rows)

    return lambda patch: after(patch, Dictionary, "of", planted)


def positions_from_row_zero(patch):
    original = write.with_positions

    def planted(model, offset, positions):
        def unshifted(stack):
            return replace(stack, position_offset=0, positions=stack.positions + stack.position_offset)

        stacks = {name: unshifted(stack) for name, stack in model.architecture.stacks.items()}
        fitted = original(replace(model, architecture=replace(model.architecture, **stacks)), offset)
        stacks = {name: replace(stack, positions=positions) for name, stack in fitted.architecture.stacks.items()}
        cut = {slot: table[:positions] for slot, table in fitted.weights.items() if slot.endswith("positions.weight")}
        return replace(fitted, architecture=replace(fitted.architecture, **stacks), weights={**fitted.weights, **cut})

    patch.setattr(write, "with_positions", planted)


def swapped_decoder_norms(patch):
    def planted(row):
        one, other = ("norm2", "norm3") if "norm2" in row.name else ("norm3", "norm2")
        return row._replace(name=row.name.replace(one, other)) if row.name.startswith("decoder") else row

    after(patch, names, "table", lambda table: list(map(planted, table)))


def sorted_bpe(patch):
    def planted(files):
        tokens = sorted(json.loads(files["model.dict-vocab.json"]))
        return files | {"model.dict-vocab.json": json.dumps({token: i for i, token in enumerate(tokens)}).encode()}

    after(patch, Dictionary, "files", planted)


FAULTS = {
    "<s> and <pad> not swapped": (BART, in_rows({0: 0, 1: 1}), "outputs"),
    "the generator starts from <s>": (PLAIN, in_rows({1: 0}), "decoder layer 0"),
    "learned positions off by two rows": (BART, positions_from_row_zero, "embeddings"),
    "sinusoids off by two rows": (PLAIN, positions_from_row_zero, "embeddings"),
    "the embedding scale lost": (PRENORM, in_opt(embeddings_scale=False), "embeddings"),
    "a filler's row on another token": (PRENORM, in_rows({348: 349}), "embeddings"),
    "a stand-in that is not unknown": (PARTIAL, in_rows({-1: 7}), "embeddings"),
    "the default activation": (BART, in_opt(activation="relu"), "encoder layer 0"),
    "the decoder's norms swapped": (PRENORM, swapped_decoder_norms, "decoder layer 0"),
    "a null prefix space": (BART, in_opt(bpe_add_prefix_space=None), "encoded differently"),
    "no end token": (PLAIN, in_opt(history_add_global_end_token=None), "encoded differently"),
    "the other agent": (BART, in_opt(model="transformer/generator"), "encoded differently"),
    "a BPE that decodes other tokens": (BART, sorted_bpe, "decode wrongly"),
    "replies that overrun the positions": (BART, in_opt(label_truncate=64), "overrun"),
    "fp16 without its padding": (BART, in_opt(fp16=True), "would not load"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_exits_3(cli, monkeypatch, tmp_path, name):
    case, plant, words = FAULTS[name]
    plant(monkeypatch)
    run = cli("convert", "fairseq", "--from", case.source, "--to", "parlai", "--out", "out")
    assert run.status == 3 and words in run.err, run.err
    assert not (tmp_path / "out").exists()
