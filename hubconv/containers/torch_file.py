"""What `torch.save` writes, read without torch: one pickle, and the storages that its tensors look into."""

import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from hubconv.containers import pickles
from hubconv.containers.archive import open_zip
from hubconv.containers.blob import Blob
from hubconv.containers.tensor import STORAGE, Array, Tensor
from hubconv.errors import HubconvError, parsing

STORAGES = {
    "torch.DoubleStorage": "float64",
    "torch.FloatStorage": "float32",
    "torch.HalfStorage": "float16",
    "torch.BFloat16Storage": "bfloat16",
    "torch.LongStorage": "int64",
    "torch.IntStorage": "int32",
    "torch.ShortStorage": "int16",
    "torch.CharStorage": "int8",
    "torch.ByteStorage": "uint8",
    "torch.BoolStorage": "bool",
}
# Optimizers and random generators keep state in these. They are not read, but passing over one takes its width.
_DTYPES = STORAGES | {
    "torch.storage.UntypedStorage": "uint8",  # its tensors state their own
    "torch.ComplexDoubleStorage": "complex128",
    "torch.ComplexFloatStorage": "complex64",
    "torch.QInt32Storage": "qint32",
    "torch.QInt8Storage": "qint8",
    "torch.QUInt8Storage": "quint8",
    "torch.QUInt4x2Storage": "quint4x2",
    "torch.QUInt2x4Storage": "quint2x4",
}
_WIDTHS = {name: item.itemsize for name, item in STORAGE.items()} | {"complex128": 16, "complex64": 8, "qint32": 4}
_OLD_MAGIC = 0x1950A86A20F9469CFC6C


class _Storage(NamedTuple):
    dtype: str
    length: int
    blob: Callable[[], Blob]  # opened only if a tensor's values are needed


def load(blob: Blob) -> Any:
    """The saved object, with lazy tensors in place of torch's and records in place of other classes.

    A tensor whose dtype is not in `STORAGE` has its shape and its dtype's name, and refuses only when it is loaded.
    """
    blob.check_is_no_placeholder()
    with parsing(blob.name, "a torch checkpoint"):
        return _load_zip(blob) if blob.head(2) == b"PK" else _load_stream(blob)


def _load_zip(blob: Blob) -> Any:
    archive = open_zip(blob)
    (top,) = (name.removesuffix("/data.pkl") for name in archive if name.endswith("/data.pkl"))
    files = archive.under(top)
    _check_little_endian(blob, "byteorder" not in files or files["byteorder"].read() == b"little")

    def storage(identifier: tuple[Any, ...]) -> _Storage:
        _, kind, key, _device, length = identifier
        return _Storage(_DTYPES[kind.name], length, lambda: files[f"data/{key}"])

    return pickles.load(files["data.pkl"].open(), blob.name, _BUILDERS, storage)


def _load_stream(blob: Blob) -> Any:
    """Up to torch 1.5: three small pickles, the object, the storages' keys, and then each storage after its length."""
    storages: dict[str, _Storage] = {}
    blobs: dict[str, Blob] = {}

    def storage(identifier: tuple[Any, ...]) -> _Storage:
        _, kind, key, _device, length, window = identifier
        if window is not None:
            raise ValueError("it has views of storages, which torch has not written since 0.4")
        return storages.setdefault(key, _Storage(_DTYPES[kind.name], length, lambda: blobs[key]))

    with blob.open() as file:
        if blob.head(1) != b"\x80" or pickles.load(file, blob.name) != _OLD_MAGIC:
            raise ValueError("it does not start like one")
        _protocol, machine = (pickles.load(file, blob.name) for _ in range(2))
        _check_little_endian(blob, machine["little_endian"])
        saved = pickles.load(file, blob.name, _BUILDERS, storage)
        keys, start = pickles.load(file, blob.name), file.tell()
    for key in keys:
        (length,) = struct.unpack("<q", blob.part(start, 8).view())
        blobs[key] = blob.part(start + 8, length * _WIDTHS.get(storages[key].dtype, 1))
        start += 8 + blobs[key].size
    if blobs.keys() != storages.keys():
        raise ValueError("a storage is missing")
    return saved


def _check_little_endian(blob: Blob, is_so: bool) -> None:
    if not is_so:
        raise HubconvError(f"{blob.name} was saved on a big-endian machine, which hubconv does not read.")


def _tensor(storage: _Storage, offset: int, shape: Sequence[int], strides: Sequence[int], *_: Any) -> Tensor:
    if not all(type(number) is int and number >= 0 for number in (offset, *shape, *strides)):
        raise ValueError("a tensor has a negative size or stride")
    if storage.dtype not in STORAGE:
        return Tensor(tuple(shape), storage.dtype, partial(_refuse, storage))
    item, size = STORAGE[storage.dtype], tuple(shape)
    if 0 in size:
        return Tensor(size, storage.dtype, lambda: np.empty(size, item))
    if offset + sum((length - 1) * stride for length, stride in zip(size, strides, strict=True)) >= storage.length:
        raise ValueError(f"a tensor of shape {size} reaches past its {storage.length} values")

    def view() -> Array:
        if (blob := storage.blob()).size < storage.length * item.itemsize:
            raise HubconvError(f"{blob.name} is damaged: a storage is shorter than its tensor says.")
        return np.ndarray(size, item, blob.view(), offset * item.itemsize, [step * item.itemsize for step in strides])

    return Tensor(size, storage.dtype, view)


def _tensor_with_dtype(
    storage: _Storage, offset: int, shape: Sequence[int], strides: Sequence[int], *rest: Any
) -> Tensor:
    """How torch saves the dtypes that came after its storage classes, such as float8 and uint16."""
    dtype = rest[2].name.removeprefix("torch.")
    length = storage.length // _WIDTHS.get(dtype, 1)
    return _tensor(storage._replace(dtype=dtype, length=length), offset, shape, strides)


def _refuse(storage: _Storage) -> NoReturn:
    raise HubconvError(f"{storage.blob().name} holds {storage.dtype} values, which hubconv does not read.")


_BUILDERS: dict[str, Any] = {
    "torch._utils._rebuild_tensor_v3": _tensor_with_dtype,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_qtensor": _tensor,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
    "torch.Size": tuple,
}
