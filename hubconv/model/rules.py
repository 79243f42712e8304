"""How a stored tensor relates to the weights in its slots. Each rule goes both ways."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hubconv.containers.tensor import Shape, Tensor, concatenate


@dataclass(frozen=True)
class Rule:
    """One slot, stored as it is."""

    def stored_shape(self, shapes: Sequence[Shape]) -> Shape:
        return shapes[0]

    def read(self, stored: Tensor, shapes: Sequence[Shape]) -> list[Tensor]:
        return [stored]

    def write(self, weights: Sequence[Tensor]) -> Tensor:
        return weights[0]


@dataclass(frozen=True)
class Interleaved(Rule):
    """Several slots in one tensor. Its rows form groups, and each group has its share of each slot in turn.

    One group is a plain concatenation. Megatron has a group for each head, or for each tensor-parallel rank.
    """

    groups: int

    def stored_shape(self, shapes: Sequence[Shape]) -> Shape:
        return (sum(shape[0] for shape in shapes), *shapes[0][1:])

    def read(self, stored: Tensor, shapes: Sequence[Shape]) -> list[Tensor]:
        rows = np.arange(stored.shape[0]).reshape(self.groups, -1)
        ends = np.cumsum([shape[0] // self.groups for shape in shapes])
        return [stored.take(share.ravel()) for share in np.split(rows, ends[:-1], axis=1)]

    def write(self, weights: Sequence[Tensor]) -> Tensor:
        if self.groups == 1:  # which keeps its rows apart
            return concatenate(weights)
        return concatenate([self._grouped(weight) for weight in weights], axis=1).reshape(-1, *weights[0].shape[1:])

    def _grouped(self, tensor: Tensor) -> Tensor:
        return tensor.reshape(self.groups, -1, *tensor.shape[1:])


@dataclass(frozen=True)
class MinusOne(Rule):
    """A norm's gain, stored less 1. The sum is float32, since half precision would round the trained part away."""

    def read(self, stored: Tensor, shapes: Sequence[Shape]) -> list[Tensor]:
        return [Tensor(stored.shape, "float32", lambda: stored.floats() + 1)]

    def write(self, weights: Sequence[Tensor]) -> Tensor:
        return Tensor(weights[0].shape, "float32", lambda: weights[0].floats() - 1)
