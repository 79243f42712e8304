"""Faults planted in the converter of language models. Verification must catch each, and name where it shows."""

from dataclasses import replace

import numpy as np
import pytest

from hubconv.formats.megatron.gpt import read, stack
from hubconv.formats.transformers import causal
from hubconv.model.architecture import Rotary
from support.corpus import Case
from support.planting import after

LLAMA, LLAMA_32 = Case("megatron-gpt-llama-tp2-optimizer"), Case("nemo-gpt-nemo2-llama32")
VIRTUAL, MISTRAL = Case("megatron-gpt-llama-tp2-virtual"), Case("megatron-gpt-mistral-tp2-uneven")
INTERLEAVED, GPT_2 = Case("megatron-gpt-qwen2-interleaved-linear"), Case("megatron-gpt-gpt2-legacy-tp2-pp2")


def in_weights(change):
    return lambda patch: after(patch, read.mapping, "read", change)


def in_stack(**changes):
    return lambda patch: after(patch, read, "read_stack", lambda found: (replace(found[0], **changes), found[1]))


def in_rotary(change):
    return lambda patch: after(patch, stack, "read_rotary", change)


def in_tokenizer(change):
    return lambda patch: after(patch, read, "read_tokenizer", lambda found: (change(found[0]), found[1]))


def swapped(one, other):
    def partner(slot):
        return slot.replace(one, other) if one in slot else slot.replace(other, one)

    return in_weights(lambda weights: {slot: weights[partner(slot)] for slot in weights})


def groups_reversed(weights):
    """Of the queries alone, so that each meets another group's keys."""
    return {
        slot: tensor.take(np.arange(tensor.shape[0]).reshape(4, -1)[::-1].ravel()) if "query" in slot else tensor
        for slot, tensor in weights.items()
    }


def tied(patch):
    after(patch, read, "read_stack", lambda found: (found[0], True))


def output_lost(patch):
    """No comparison of copies gives it away."""
    tied(patch)
    patch.setattr("hubconv.model.ledger.Ledger.drop_copy", lambda ledger, name, of: ledger.drop(name, "tied"))


def added_tokens_lost(tokenizer):
    """Those that no role names. Their rows then pass for padding."""
    special = dict.fromkeys(("bos", "eos"), "<|begin_of_text|>")
    return replace(tokenizer, tokens=tokenizer.tokens[:385], added=tokenizer.added[:1], special=special)


def slightly_slower(rotary):
    """No text of 512 tokens shows that."""
    return replace(rotary, scaling=rotary.scaling | {"factor": 32.001})


FAULTS = {
    "gate and up swapped": (LLAMA, swapped("mlp.gate", "mlp.up"), "the first to differ is layer 0"),
    "keys and values swapped": (LLAMA, swapped("attention.key", "attention.value"), "the first to differ is layer 0"),
    "query groups in the wrong order": (LLAMA, in_weights(groups_reversed), "the first to differ is layer 0"),
    "the wrong rotary base": (LLAMA, in_rotary(lambda rotary: Rotary(base=10000.0)), "rotary frequencies"),
    "a rotary base off by 1 in 50,000": (LLAMA, in_rotary(lambda rotary: Rotary(base=50001.0)), "rotary frequencies"),
    "the scaling left out": (LLAMA_32, in_rotary(lambda rotary: replace(rotary, scaling=None)), "rotary frequencies"),
    "a slightly wrong scaling": (LLAMA_32, in_rotary(slightly_slower), "rotary frequencies"),
    "linear scaling left out": (INTERLEAVED, in_rotary(lambda r: replace(r, scaling=None)), "rotary frequencies"),
    "neighbours left paired": (
        INTERLEAVED,
        lambda patch: patch.setattr(read, "paired_by_halves", lambda w, _: w),
        "layer 0",
    ),
    "an untied output treated as tied": (LLAMA, tied, "output_layer.weight and"),
    "an untied output lost": (LLAMA, output_lost, "the first to differ is logits"),
    "added tokens lost": (LLAMA_32, in_tokenizer(added_tokens_lost), "tokens are lost"),
    "the chat template lost": (LLAMA_32, in_tokenizer(lambda t: replace(t, chat_templates={})), "chat template"),
    "the start token added": (
        LLAMA,
        in_tokenizer(lambda t: replace(t, own_frame=t.frame._replace(single=("<s>", "$A")))),
        "encoded differently",
    ),
    "the length of training for the context": (LLAMA, in_stack(positions=128), "the context is 256 in the source"),
    "a longer context": (LLAMA, in_stack(positions=4096), "the context is 256 in the source"),
    "a window one token short": (MISTRAL, in_stack(window=11), "the sliding window is 12"),
    "the wrong epsilon": (VIRTUAL, in_stack(epsilon=1e-3), "layer 0"),
    "the wrong GELU": (GPT_2, in_stack(activation="gelu"), "outputs: the first to differ"),
    "generation that never ends": (
        LLAMA,
        lambda patch: after(patch, causal, "generation_config", lambda c: c | {"eos_token_id": 5}),
        "does not stop",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_exits_3_and_writes_nothing(name, cli, monkeypatch, tmp_path):
    case, plant, symptom = FAULTS[name]
    plant(monkeypatch)
    run = cli("convert", case.recipe, "--from", case.source, "--out", "out", *case.flags)
    assert (run.status, symptom in run.err) == (3, True), run.err
    assert list(tmp_path.iterdir()) == []
