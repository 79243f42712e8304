"""Matrices are used a block of rows at a time, so that none is ever widened, or even mapped, whole."""

import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from itertools import chain
from typing import Any

from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

from hubconv.containers.tensor import Tensor

_VALUES_AT_ONCE = 2**19  # which stay in the processor's cache
_MAPPED_AT_ONCE = 2**22
_ENOUGH_ROWS = 256  # for a product to run at full speed
_MOST_THREADS = 8  # each holds a block

Block = tuple[slice, Tensor]


def large_blocks(tensor: Tensor) -> Iterator[Block]:
    """To pick values from. The system maps far more than the values that are read."""
    return _cut(tensor, _MAPPED_AT_ONCE, 1)


def row_blocks(tensor: Tensor, inputs: int = 1) -> Iterator[Block]:
    """To multiply that many vectors with."""
    return chain.from_iterable(_groups(tensor, inputs))


def for_each(work: Callable[[slice, Tensor], object], tensor: Tensor, inputs: int) -> None:
    """Of its `row_blocks`, on all cores. Only the calling thread loads anything."""
    pool = _pool(os.getpid())  # a fork has none of its parent's threads
    for group in _groups(tensor, inputs):
        with one_blas_thread():
            list((pool.map if len(group) > 1 else map)(work, *zip(*group, strict=True)))


def _groups(tensor: Tensor, inputs: int) -> Iterator[list[Block]]:
    """The blocks that are loaded together."""
    rows = min(inputs, _ENOUGH_ROWS)
    for outer, part in _cut(tensor, _MAPPED_AT_ONCE, rows * _threads()):
        blocks = _cut(_loaded(part), _VALUES_AT_ONCE, rows)
        yield [(slice(outer.start + inner.start, outer.start + inner.stop), block) for inner, block in blocks]


def _cut(tensor: Tensor, values: int, rows: int) -> Iterator[Block]:
    """Into equal parts, of up to that many values or that many rows, whichever is more."""
    count, tensor = tensor.shape[0], tensor if tensor.gather else _loaded(tensor)  # else each part would load all
    step = math.ceil(count / math.ceil(min(count / rows, tensor.size / values)))
    for start in range(0, count, step):
        yield slice(start, min(start + step, count)), tensor[start : start + step]


def _loaded(tensor: Tensor) -> Tensor:
    array = tensor.load()
    return Tensor.viewed(tensor.shape, tensor.dtype, lambda: array)


def one_blas_thread() -> AbstractContextManager[Any]:
    """Its threads spin while they wait for each other, which is many times slower if another process needs a core."""
    limit: AbstractContextManager[Any] = _blas().limit(limits=1)
    return limit


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@cache
def _threads() -> int:
    """As many as BLAS would use, so that OMP_NUM_THREADS counts."""
    allowed: int = max((library["num_threads"] for library in _blas().info()), default=1)
    return min(allowed, _MOST_THREADS)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_threads())
