"""What `torch.save` writes, read without torch: one pickle, and the storages that its tensors look into."""

import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

import numpy as np

from hubconv.containers import pickles
from hubconv.containers.archive import open_zip
from hubconv.containers.blob import Blob
from hubconv.containers.limits import FREE_REPEATS, MAX_NAME, MAX_TORCH_STEPS, check_shape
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


@dataclass(frozen=True, slots=True)
class _Storage:
    dtype: str
    length: int
    blob: Callable[[], Blob]  # opened only if a tensor's values are needed

    @property
    def nbytes(self) -> int:
        return self.length * _WIDTHS.get(self.dtype, 1)


def load(blob: Blob) -> Any:
    """The saved object, with lazy tensors in place of torch's and records in place of other classes.

    A tensor whose dtype is not in `STORAGE` has its shape and its dtype's name, and refuses only when it is loaded.
    """
    blob.check_is_no_placeholder()
    with parsing(blob.name, "a torch checkpoint"):
        return blob.once(_load_zip if blob.head(2) == b"PK" else _load_stream)


def _load_zip(blob: Blob) -> Any:
    archive = open_zip(blob)
    tops = [name.removesuffix("/data.pkl") for name in archive if name.endswith("/data.pkl")]
    if len(tops) != 1:
        raise ValueError(f"it is a zip archive with {len(tops)} members named data.pkl")
    (top,) = tops
    files = archive.under(top)
    _check_little_endian(blob, "byteorder" not in files or files["byteorder"].read() == b"little")

    def storage(identifier: tuple[Any, ...]) -> _Storage:
        _, kind, key, _device, length = identifier
        found = _storage(kind, key, length, lambda: files[f"data/{key}"])
        if (size := archive.sizes.get(f"{top}/data/{key}")) is None:
            raise ValueError(f"the storage {key} is missing")
        if size < found.nbytes:
            raise ValueError(f"the storage {key} claims {found.nbytes:,} bytes, and has {size:,}")
        return found

    return pickles.load(files["data.pkl"].open(), blob.name, _BUILDERS, storage, MAX_TORCH_STEPS)


def _load_stream(blob: Blob) -> Any:
    """Up to torch 1.5: three small pickles, the object, the storages' keys, and then each storage after its length."""
    storages: dict[str, _Storage] = {}
    blobs: dict[str, Blob] = {}

    def storage(identifier: tuple[Any, ...]) -> _Storage:
        _, kind, key, _device, length, window = identifier
        if window is not None:
            raise ValueError("it has views of storages, which torch has not written since 0.4")
        return storages.setdefault(key, _storage(kind, key, length, lambda: blobs[key]))

    with blob.open() as file:
        next_pickle = partial(pickles.load, file, blob.name, steps=MAX_TORCH_STEPS)
        if blob.head(1) != b"\x80" or next_pickle() != _OLD_MAGIC:
            raise ValueError("it does not start like one")
        _protocol, machine = next_pickle(), next_pickle()
        _check_little_endian(blob, machine["little_endian"])
        saved, keys, start = next_pickle(_BUILDERS, storage), next_pickle(), file.tell()
    if sorted(keys) != sorted(storages):
        raise ValueError("a storage is missing")
    for key in keys:
        if struct.unpack("<q", blob.part(start, 8).view()) != (storages[key].length,):
            raise ValueError(f"the storage {key} has another length than its tensors claim")
        blobs[key] = blob.part(start + 8, storages[key].nbytes)
        start += 8 + blobs[key].size
    return saved


def _storage(kind: pickles.Record, key: str, length: int, blob: Callable[[], Blob]) -> _Storage:
    if type(key) is not str or len(key) > MAX_NAME or type(length) is not int or length < 0:
        raise ValueError("a storage has no name or no length")
    if kind.name not in _DTYPES:
        raise ValueError(f"it has a storage of the unknown kind {kind.name}")
    return _Storage(_DTYPES[kind.name], length, blob)


def _check_little_endian(blob: Blob, is_so: bool) -> None:
    if not is_so:
        raise HubconvError(f"{blob.name} was saved on a big-endian machine, which hubconv does not read.")


def _tensor(storage: _Storage, offset: int, shape: Sequence[int], strides: Sequence[int], *rest: Any) -> Tensor:
    size, dtype = check_shape(shape), storage.dtype
    if len(strides) != len(size) or not all(type(step) is int and 0 <= step < 2**56 for step in (offset, *strides)):
        raise ValueError("a tensor has an impossible offset or stride")
    if dtype not in STORAGE:
        return Tensor(size, dtype, partial(_refuse, storage))
    item, steps = STORAGE[dtype], tuple(strides)
    if 0 in size:
        return Tensor(size, dtype, lambda: np.empty(size, item))
    if offset + sum((length - 1) * step for length, step in zip(size, steps, strict=True)) >= storage.length:
        raise ValueError(f"a tensor of shape {size} reaches past its {storage.length} values")
    if math.prod(size) > storage.length + FREE_REPEATS:
        raise ValueError(f"a tensor of shape {size} repeats its {storage.length} values more than the limit allows")
    is_negated = bool(rest[2:] and rest[2] and rest[2].get("neg"))  # torch negates some views only when they are read

    def view() -> Array:
        values = np.ndarray(
            size, item, storage.blob().view(), offset * item.itemsize, [s * item.itemsize for s in steps]
        )
        return values if not is_negated else values ^ 0x8000 if dtype == "bfloat16" else -values

    return Tensor.viewed(size, dtype, view)


def _tensor_with_dtype(storage: _Storage, *arguments: Any) -> Tensor:
    """How torch saves the dtypes that came after its storage classes, such as float8 and uint16."""
    offset, shape, strides, _requires_grad, _hooks, kind, *metadata = arguments
    dtype = kind.name.removeprefix("torch.")
    typed = replace(storage, dtype=dtype, length=storage.nbytes // _WIDTHS.get(dtype, 1))
    return _tensor(typed, offset, shape, strides, None, None, *metadata)


def _with_attributes(rebuild: pickles.Record, kind: pickles.Record, arguments: tuple[Any, ...], _state: Any) -> Any:
    """A subclass may mean something else by its values, so it stays a record."""
    is_plain = kind.name == "torch.Tensor" and rebuild.name in _BUILDERS and len(arguments) < 10
    return _BUILDERS[rebuild.name](*arguments) if is_plain else pickles.Record(kind.name)


def _refuse(storage: _Storage) -> NoReturn:
    raise HubconvError(f"{storage.blob().name} holds {storage.dtype} values, which hubconv does not read.")


_BUILDERS: dict[str, Any] = {
    "torch._utils._rebuild_tensor_v3": _tensor_with_dtype,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_qtensor": lambda *arguments: _tensor(*arguments[:4]),
    "torch._tensor._rebuild_from_type_v2": _with_attributes,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
    "torch.Size": tuple,
}
