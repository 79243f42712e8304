"""Protocol buffer messages that are too large for memory, and so for the library: streamed out, and read in place."""

import struct
from collections.abc import Iterable, Iterator

from hubconv.containers.blob import Blob
from hubconv.containers.stream import Stream
from hubconv.containers.tensor import Tensor

_VARINT, _SIZED, _FLOAT = 0, 2, 5
Value = int | float | str | Tensor | Stream  # a tensor is a packed field, and a stream an inner message


def dump(fields: Iterable[tuple[int, Value]]) -> Stream:
    """The fields in the given order. As in proto3, a zero or an empty text is left out. Integers are not negative."""
    return Stream.joined([part for number, value in fields if value for part in _field(number, value)])


def load(message: Blob) -> Iterator[tuple[int, int | float | Blob]]:
    """Each field's number and value. Only the schema can say what a blob holds."""
    at = 0

    def varint() -> int:
        nonlocal at
        number = 0
        for index, byte in enumerate(message.part(at, message.size - at).head(10)):
            number |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                at += index + 1
                return number
        raise ValueError("a number has no end")

    while at < message.size:
        number, kind = divmod(varint(), 8)
        if kind == _VARINT:
            yield number, varint()
        elif kind in (_SIZED, _FLOAT):
            size = varint() if kind == _SIZED else 4
            content, at = message.part(at, size), at + size
            yield number, content if kind == _SIZED else struct.unpack("<f", content.read())[0]
        else:
            raise ValueError(f"field {number} has the wire type {kind}")


def _field(number: int, value: Value) -> list[Stream]:
    if isinstance(value, int):
        return [Stream.of(_varint(number << 3 | _VARINT) + _varint(value))]
    if isinstance(value, float):
        return [Stream.of(_varint(number << 3 | _FLOAT) + struct.pack("<f", value))]
    content = Stream.of(value.encode()) if isinstance(value, str) else value
    content = _packed(content) if isinstance(content, Tensor) else content
    return [Stream.of(_varint(number << 3 | _SIZED) + _varint(content.size)), content]


def _packed(tensor: Tensor) -> Stream:
    return Stream(tensor.nbytes, tensor.blocks)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
