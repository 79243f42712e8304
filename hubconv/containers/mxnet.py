"""MXNet's parameter files: the NDArray list that every version reads, and the npz that MXNet 2 writes."""

import struct
from collections.abc import Mapping
from math import prod
from typing import IO

import numpy as np

from hubconv.containers.archive import open_zip
from hubconv.containers.blob import Blob
from hubconv.containers.limits import MAX_RANK, check_shape
from hubconv.containers.stream import Stream
from hubconv.containers.tensor import STORAGE, Tensor
from hubconv.errors import parsing

_LIST = 0x112
_ARRAY, _OLDER_ARRAY = 0xF993FACA, 0xF993FAC9  # the same layout
_DENSE, _CPU = 0, 1
_DTYPES = ("float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool")  # by MXNet's number


def is_npz(blob: Blob) -> bool:
    return blob.head(2) == b"PK"


def load(blob: Blob) -> dict[str, Tensor]:
    with parsing(blob.name, "an MXNet parameter file"):
        if is_npz(blob):
            return {name.removesuffix(".npy"): _npy(member) for name, member in open_zip(blob).items()}
        with blob.open() as file:
            magic, _, count = _unpack(file, "<3Q")
            if magic != _LIST:
                raise ValueError("it is no list of arrays")
            arrays = [_array(blob, file) for _ in range(count)]
            names = [_name(blob, file) for _ in range(*_unpack(file, "<Q"))]
            if not len(arrays) == len(names) == len(set(names)) or file.tell() != blob.size:
                raise ValueError("it does not end with one name for each array")
        return dict(zip(names, arrays, strict=True))


def dump(tensors: Mapping[str, Tensor]) -> Stream:
    """An NDArray list, in the order given."""
    parts = [Stream.of(struct.pack("<3Q", _LIST, 0, len(tensors)))]
    for tensor in tensors.values():
        parts += [Stream.of(_header(tensor)), Stream(tensor.nbytes, tensor.blocks)]
    names = (struct.pack("<Q", len(name)) + name for name in map(str.encode, tensors))
    return Stream.joined([*parts, Stream.of(struct.pack("<Q", len(tensors)) + b"".join(names))])


def _header(tensor: Tensor) -> bytes:
    rank, dtype = len(tensor.shape), _DTYPES.index(tensor.dtype)
    return struct.pack(f"<Iii{rank}qiii", _ARRAY, _DENSE, rank, *tensor.shape, _CPU, 0, dtype)


def _array(blob: Blob, file: IO[bytes]) -> Tensor:
    magic, storage, rank = _unpack(file, "<III")
    if magic not in (_ARRAY, _OLDER_ARRAY) or storage != _DENSE or rank > MAX_RANK:
        raise ValueError(f"no dense array before byte {file.tell()}")
    *shape, _, _, number = _unpack(file, f"<{rank}QiiI")
    if number >= len(_DTYPES):
        raise ValueError(f"an array of the unknown type {number}")
    values = _skip(blob, file, prod(shape) * STORAGE[_DTYPES[number]].itemsize)
    return Tensor.stored(values, check_shape(shape), _DTYPES[number])


def _name(blob: Blob, file: IO[bytes]) -> str:
    return _skip(blob, file, *_unpack(file, "<Q")).read().decode()


def _npy(blob: Blob) -> Tensor:
    with blob.open() as file:
        version = np.lib.format.read_magic(file)
        read_header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
        shape, is_fortran, dtype = read_header(file)
        if is_fortran or dtype.name not in _DTYPES or not dtype.isnative:
            raise ValueError(f"{blob.name} is not an array as MXNet writes it")
        return Tensor.stored(_skip(blob, file, blob.size - file.tell()), check_shape(shape), dtype.name)


def _unpack(file: IO[bytes], layout: str) -> tuple[int, ...]:
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def _skip(blob: Blob, file: IO[bytes], size: int) -> Blob:
    """The next bytes, unread."""
    part = blob.part(file.tell(), size)
    file.seek(file.tell() + size)
    return part
