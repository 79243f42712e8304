"""Matrices are used a block of rows at a time, so that none is ever widened, or even mapped, whole."""

import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

from hubconv.containers.tensor import Tensor

_VALUES_AT_ONCE = 2**19  # which stay in the processor's cache
_MAPPED_AT_ONCE = 2**22
_MOST_THREADS = 8  # each holds a block

Blocks = Iterator[tuple[slice, Tensor]]


def row_blocks(tensor: Tensor, rows: int = 1) -> Blocks:
    """To compute with. A product is fastest if they have at least as many `rows` as its other side."""
    return _cut(tensor, min(tensor.shape[0] / rows, tensor.size / _VALUES_AT_ONCE))


def large_blocks(tensor: Tensor) -> Blocks:
    """To pick values from. The system maps far more than the values that are read."""
    return _cut(tensor, tensor.size / _MAPPED_AT_ONCE)


def _cut(tensor: Tensor, parts: float) -> Blocks:
    if not tensor.gather or tensor.size <= _MAPPED_AT_ONCE:  # loading each block would cost more than loading all
        whole = tensor.load()
        tensor = Tensor.viewed(tensor.shape, tensor.dtype, lambda: whole)
    step = math.ceil(tensor.shape[0] / math.ceil(parts))
    for start in range(0, tensor.shape[0], step):
        yield slice(start, start + step), tensor[start : start + step]


def for_each(work: Callable[[slice, Tensor], object], blocks: Blocks) -> None:
    """On all cores, each of which reads, widens and multiplies blocks of its own."""
    pool, every = _pool(os.getpid()), list(blocks)  # a fork has none of its parent's threads
    with one_blas_thread():
        list((pool.map if len(every) > 1 else map)(work, *zip(*every, strict=True)))


def one_blas_thread() -> AbstractContextManager[Any]:
    """Its threads spin while they wait for each other, which is many times slower if another process needs a core."""
    limit: AbstractContextManager[Any] = _blas().limit(limits=1)
    return limit


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    allowed = max((library["num_threads"] for library in _blas().info()), default=1)  # as OMP_NUM_THREADS says
    return ThreadPoolExecutor(min(allowed, _MOST_THREADS))
