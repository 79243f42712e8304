"""The arithmetic that reference runners share, in float32."""

import math

import numpy as np

from hubconv.containers.tensor import Array, Tensor

_ROWS_AT_ONCE = 8192


def linear(x: Array, weight: Tensor, bias: Tensor | None = None) -> Array:
    """For a weight of shape (out, in), in blocks of rows, so that a vocabulary is never widened whole."""
    flat, stored = x.reshape(-1, x.shape[-1]), weight.load()
    loaded = Tensor(weight.shape, weight.dtype, lambda: stored)
    blocks = [flat @ loaded[at : at + _ROWS_AT_ONCE].floats().T for at in range(0, len(stored), _ROWS_AT_ONCE)]
    y = np.concatenate(blocks, axis=-1).reshape(*x.shape[:-1], -1)
    return y if bias is None else y + bias.floats()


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
