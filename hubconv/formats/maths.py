"""The arithmetic that reference runners share, in float32."""

import math

import numpy as np

from hubconv.containers.tensor import Array, Tensor

_VALUES_AT_ONCE = 2**22


def row_blocks(tensor: Tensor) -> list[slice]:
    """Its rows, in blocks that take little memory in float32."""
    step = max(1, _VALUES_AT_ONCE // max(1, math.prod(tensor.shape[1:])))
    return [slice(start, start + step) for start in range(0, tensor.shape[0], step)]


def linear(x: Array, weight: Tensor, bias: Tensor | None = None) -> Array:
    """For a weight of shape (out, in), which is never loaded whole."""
    flat = x.reshape(-1, x.shape[-1])
    y = np.empty((len(flat), weight.shape[0]), np.float32)
    for rows in row_blocks(weight):
        np.matmul(flat, weight[rows].floats().T, out=y[:, rows])
    if bias is not None:
        y += bias.floats()
    return y.reshape(*x.shape[:-1], -1)


def lookup(table: Tensor, ids: Array) -> Array:
    """The table's rows, a block at a time, since the system maps far more than the row that is read."""
    if not 0 <= ids.min() <= ids.max() < table.shape[0]:
        raise IndexError(f"an id is outside a table of {table.shape[0]} rows")
    found = np.empty((*ids.shape, *table.shape[1:]), np.float32)
    for rows in row_blocks(table):
        if (inside := (rows.start <= ids) & (ids < rows.stop)).any():
            found[inside] = table[rows].take(ids[inside] - rows.start).floats()
    return found


def layer_norm(x: Array, gain: Array, bias: Array, epsilon: float) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    result: Array = centred / np.sqrt(np.square(centred).mean(-1, keepdims=True) + epsilon) * gain + bias
    return result


def attention(query: Array, key: Array, value: Array, mask: Array, causal: bool = False) -> Array:
    """From (texts, positions, heads, head size) to (texts, positions, heads × head size).

    The mask says which keys are looked at, for each text or for each of its queries.
    """
    scores = query.transpose(0, 2, 1, 3) @ key.transpose(0, 2, 3, 1) / math.sqrt(query.shape[-1])
    visible = mask.reshape(len(mask), 1, -1, mask.shape[-1]) & (np.tri(query.shape[1], dtype=bool) if causal else True)
    scores = np.where(visible, scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    mixed: Array = weights / weights.sum(-1, keepdims=True) @ value.transpose(0, 2, 1, 3)
    return mixed.transpose(0, 2, 1, 3).reshape(*query.shape[:2], -1)


def gelu(x: Array) -> Array:
    """numpy has no erf. This is formula 7.1.26 of Abramowitz and Stegun, which is good to 1.5e-7."""
    size = np.abs(x)
    t = 1 / (1 + 0.3275911 / math.sqrt(2) * size)
    series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    result: Array = np.maximum(x, 0) - 0.5 * size * series * np.exp(-0.5 * x * x)
    return result


def gelu_tanh(x: Array) -> Array:
    result: Array = 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return result


def relu(x: Array) -> Array:
    result: Array = np.maximum(x, 0)
    return result


def unit_mean(x: Array, mask: Array) -> Array:
    """The mean over each text's tokens, scaled to length 1."""
    total = np.where(mask[..., None], x, 0).sum(1)
    result: Array = total / np.linalg.norm(total, axis=-1, keepdims=True)
    return result
