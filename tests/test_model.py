"""The neutral model and its mappings."""

import random
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from hubconv.containers.tensor import Tensor
from hubconv.formats.megatron import names
from hubconv.model import mapping
from hubconv.model.architecture import Architecture, LanguageHead, Stack
from hubconv.model.ledger import Ledger
from hubconv.model.rules import Interleaved, MinusOne, Rule

STACK = Stack(
    vocabulary=11,
    positions=7,
    layers=2,
    width=8,
    heads=2,
    mlp_width=12,
    activation="gelu",
    epsilon=1e-5,
    norm_first=False,
    embedding_norm=True,
    final_norm=False,
)


def random_weights(architecture, seed=0):
    generator = np.random.default_rng(seed)
    arrays = {slot: generator.integers(-99, 99, shape).astype("f4") for slot, shape in architecture.slots().items()}
    return {slot: Tensor(array.shape, "float32", array.copy) for slot, array in arrays.items()}


@pytest.mark.parametrize("seed", range(20))
def test_a_table_reads_back_what_it_wrote(seed):
    pick = random.Random(seed).choice
    norm_first, is_mcore = pick([True, False]), pick([True, False])
    stack = replace(STACK, layers=pick([1, 12]), token_types=pick([0, 2]), norm_first=norm_first)
    head = pick([None, LanguageHead(activation="gelu", tied=not is_mcore or pick([True, False]))])
    architecture = Architecture(encoder=stack, pooler=pick([True, False]), lm_head=head)
    rules = Interleaved(pick([1, 2, 4])), pick([Rule(), MinusOne()])
    table = names.mcore_bert(*rules, norm_first, pick([True, False])) if is_mcore else names.classic_bert(*rules, False)
    weights, ledger = random_weights(architecture, seed), Ledger()
    for name, tensor in mapping.write(table, weights).items():
        ledger.add(name, tensor)
    found = mapping.read(table, ledger, architecture.slots())
    assert (list(ledger), found.keys()) == ([], weights.keys())
    assert all(found[slot].same_bits(weights[slot]) for slot in weights)


def test_a_slot_without_a_row_fails_at_once():
    with pytest.raises(LookupError, match="pooler"):
        mapping.write(mapping.linear("polor", "x"), random_weights(Architecture(encoder=STACK, pooler=True)))


def test_the_slots_fit_an_encoder_decoder_and_a_decoder():
    def sizes(tensors):
        return sorted(int(np.prod(shape)) for shape in tensors)

    common = {"vocab_size": 11, "d_model": 8, "max_position_embeddings": 5, "tie_word_embeddings": False}
    for side in ("encoder", "decoder"):
        common |= {f"{side}_layers": 2, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 12}
    with torch.device("meta"):
        bart = transformers.BartModel(transformers.BartConfig(**common))
    shapes = [parameter.shape for stack in (bart.encoder, bart.decoder) for parameter in stack.parameters()]
    assert sizes(Architecture(encoder=STACK, decoder=STACK).slots().values()) == sizes(shapes)
    alone = [parameter.shape for name, parameter in bart.decoder.named_parameters() if "encoder_attn" not in name]
    assert sizes(Architecture(decoder=STACK).slots().values()) == sizes(alone)
