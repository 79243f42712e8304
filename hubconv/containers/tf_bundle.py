"""TensorFlow's checkpoints: PREFIX.index is a LevelDB table that points into the files PREFIX.data-*."""

import struct
from collections.abc import Iterator
from functools import cache
from typing import Any

import google_crc32c
import numpy as np

from hubconv.containers.archive import Tree
from hubconv.containers.blob import Blob
from hubconv.containers.limits import MAX_NAME, check_shape
from hubconv.containers.protobuf import messages, varints
from hubconv.containers.tensor import Array, Tensor, concatenate
from hubconv.containers.tf_graph import SHAPE
from hubconv.errors import HubconvError, parsing

_MESSAGES = messages(
    {
        "Header": {1: "int32 shards", 2: "bool is_big_endian"},
        "Entry": {
            1: "int32 dtype",
            2: "Shape shape",
            3: "int32 shard",
            4: "int64 offset",
            5: "int64 size",
            6: "fixed32 checksum",
            7: "bytes[] slices",
        },
        "Objects": {1: "Object[] objects"},
        "Object": {2: "Variable[] variables"},
        "Variable": {2: "string name", 3: "string key"},
        **SHAPE,
    }
)
_DTYPES = {1: "float32", 2: "float64", 3: "int32", 4: "uint8", 5: "int16", 6: "int8", 9: "int64", 10: "bool"}
_DTYPES |= {14: "bfloat16", 19: "float16"}
_STRING = 7
_MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_FOOTER = 48
_OBJECTS = "_CHECKPOINTABLE_OBJECT_GRAPH"


class Bundle:
    """Each tensor's checksum is checked when it is first loaded."""

    def __init__(self, files: Tree, prefix: str) -> None:
        self.index = files[f"{prefix}.index"]
        with parsing(self.index.name, "the index of a TensorFlow checkpoint"):
            rows = dict(_table(self.index.read()))
            header = _MESSAGES["Header"].FromString(rows.pop(b""))
            if header.is_big_endian:
                raise HubconvError(f"{self.index.name} was written on a big-endian machine, which is not supported.")
            self.shards = [files[f"{prefix}.data-{at:05}-of-{header.shards:05}"] for at in range(header.shards)]
            self._entries = {key: _MESSAGES["Entry"].FromString(value) for key, value in rows.items()}
            # The keys of a partitioned variable's pieces start with a zero.
            whole = {key.decode(): entry for key, entry in self._entries.items() if not key.startswith(b"\0")}
            self.tensors = {key: self._tensor(key, entry) for key, entry in whole.items() if entry.dtype != _STRING}
            self.names = {key: key for key in self.tensors}  # of the variable that each key holds
            if _OBJECTS in whole:
                self._name_variables(self._string(_OBJECTS, whole[_OBJECTS]))

    @property
    def variables(self) -> dict[str, Tensor]:
        return {self.names[key]: tensor for key, tensor in self.tensors.items()}

    def _name_variables(self, graph: bytes) -> None:
        """TF2's keys are paths through Python objects. A variable whose name is missing or taken keeps its key."""
        taken = {"", *self.names}
        for item in _MESSAGES["Objects"].FromString(graph).objects:
            for variable in item.variables:
                if variable.key in self.names and variable.name not in taken and ".OPTIMIZER_SLOT" not in variable.key:
                    self.names[variable.key] = variable.name
                    taken.add(variable.name)

    def _tensor(self, key: str, entry: Any) -> Tensor:
        shape = check_shape([axis.size for axis in entry.shape.axes])
        if entry.slices:
            return self._joined(key, shape)
        if entry.dtype not in _DTYPES:
            raise HubconvError(f"{key} in {self.index.name} has TensorFlow's dtype {entry.dtype}, which is not read.")
        blob = self._bytes(entry)
        stored = Tensor.stored(blob, shape, _DTYPES[entry.dtype])

        @cache
        def check() -> None:
            self._check(key, entry, blob.view())

        def load() -> Array:
            check()
            return stored.load()

        return Tensor.viewed(shape, stored.dtype, load)

    def _joined(self, key: str, shape: tuple[int, ...]) -> Tensor:
        """The keys of the pieces sort by where they start."""
        start = b"\0" + key.encode() + b"\0\1"
        pieces = [self._tensor(key, entry) for name, entry in self._entries.items() if name.startswith(start)]
        axis = next((axis for axis, size in enumerate(shape) if pieces[0].shape[axis] != size), 0)
        if (joined := concatenate(pieces, axis)).shape != shape:
            raise ValueError(f"the pieces of {key} do not make it up")
        return joined

    def _string(self, key: str, entry: Any) -> bytes:
        """Its length, a checksum of that, and its text. The entry's checksum takes the length as four bytes."""
        data = self._bytes(entry).read()
        (length,), start = varints(data, 0, 1)
        self._check(key, entry, struct.pack("<I", length) + data[start:])
        return data[start + 4 :]

    def _bytes(self, entry: Any) -> Blob:
        if not 0 <= entry.shard < len(self.shards):
            raise ValueError(f"there is no shard {entry.shard}")
        return self.shards[int(entry.shard)].part(entry.offset, entry.size)

    def _check(self, key: str, entry: Any, data: bytes | memoryview) -> None:
        if _checksum(data) != entry.checksum:
            name = self.shards[int(entry.shard)].name
            raise HubconvError(f"{name} is damaged: the checksum of {key} is wrong. Fetch the checkpoint again.")


def _checksum(data: bytes | memoryview) -> int:
    """CRC-32C, masked as LevelDB masks it."""
    crc: int = google_crc32c.value(np.frombuffer(data, np.uint8))
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _table(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    if len(data) < _FOOTER or not data.endswith(_MAGIC):
        raise ValueError("it does not end as a table does")
    (_, _, start, size), _ = varints(data, len(data) - _FOOTER, 4)
    end = 0
    for _, handle in _block(data, start, size):
        (start, size), _ = varints(handle, 0, 2)
        if start < end:
            raise ValueError("its blocks overlap")
        end = start + size + 1
        yield from _block(data, start, size)


def _block(data: bytes, start: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    """Each key is stored as what it adds to a part of the one before."""
    compression, checksum = struct.unpack_from("<BI", data, start + size)
    if _checksum(data[start : start + size + 1]) != checksum:
        raise ValueError("a checksum is wrong")
    if compression:
        raise ValueError("a block is compressed")
    (restarts,) = struct.unpack_from("<I", data, start + size - 4)
    key, end = b"", start + size - 4 * (restarts + 1)
    while start < end:
        (shared, added, length), start = varints(data, start, 3)
        key, start = key[:shared] + data[start : start + added], start + added + length
        if len(key) > MAX_NAME:
            raise ValueError(f"a name has more than {MAX_NAME} bytes, which is the limit")
        yield key, data[start - length : start]
