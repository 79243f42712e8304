"""The arithmetic that reference runners share, in float32."""

import math

import numpy as np

from hubconv.containers.tensor import Array, Tensor, is_finite
from hubconv.formats.blocks import for_each, large_blocks, one_blas_thread

_FEW_VECTORS = 4


def linear(x: Array, weight: Tensor, bias: Tensor | None = None) -> Array:
    """For a weight of shape (out, in)."""
    flat = x.reshape(-1, x.shape[-1])
    y = np.empty((len(flat), weight.shape[0]), np.float32)
    # To multiply matrices, BLAS first copies the block into another order. A few vectors are faster one by one.
    inputs, out = (flat[:, None], y[:, None]) if len(flat) <= _FEW_VECTORS else (flat, y)
    for_each(lambda rows, block: np.matmul(inputs, _widened(block).T, out=out[..., rows]), weight, len(flat))
    if bias is not None:
        y += bias.floats()
    return y.reshape(*x.shape[:-1], -1)


def product(x: Array, kernel: Tensor, bias: Tensor) -> Array:
    """For a weight of shape (in, out), each block of which adds its share."""
    shares = (linear(x[..., rows], block.transpose()) for rows, block in large_blocks(kernel))
    result: Array = sum(shares, bias.floats())
    return result


def lookup(table: Tensor, ids: Array) -> Array:
    if not ((ids >= 0) & (ids < table.shape[0])).all():
        raise IndexError(f"an id is outside a table of {table.shape[0]} rows")
    found = np.empty((*ids.shape, *table.shape[1:]), np.float32)
    for rows, block in large_blocks(table):
        if (inside := (rows.start <= ids) & (ids < rows.stop)).any():
            found[inside] = _widened(block.take(ids[inside] - rows.start))
    return found


def _widened(block: Tensor) -> Array:
    """numpy widens float16 a value at a time. Moving its bits and scaling them is as exact, and four times as fast."""
    if block.dtype != "float16" or not is_finite(halves := block.load(), block.dtype):
        return block.floats()
    bits = np.left_shift(halves.view(np.int16), 13, dtype=np.int32)
    bits &= ~0x70000000  # the copies of the sign
    values: Array = bits.view(np.float32)
    values *= 2.0**112  # the difference between the exponents' offsets
    return values


def layer_norm(x: Array, gain: Array, bias: Array, epsilon: float) -> Array:
    result: Array = x - x.mean(-1, keepdims=True)
    result /= np.sqrt(np.square(result).mean(-1, keepdims=True) + epsilon)
    result *= gain
    result += bias
    return result


def attention(query: Array, key: Array, value: Array, mask: Array, causal: bool = False) -> Array:
    """From (texts, positions, heads, head size) to (texts, positions, heads × head size).

    The mask says which keys are looked at, for each text or for each of its queries.
    """
    visible = mask.reshape(len(mask), 1, -1, mask.shape[-1]) & (np.tri(query.shape[1], dtype=bool) if causal else True)
    with one_blas_thread():
        scores = query.transpose(0, 2, 1, 3) @ key.transpose(0, 2, 3, 1)
        scores /= math.sqrt(query.shape[-1])  # in place from here on, since fresh memory costs more than the arithmetic
        np.copyto(scores, -np.inf, where=~visible)
        scores -= scores.max(-1, keepdims=True)
        weights = np.exp(scores, out=scores)
        weights /= weights.sum(-1, keepdims=True)
        mixed: Array = weights @ value.transpose(0, 2, 1, 3)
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
