"""Outputs wait on disk until they are compared: those of all layers together would grow with the model."""

import tempfile
import weakref
from contextlib import suppress
from typing import IO

import numpy as np

from hubconv.containers.blob import Blob
from hubconv.containers.disk import cut
from hubconv.containers.tensor import Array, Tensor
from hubconv.errors import needing_temporary_room


class Spill:
    """A file that has no name, and goes with the last tensor in it."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the spill
        weakref.finalize(self, _discard, self._file)

    def keep(self, array: Array) -> Tensor:
        start, size, shape, dtype = self._file.tell(), array.nbytes, array.shape, array.dtype
        with needing_temporary_room("the model's outputs"):
            self._file.writelines(cut(np.ravel(array).view(np.uint8).data))
            self._file.flush()

        def view() -> Array:
            return np.frombuffer(Blob("an output", self._file, start, size).view(), dtype).reshape(shape)

        return Tensor.viewed(shape, dtype.name, view)


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # closing tries again to write what did not fit
        file.close()
