"""The two containers. The engine picks its loader by the ending of the file's name."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from hubconv.containers import wire
from hubconv.containers.blob import Blob
from hubconv.containers.stream import Stream
from hubconv.containers.tensor import Tensor
from hubconv.errors import parsing
from hubconv.formats.lightseq import names
from hubconv.formats.lightseq.conf import Conf


def as_hdf5(tensors: Mapping[str, Tensor], conf: Conf, schema: Mapping[str, list[str]]) -> Stream:
    messages = _messages(tensors)
    counts = {f"n_{group}": len(messages[group]) for group in schema if group.endswith("_stack")}
    from hubconv.containers import hdf5  # `inspect` has no use for h5py

    return hdf5.dump({f"{names.CONF}/{key}": _dataset(value) for key, value in (conf | counts).items()} | {**tensors})


def as_protobuf(tensors: Mapping[str, Tensor], conf: Conf, schema: Mapping[str, list[str]]) -> Stream:
    messages: Mapping[str, list[Mapping[str, wire.Value]]] = {**_messages(tensors), names.CONF: [conf]}
    return wire.dump(
        (number, wire.dump(enumerate((message[field] for field in fields), 1)))
        for number, (group, fields) in enumerate(schema.items(), 1)
        for message in messages.get(group, [])
    )


def stored(folder: Path) -> dict[str, Tensor]:
    if (path := folder / "model.pb").exists():
        with parsing(path.name, "a LightSeq model"):
            return dict(_protobuf_tensors(Blob.of(path)))
    from hubconv.containers import hdf5

    datasets = hdf5.load(Blob.of(folder / "model.hdf5"))
    return {path: tensor for path, tensor in datasets.items() if not path.startswith(names.CONF)}


def _messages(tensors: Mapping[str, Tensor]) -> dict[str, list[Mapping[str, wire.Value]]]:
    """Each group's fields: once for an embedding, and for a stack, once a layer."""
    groups = defaultdict[str, list[Mapping[str, wire.Value]]](list)
    by_parent = defaultdict[str, dict[str, Tensor]](dict)
    for path, tensor in tensors.items():
        parent, _, field = path.rpartition("/")
        by_parent[parent][field] = tensor
    for parent in sorted(by_parent, key=lambda parent: int(parent.partition("/")[2] or 0)):
        groups[parent.partition("/")[0]].append(by_parent[parent])
    return groups


def _dataset(value: int | float | str) -> Tensor:
    # The loader takes text only as ASCII codes.
    array = np.frombuffer(value.encode(), np.int8) if isinstance(value, str) else np.array(value)
    return Tensor(array.shape, array.dtype.name, lambda: array)


def _protobuf_tensors(file: Blob) -> Iterator[tuple[str, Tensor]]:
    groups, seen = dict(enumerate(names.TRANSFORMER, 1)), Counter[str]()
    for number, message in list(wire.load(file))[:-1]:  # in both schemas, the settings come last
        group = groups[number]
        parent = f"{group}/{seen[group]}" if group.endswith("_stack") else group
        seen[group] += 1
        for field, values in wire.load(_sized(message)):
            blob = _sized(values)
            yield f"{parent}/{names.TRANSFORMER[group][field - 1]}", Tensor.stored(blob, [blob.size // 4], "float32")


def _sized(value: object) -> Blob:
    if not isinstance(value, Blob):
        raise ValueError("it has a number where tensors belong")
    return value
