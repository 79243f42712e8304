"""Transposes that are written out, and so must be contiguous."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from hubconv.containers.blob import BLOCK
from hubconv.containers.tensor import STORAGE, Array, Tensor

_LINE = 16  # values that the processor fetches together
_FEWEST_ROWS, _VALUES_AT_ONCE = 64, 2**15


def side_by_side(matrices: Sequence[Tensor]) -> Tensor:
    """The transposes of matrices of one width and dtype, joined along the second axis."""
    width, height, dtype = matrices[0].shape[1], sum(matrix.shape[0] for matrix in matrices), matrices[0].dtype

    def load() -> Array:
        return _filled(np.empty((width, height), STORAGE[dtype]), (matrix.load() for matrix in matrices))

    def split() -> Iterator[Array]:
        arrays = [matrix.load() for matrix in matrices]
        step = _LINE * max(2, BLOCK // (_LINE * max(1, height) * STORAGE[dtype].itemsize))
        for start in range(0, width, step):
            part = np.empty((min(step, width - start), height), STORAGE[dtype])
            yield _filled(part, (array[:, start : start + step] for array in arrays))

    return Tensor((width, height), dtype, load, split=split)


def _filled(result: Array, arrays: Iterable[Array]) -> Array:
    # Through a buffer that fits the processor's cache. Its rows are padded, or a column's values evict each other.
    rows, column = max(_FEWEST_ROWS, _VALUES_AT_ONCE // (len(result) + _LINE)), 0
    buffer = np.empty((rows, len(result) + _LINE), result.dtype)[:, :-_LINE]
    for band in (array[start : start + rows] for array in arrays for start in range(0, len(array), rows)):
        buffer[: len(band)] = band
        result[:, column : column + len(band)] = buffer[: len(band)].T
        column += len(band)
    return result
