"""Greedy decoding of several texts at once, so that each step reads the weights once for all of them."""

from collections.abc import Callable, Collection

import numpy as np

from hubconv.containers.tensor import Array


def decoded(starts: list[list[int]], steps: int, end: int, next_logits: Callable[[Array], Array]) -> list[list[int]]:
    made, first = np.array(starts), len(starts[0])
    while made.shape[1] < first + steps and not (made[:, first:] == end).any(1).all():
        made = np.column_stack([made, next_logits(made).argmax(-1)])
    return [up_to_end(row, first, [end]) for row in made.tolist()]


def up_to_end(row: list[int], first: int, ends: Collection[int | None]) -> list[int]:
    """A text that has ended is filled up for as long as another goes on. `first` is where the start is over."""
    return next((row[: at + 1] for at in range(first, len(row)) if row[at] in ends), row)
