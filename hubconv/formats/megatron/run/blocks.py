"""What BERT's layers and GPT's have in common."""

from typing import NamedTuple

import numpy as np

from hubconv.containers.tensor import Array, concatenate
from hubconv.formats import maths
from hubconv.formats.megatron.run.saved import State


class Block(NamedTuple):
    """The modules of a layer, each as the start of a name that ends in `weight` or `bias`."""

    qkv: str
    projection: str
    fc1: str
    fc2: str
    first_norm: str
    second_norm: str


CLASSIC = Block(
    *("self_attention.query_key_value.", "self_attention.dense.", "mlp.dense_h_to_4h.", "mlp.dense_4h_to_h."),
    *("input_layernorm.", "post_attention_layernorm."),
)
MCORE = Block(
    *("self_attention.linear_qkv.", "self_attention.linear_proj.", "mlp.linear_fc1.", "mlp.linear_fc2."),
    *("self_attention.linear_qkv.layer_norm_", "mlp.linear_fc1.layer_norm_"),
)


def affine(x: Array, state: State, module: str) -> Array:
    return maths.linear(x, state[f"{module}weight"], state.get(f"{module}bias"))


def reduced(shares: list[Array], ranks: list[State], module: str) -> Array:
    """A row-parallel layer: each rank multiplies its share, and the bias is added once."""
    total = np.add.reduce([maths.linear(x, rank[f"{module}weight"]) for x, rank in zip(shares, ranks, strict=True)])
    result: Array = total + bias.floats() if (bias := ranks[0].get(f"{module}bias")) else total
    return result


def looked_up(ids: Array, ranks: list[State], name: str) -> Array:
    """Each rank has the rows of one range of ids."""
    return maths.lookup(concatenate([rank[name] for rank in ranks]), ids)
