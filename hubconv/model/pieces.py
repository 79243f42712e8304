"""State dicts of model-parallel ranks, joined into whole tensors."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations

from hubconv.containers.tensor import Tensor, concatenate
from hubconv.errors import HubconvError, parsing


def state_dict(saved: object, where: str, ignored: str | None = None) -> dict[str, Tensor]:
    """The tensors of a pickled state dict. Only entries with `ignored` in their name may hold something else."""
    if not isinstance(saved, dict):
        raise HubconvError(f"{where} holds {_kind(saved)} in place of a state dict. Nothing was run.")
    for name, value in saved.items():
        if not isinstance(value, Tensor) and value is not None and not (ignored and ignored in str(name)):
            raise HubconvError(f"{where} holds {_kind(value)} in place of the tensor {name}. Nothing was run.")
    return {str(name): value for name, value in saved.items() if isinstance(value, Tensor)}


def joined(
    pieces: Sequence[tuple[str, dict[str, Tensor]]], rows: re.Pattern[str], columns: re.Pattern[str]
) -> Iterator[tuple[str, Tensor]]:
    """Tensors that are cut by rows or by columns come once and whole. Every other comes once for each rank's copy."""
    first_file, first = pieces[0]
    for file, state in pieces:
        if _outline(state) != _outline(first):
            raise HubconvError(f"{first_file} and {file} are not pieces of one model.")
    check_distinct(pieces)
    for name in first:
        parts = [state[name] for _, state in pieces]
        axis = 0 if rows.search(name) else 1 if columns.search(name) else None
        with parsing(f"{name} in {first_file}", "a matrix"):
            tensors = parts if axis is None else [concatenate(parts, axis)]
        yield from ((name, tensor) for tensor in tensors)


def check_distinct(pieces: Sequence[tuple[str, dict[str, Tensor]]]) -> None:
    """A piece that was copied over its fellow fits perfectly, and both sides of verification would compute with it."""
    for (file, state), (other_file, other) in combinations(pieces, 2):
        if state.keys() == other.keys():
            matrices = sorted(
                (name for name in state if len(state[name].shape) == 2), key=lambda name: state[name].size
            )
            if matrices and all(state[name][:1].same_bits(other[name][:1]) for name in matrices):
                raise HubconvError(f"{file} and {other_file} hold the same weights. Was one copied over the other?")


def _kind(value: object) -> str:
    return f"a call of {name}" if (name := getattr(value, "name", None)) else f"a {type(value).__name__.strip('_')}"


def _outline(state: dict[str, Tensor]) -> set[object]:
    return {(name, tensor.shape, tensor.dtype) for name, tensor in state.items()}
