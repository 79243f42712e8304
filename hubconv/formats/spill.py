"""Outputs wait on disk until they are compared: those of all layers together would grow with the model."""

import tempfile
import weakref

import numpy as np

from hubconv.containers.blob import Blob
from hubconv.containers.tensor import Array, Tensor


class Spill:
    """A file that has no name, and goes with the last tensor in it."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the spill
        weakref.finalize(self, self._file.close)

    def keep(self, array: Array) -> Tensor:
        start, shape, dtype = self._file.tell(), array.shape, array.dtype
        size = self._file.write(np.ascontiguousarray(array).data)
        self._file.flush()

        def view() -> Array:
            return np.frombuffer(Blob("an output", self._file, start, size).view(), dtype).reshape(shape)

        return Tensor.viewed(shape, dtype.name, view)
