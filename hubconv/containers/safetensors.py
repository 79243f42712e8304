"""safetensors files. The library cannot write one tensor at a time, nor hand bfloat16 to numpy."""

import json
import struct
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import NoReturn

from hubconv.containers.blob import Blob
from hubconv.containers.limits import check_shape
from hubconv.containers.stream import Stream
from hubconv.containers.tensor import Tensor
from hubconv.errors import HubconvError, parsing

# In the library's order, widest first, which keeps every tensor aligned.
_CODES = {
    "int64": "I64",
    "float64": "F64",
    "float32": "F32",
    "int32": "I32",
    "bfloat16": "BF16",
    "float16": "F16",
    "int16": "I16",
    "int8": "I8",
    "uint8": "U8",
    "bool": "BOOL",
}
_DTYPES = {code: dtype for dtype, code in _CODES.items()}
# As in torch files, a tensor of one of these is refused only when its values are wanted.
_UNREAD = {"U64": "uint64", "U32": "uint32", "U16": "uint16", "C64": "complex64", "F8_E8M0": "float8_e8m0fnu"}
_UNREAD |= {"F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2", "F4": "float4_e2m1fn_x2"}
_UNREAD |= {"F8_E4M3FNUZ": "float8_e4m3fnuz", "F8_E5M2FNUZ": "float8_e5m2fnuz"}


def load(blob: Blob) -> dict[str, Tensor]:
    with parsing(blob.name, "a safetensors file"):
        (length,) = struct.unpack("<Q", blob.head(8))
        if length > blob.size:
            raise ValueError("its header is longer than the file")
        header = blob.part(8, length).json()
        header.pop("__metadata__", None)
        tensors, spans = {}, []
        for name, entry in header.items():
            start, end = entry["data_offsets"]
            if type(start) is not int or type(end) is not int:
                raise ValueError(f"{name} has no place in the file")
            spans.append((start, end))
            tensors[name] = _tensor(blob.part(8 + length + start, end - start), entry["shape"], entry["dtype"])
        edges = [0, *chain(*sorted(spans)), blob.size - 8 - length]
        if edges[::2] != edges[1::2]:
            raise ValueError("its tensors overlap, or do not fill it")
        return tensors


def _tensor(values: Blob, shape: list[int], code: str) -> Tensor:
    def refuse() -> NoReturn:
        raise HubconvError(f"{values.name} holds {_UNREAD[code]} values, which hubconv does not read.")

    if code in _UNREAD:
        return Tensor(check_shape(shape), _UNREAD[code], refuse)
    if code not in _DTYPES:
        raise ValueError(f"a tensor has the unknown dtype {code}")
    return Tensor.stored(values, check_shape(shape), _DTYPES[code])


def dump(tensors: Mapping[str, Tensor]) -> Stream:
    order = list(_CODES)
    names = sorted(tensors, key=lambda name: (order.index(tensors[name].dtype), name))
    entries: dict[str, object] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name in names:
        tensor = tensors[name]
        start, end = end, end + tensor.nbytes
        entries[name] = {"dtype": _CODES[tensor.dtype], "shape": tensor.shape, "data_offsets": (start, end)}
    header = json.dumps(entries, separators=(",", ":"), ensure_ascii=False).encode()
    header += b" " * (-len(header) % 8)

    def blocks() -> Iterator[bytes | memoryview]:
        yield struct.pack("<Q", len(header)) + header
        for name in names:
            yield from tensors[name].blocks()

    return Stream(8 + len(header) + end, blocks)
