"""The arithmetic that works in blocks gives what numpy gives for the whole."""

import math
import threading

import numpy as np
import pytest

from hubconv.containers.tensor import Tensor, concatenate
from hubconv.formats import blocks, maths
from hubconv.verification import outputs


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "_VALUES_AT_ONCE", 50)
    monkeypatch.setattr(blocks, "_MAPPED_AT_ONCE", 170)
    monkeypatch.setattr(outputs, "_VALUES_AT_ONCE", 10)


def tensor(array):
    return Tensor.viewed(array.shape, array.dtype.name, lambda: array)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("seed", range(8))
def test_products_and_rows(dtype, seed):
    random = np.random.default_rng(seed)
    rows, width, tokens = random.integers(1, 60, 3)
    pieces = [tensor(random.standard_normal((rows, width), np.float32)).cast(dtype) for _ in range(2)]
    weight, bias = concatenate(pieces), tensor(random.standard_normal(2 * rows, np.float32))
    x, ids = random.standard_normal((2, tokens, width), np.float32), random.integers(2 * rows, size=(2, tokens))
    wanted = x @ weight.floats().T + bias.floats()
    np.testing.assert_allclose(maths.linear(x, weight, bias), wanted, atol=2e-5)
    np.testing.assert_allclose(maths.product(x, weight.transpose(), bias), wanted, atol=2e-5)
    np.testing.assert_array_equal(maths.lookup(weight, ids), weight.floats()[ids])


def test_only_the_calling_thread_loads():
    """A blob's checksum, for one, is checked by its first load."""
    threads, array = set(), np.ones((100, 20), np.float32)
    maths.linear(array[:2], Tensor.viewed(array.shape, "float32", lambda: threads.add(threading.get_ident()) or array))
    assert threads == {threading.get_ident()}


def test_every_float16_is_widened_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(-1, 64)
    found = maths.lookup(tensor(halves), np.arange(len(halves)))
    np.testing.assert_array_equal(found.view(np.uint32), halves.astype(np.float32).view(np.uint32))


@pytest.mark.parametrize("index", [-1, 3])
def test_an_id_without_a_row_is_refused(index):
    with pytest.raises(IndexError):
        maths.lookup(tensor(np.zeros((3, 2), np.float32)), np.array([0, index]))


@pytest.mark.parametrize(("change", "error"), [(2, 0.5), (np.nan, math.inf), (np.inf, math.inf)])
def test_a_difference_shows_in_any_block_but_not_in_padding(change, error):
    wanted, mask = np.full((3, 5, 4), -4, np.float32), np.arange(5) < np.array([[5], [2], [4]])
    for place in np.ndindex(wanted.shape):
        found = wanted.copy()
        found[place] += change
        assert outputs.error(wanted, found, mask) == (error if mask[place[:2]] else 0)


@pytest.mark.parametrize("failing", range(6))
def test_the_failure_of_any_block_is_raised(failing):
    def work(rows, block):
        if rows.start == failing:
            raise MemoryError

    with pytest.raises(MemoryError):
        blocks.for_each(work, Tensor.filled((6, 50), "float32", 1), inputs=1)
