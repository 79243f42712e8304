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

from hubconv.containers.tensor import Array, Tensor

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

    def work_off(blocks: Iterator[Block]) -> None:
        for block in blocks:
            work(*block)

    for group in _groups(tensor, inputs):
        shared = iter(group)
        with one_blas_thread():
            helpers = [pool.submit(work_off, shared) for _ in group[1 : _threads()]]
            work_off(shared)  # a small matrix can be done before another thread has woken
            for helper in helpers:
                if not helper.cancel():
                    helper.result()


def _groups(tensor: Tensor, inputs: int) -> Iterator[list[Block]]:
    """The blocks that are loaded together."""
    rows = min(inputs, _ENOUGH_ROWS)
    for outer, part in _cut(tensor, _MAPPED_AT_ONCE, rows * _threads()):
        array = part.load()
        yield [
            (slice(outer.start + inner.start, outer.start + inner.stop), _held(array[inner], part.dtype))
            for inner in _slices(part, _VALUES_AT_ONCE, rows)
        ]


def _cut(tensor: Tensor, values: int, rows: int) -> Iterator[Block]:
    tensor = tensor if tensor.gather else _held(tensor.load(), tensor.dtype)  # else each part would load all
    slices = _slices(tensor, values, rows)
    return ((part, tensor[part] if len(slices) > 1 else tensor) for part in slices)


def _slices(tensor: Tensor, values: int, rows: int) -> list[slice]:
    """Equal parts, of up to that many values or that many rows, whichever is more."""
    count = tensor.shape[0]
    step = math.ceil(count / math.ceil(min(count / rows, tensor.size / values)))
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def _held(array: Array, dtype: str) -> Tensor:
    return Tensor.viewed(array.shape, dtype, lambda: array)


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
