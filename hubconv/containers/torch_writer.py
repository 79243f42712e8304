"""What `torch.save` writes, made without torch and one tensor at a time. torch 1.12 and 2 load it.

zipfile cannot tell an archive's size before writing it, so the zip is laid out here. It is always a zip64: a small
file then takes the same path as one of over 4 GB.
"""

import math
import pickle
import struct
from collections.abc import Iterator, Mapping

from isal.isal_zlib import crc32

from hubconv.containers.stream import Stream
from hubconv.containers.tensor import Tensor
from hubconv.containers.torch_file import STORAGES

State = Mapping[str, "Tensor | State"]

_STORAGES = {dtype: name.removeprefix("torch.") for name, dtype in STORAGES.items()}
_ALIGNMENT = 64  # of each member's bytes, for those who map the file
_ZIP64 = 45  # the version of the format
_SEE_ZIP64 = 0xFFFFFFFF
# The version, a flag for "the checksum follows the bytes", no compression, and midnight on 1 January 1980.
_METHOD = struct.pack("<5H", _ZIP64, 8, 0, 0, 0x21)


def dump(state: State) -> Stream:
    """Names that share one `Tensor` object share one storage, as tied weights do in torch."""
    tensors = {id(tensor): tensor for tensor in _leaves(state)}
    keys = {identity: str(index) for index, identity in enumerate(tensors)}
    members = {
        "data.pkl": Stream.of(pickle.PROTO + b"\x02" + _pickled(state, keys) + pickle.STOP),
        "byteorder": Stream.of(b"little"),
        **{f"data/{keys[identity]}": _values(tensor) for identity, tensor in tensors.items()},
        "version": Stream.of(b"3\n"),
    }
    return _zip({f"archive/{name}".encode(): member for name, member in members.items()})


def _leaves(state: State) -> Iterator[Tensor]:
    for value in state.values():
        yield from [value] if isinstance(value, Tensor) else _leaves(value)


def _values(tensor: Tensor) -> Stream:
    return Stream(tensor.nbytes, tensor.blocks)


def _pickled(value: Tensor | State, keys: Mapping[int, str]) -> bytes:
    """By opcodes, since pickle insists on importing each global that it names."""
    if not isinstance(value, Tensor):
        items = (_text(name) + _pickled(item, keys) + pickle.SETITEM for name, item in value.items())
        return pickle.EMPTY_DICT + b"".join(items)
    kind = _global("torch", _STORAGES[value.dtype])
    storage = _tuple(_text("storage"), kind, _text(keys[id(value)]), _text("cpu"), _number(value.size))
    strides = (math.prod(value.shape[axis + 1 :]) for axis in range(len(value.shape)))
    layout = (_number(0), _tuple(*map(_number, value.shape)), _tuple(*map(_number, strides)))
    hooks = _global("collections", "OrderedDict") + _tuple() + pickle.REDUCE
    arguments = _tuple(storage + pickle.BINPERSID, *layout, pickle.NEWFALSE, hooks)
    return _global("torch._utils", "_rebuild_tensor_v2") + arguments + pickle.REDUCE


def _text(text: str) -> bytes:
    return pickle.BINUNICODE + struct.pack("<I", len(encoded := text.encode())) + encoded


def _number(number: int) -> bytes:
    return pickle.LONG1 + struct.pack("<Bq", 8, number)


def _tuple(*items: bytes) -> bytes:
    return pickle.MARK + b"".join(items) + pickle.TUPLE


def _global(module: str, name: str) -> bytes:
    return pickle.GLOBAL + f"{module}\n{name}\n".encode()


def _zip(members: Mapping[bytes, Stream]) -> Stream:
    offsets, end = {}, 0
    for name, member in members.items():
        offsets[name] = end
        end += len(_header(name, end)) + member.size + len(_trailer(0, 0))

    def directory(checksums: Mapping[bytes, int]) -> bytes:
        entries = b"".join(_entry(name, checksums[name], members[name].size, offsets[name]) for name in members)
        return entries + _ending(len(members), end, len(entries))

    def blocks() -> Iterator[bytes | memoryview]:
        checksums = dict.fromkeys(members, 0)
        for name, member in members.items():
            yield _header(name, offsets[name])
            for block in member.blocks():
                checksums[name] = crc32(block, checksums[name])
                yield block
            yield _trailer(checksums[name], member.size)
        yield directory(checksums)

    return Stream(end + len(directory(dict.fromkeys(members, 0))), blocks)


def _header(name: bytes, offset: int) -> bytes:
    start = b"PK\x03\x04" + _METHOD + struct.pack("<3I", 0, _SEE_ZIP64, _SEE_ZIP64)
    sizes = struct.pack("<2H2Q", 1, 16, 0, 0)
    padding = -(offset + len(start) + 4 + len(name) + len(sizes) + 4) % _ALIGNMENT
    extra = sizes + b"FB" + struct.pack("<H", padding) + bytes(padding)  # torch's own field for padding
    return start + struct.pack("<2H", len(name), len(extra)) + name + extra


def _trailer(checksum: int, size: int) -> bytes:
    return b"PK\x07\x08" + struct.pack("<I2Q", checksum, size, size)


def _entry(name: bytes, checksum: int, size: int, offset: int) -> bytes:
    extra = struct.pack("<2H3Q", 1, 24, size, size, offset)
    fields = struct.pack("<3I5H2I", checksum, _SEE_ZIP64, _SEE_ZIP64, len(name), len(extra), 0, 0, 0, 0, _SEE_ZIP64)
    return b"PK\x01\x02" + struct.pack("<H", _ZIP64) + _METHOD + fields + name + extra


def _ending(count: int, offset: int, size: int) -> bytes:
    """Says where the directory is: in 64 bits, then where that record is, then in the old record as far as it fits."""
    record = b"PK\x06\x06" + struct.pack("<Q2H2I4Q", 44, _ZIP64, _ZIP64, 0, 0, count, count, size, offset)
    locator = b"PK\x06\x07" + struct.pack("<IQI", 0, offset + size, 1)
    few = min(count, 0xFFFF)
    return record + locator + b"PK\x05\x06" + struct.pack("<4H2IH", 0, 0, few, few, size, min(offset, _SEE_ZIP64), 0)
