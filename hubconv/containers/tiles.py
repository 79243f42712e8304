"""A tensor stored as a grid of pieces, as distributed checkpoints have it."""

import itertools
import math
from dataclasses import dataclass

from hubconv.containers.tensor import Shape, Tensor, concatenate


@dataclass(frozen=True)
class Tiles:
    shape: Shape
    dtype: str
    pieces: dict[Shape, Tensor]  # views, by the position of their first value

    def __post_init__(self) -> None:
        counts = []
        for axis, length in enumerate(self.shape):
            spans = sorted({(at[axis], at[axis] + piece.shape[axis]) for at, piece in self.pieces.items()})
            edges = [0, *itertools.chain(*spans), length]
            counts.append(len(spans) if edges[::2] == edges[1::2] else -1)
        if -1 in counts or math.prod(counts) != len(self.pieces):
            raise ValueError(f"the pieces of a tensor of shape {self.shape} overlap or leave a gap")

    def __getitem__(self, row: int) -> Tiles:
        """One entry along the first axis, made only of the pieces that reach it."""
        reaching = {at: piece for at, piece in self.pieces.items() if at[0] <= row < at[0] + piece.shape[0]}
        entries = {at[1:]: piece[row - at[0]] for at, piece in reaching.items()}
        return Tiles(
            self.shape[1:], self.dtype, {at: Tensor.viewed(e.shape, e.dtype, e.load) for at, e in entries.items()}
        )

    def tensor(self) -> Tensor:
        if not self.pieces:
            return Tensor.filled(self.shape, self.dtype, 0)
        return _joined(sorted(self.pieces.items(), key=lambda item: item[0]), 0)


def _joined(pieces: list[tuple[Shape, Tensor]], axis: int) -> Tensor:
    if len(pieces) == 1:
        return pieces[0][1]
    bands = itertools.groupby(pieces, key=lambda item: item[0][axis])
    return concatenate([_joined(list(band), axis + 1) for _, band in bands], axis)
