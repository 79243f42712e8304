"""A tensor is a shape, a dtype and a way to produce its values. Nothing is read until `load` is called."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hubconv.containers.blob import BLOCK, Blob

Array = NDArray[Any]
Shape = tuple[int, ...]

# numpy has no bfloat16, and the library that adds it takes a second to import. Its bits travel as uint16.
STORAGE: dict[str, np.dtype[Any]] = {"bfloat16": np.dtype("uint16")} | {
    name: np.dtype(name)
    for name in ("float64", "float32", "float16", "int64", "int32", "int16", "int8", "uint8", "bool")
}
_EXPONENT_BITS = {"float16": 0x7C00, "bfloat16": 0x7F80}


@dataclass(frozen=True, slots=True)
class Tensor:
    shape: Shape
    dtype: str
    load: Callable[[], Array]  # in the dtype's storage type; may be a read-only view of a file
    gather: Callable[[Array], Array] | None = None  # loads the rows of these numbers, without the cost of the others
    split: Callable[[], Iterator[Array]] | None = None  # makes `parts` at less cost than `load` or `gather` would

    @classmethod
    def viewed(cls, shape: Shape, dtype: str, view: Callable[[], Array]) -> Tensor:
        """For values that cost nothing until they are looked at."""
        return cls(shape, dtype, view, (lambda rows: rows_of(view(), rows)) if shape else None)

    @classmethod
    def stored(cls, blob: Blob, shape: Sequence[int], dtype: str) -> Tensor:
        """Row-major, little-endian values that fill a blob."""
        size = tuple(map(int, shape))
        if min(size, default=0) < 0 or math.prod(size) * STORAGE[dtype].itemsize != blob.size:
            raise ValueError(f"{blob.size} bytes for {dtype} values of shape {size}")
        return cls.viewed(size, dtype, lambda: np.frombuffer(blob.view(), STORAGE[dtype]).reshape(size))

    @classmethod
    def filled(cls, shape: Shape, dtype: str, value: float) -> Tensor:
        return cls(shape, "float32", lambda: np.full(shape, value, np.float32)).cast(dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * STORAGE[self.dtype].itemsize

    def __getitem__(self, index: int | slice | tuple[int | slice, ...]) -> Tensor:
        if isinstance(index, slice):
            return self.take(np.arange(*index.indices(self.shape[0])))
        return self._rearranged(lambda array: array[index])

    def reshape(self, *shape: int) -> Tensor:
        return replace(self._rearranged(lambda array: array.reshape(shape)), split=self.parts)

    def transpose(self) -> Tensor:
        return self._rearranged(np.transpose)

    def take(self, rows: Array) -> Tensor:
        shape = (*rows.shape, *self.shape[1:])
        gather = self.gather or (lambda numbers: rows_of(self.load(), numbers))
        again = (lambda numbers: gather(rows[numbers])) if self.gather and rows.ndim == 1 else None
        return Tensor(shape, self.dtype, lambda: gather(rows.ravel()).reshape(shape), again)

    def mapped(self, function: Callable[[Array], Array], dtype: str | None = None) -> Tensor:
        """For a function that treats each value on its own."""
        gather = self.gather
        in_part = (lambda rows: function(gather(rows))) if gather else None
        split = (lambda: map(function, self.parts())) if self.split else None
        return Tensor(self.shape, dtype or self.dtype, lambda: function(self.load()), in_part, split)

    def parts(self) -> Iterator[Array]:
        """The values in row-major order, in arrays of any shape: a few megabytes each, if they can be made apart."""
        return self.split() if self.split else (band.load() for band in (self._bands() if self.gather else [self]))

    def blocks(self) -> Iterator[memoryview]:
        return (np.ravel(part).view(np.uint8).data for part in self.parts())

    def floats(self) -> NDArray[np.float32]:
        return _widened(self.load(), self.dtype)

    def cast(self, dtype: str) -> Tensor:
        if dtype == self.dtype:
            return self
        return self.mapped(lambda array: _rounded(_widened(array, self.dtype), dtype), dtype)

    def same_bits(self, other: Tensor) -> bool:
        if (self.shape, self.dtype) != (other.shape, other.dtype):
            return False
        bits = f"u{STORAGE[self.dtype].itemsize}"
        pairs = zip(self._bands(), other._bands(), strict=True) if self.gather and other.gather else [(self, other)]
        return all(np.array_equal(ours.load().view(bits), theirs.load().view(bits)) for ours, theirs in pairs)

    def _bands(self) -> list[Tensor]:
        if self.nbytes <= BLOCK:
            return [self]
        step = max(1, BLOCK * self.shape[0] // self.nbytes)
        return [self[start : start + step] for start in range(0, self.shape[0], step)]

    def _rearranged(self, function: Callable[[Array], Array]) -> Tensor:
        # Trying the function on an array that takes no memory gives the new shape.
        shape = function(np.broadcast_to(False, self.shape)).shape
        return Tensor(shape, self.dtype, lambda: function(self.load()))


def concatenate(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    first = parts[0]
    if len(parts) == 1:
        return first
    if len({(part.dtype, part.shape[:axis], part.shape[axis + 1 :]) for part in parts}) > 1:
        raise ValueError("the pieces differ in shape or dtype")
    shape = (*first.shape[:axis], sum(part.shape[axis] for part in parts), *first.shape[axis + 1 :])

    def gather(rows: Array) -> Array:
        if axis:
            return np.concatenate([part.take(rows).load() for part in parts], axis)
        ends = np.cumsum([part.shape[0] for part in parts])
        owners = np.searchsorted(ends, rows, side="right")
        shares = []
        for run in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(owners)) + 1):  # rows that one part has
            owner = owners[run[0]] if run.size else 0
            shares.append(parts[owner].take(rows[run] - ends[owner] + parts[owner].shape[0]).load())
        return shares[0] if len(shares) == 1 else np.concatenate(shares)

    return Tensor(
        shape,
        first.dtype,
        lambda: np.concatenate([part.load() for part in parts], axis),
        gather if all(part.gather for part in parts) else None,
        None if axis else lambda: (array for part in parts for array in part.parts()),
    )


def is_finite(array: Array, dtype: str) -> bool:
    # In blocks of rows, which stay in the processor's cache.
    for block in np.array_split(np.atleast_1d(array), array.size // 2**18 + 1):
        if exponent := _EXPONENT_BITS.get(dtype):
            if (block.view(np.uint16) & exponent).max(initial=0) == exponent:
                return False
        elif not np.isfinite(block).all():
            return False
    return True


def rows_of(array: Array, rows: Array) -> Array:
    """Rows that follow each other need no copy."""
    is_run = len(rows) and 0 <= rows[0] <= rows[-1] < len(array) and (np.diff(rows) == 1).all()
    return array[rows[0] : rows[-1] + 1] if is_run else array[rows]


def _widened(array: Array, dtype: str) -> NDArray[np.float32]:
    if dtype == "bfloat16":
        # Each value becomes a word's low half. Read from two bytes earlier it is the high half, which saves a shift.
        halves = np.empty(2 * array.size + 1, np.uint16)
        halves[0] = 0
        halves[1:].view(np.uint32).reshape(array.shape)[...] = array
        return halves[:-1].view(np.float32).reshape(array.shape)
    return array.astype(np.float32, copy=False)


def _rounded(values: NDArray[np.float32], dtype: str) -> Array:
    if dtype != "bfloat16":
        with np.errstate(over="ignore"):  # callers look for infinities
            return values.astype(STORAGE[dtype], copy=False)
    bits = values.view(np.uint32)
    sums = np.array(bits >> 16)  # in place from here on, since fresh memory costs more than the arithmetic
    sums &= 1
    sums += 0x7FFF  # to nearest, ties to even
    sums += bits
    sums >>= 16
    return sums.astype(np.uint16)
