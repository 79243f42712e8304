"""Lazy tensors give the same values in rows and in blocks as numpy gives whole."""

import numpy as np
import pytest

from hubconv.containers import tensor as tensors
from hubconv.containers.tensor import Tensor, concatenate


def made(random, shape, depth):
    """A random tree of lazy operations, and the array that it stands for."""
    step = random.integers(6) if depth and min(shape) > 1 else None
    if step in (0, 1):
        cut = random.integers(shape[step] + 1)
        shapes = [(*shape[:step], size, *shape[step + 1 :]) for size in (cut, shape[step] - cut)]
        parts, arrays = zip(*(made(random, part, depth - 1) for part in shapes), strict=True)
        return concatenate(parts, step), np.concatenate(arrays, step)
    if step == 2:
        (tensor, array), rows = made(random, (9, shape[1]), depth - 1), random.integers(9, size=shape[0])
        return tensor.take(rows), array[rows]
    if step == 3:
        tensor, array = made(random, (shape[0] + 3, shape[1]), depth - 1)
        return tensor[1:-2].mapped(np.negative), -array[1:-2]
    if step == 4:
        tensor, array = made(random, shape[::-1], depth - 1)
        return tensor.transpose(), array.T
    if step == 5:
        tensor, array = made(random, shape[::-1], depth - 1)
        return tensor.reshape(*shape), array.reshape(shape)
    array = random.standard_normal(shape, np.float32)
    return Tensor.viewed(shape, "float32", lambda: array), array


@pytest.mark.parametrize("seed", range(60))
def test_rows_and_blocks_agree_with_numpy(seed, monkeypatch):
    monkeypatch.setattr(tensors, "BLOCK", 100)
    random = np.random.default_rng(seed)
    tensor, array = made(random, (12, 7), depth=4)
    rows = random.integers(12, size=(2, 5))
    assert b"".join(tensor.blocks()) == array.tobytes()
    assert np.array_equal(tensor.take(rows).load(), array[rows])
    assert np.array_equal(tensor[3:11][::-2].load(), array[3:11][::-2])
    assert tensor[5:5].load().shape == (0, 7)


def test_rows_of_a_join_leave_the_other_pieces_alone():
    def untouched():
        raise AssertionError

    pieces = [Tensor.viewed((4, 2), "float32", view) for view in (untouched, lambda: np.ones((4, 2), np.float32))]
    assert concatenate(pieces).cast("float16")[4:6].load().tolist() == [[1, 1], [1, 1]]
