"""Each parser as a function of bytes, with sound inputs to start from. Any exception but HubconvError is a fault."""

import io
import pickle
import struct
import tempfile
import zipfile
from argparse import Namespace
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import safetensors as library

from hubconv.containers import (
    distributed,
    mxnet,
    pickles,
    safetensors,
    tf_bundle,
    tf_graph,
    torch_file,
    wire,
    yaml_file,
)
from hubconv.containers.archive import Tree, open_archive
from hubconv.containers.blob import Blob
from hubconv.containers.tensor import STORAGE, Tensor
from hubconv.errors import HubconvError, parsing
from hubconv.formats.fairseq.dictionary import read_symbols
from hubconv.formats.tfhub.graph import Graph
from hubconv.tokenization.byte_pairs import read_merges
from support import samples

SMALL = {
    "matrix": Tensor.filled((2, 3), "float32", 1),
    "empty": Tensor.filled((0, 2), "float16", 1),
    "scalar": Tensor.filled((), "int64", 1),
}


class Target(NamedTuple):
    parse: Callable[[bytes], object]
    seeds: Callable[[], list[bytes]]

    def accepts(self, content):
        try:
            self.parse(content)
        except HubconvError as error:
            assert len(str(error)) < 10_000
            return False
        return True


def blob(content, name="file"):
    file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - the blob owns it
    file.write(content)
    return Blob(name, file, 0, len(content))


def tree(files):
    return Tree("folder", {name: partial(blob, content, name) for name, content in files.items()})


@cache
def files_of(name):
    return samples.sample(name).files()


def joined(stream):
    return b"".join(stream.blocks())


def load_all(value):
    """A tensor that a parser hands out must be what it says, or refuse."""
    if isinstance(value, Tensor):
        with suppress(HubconvError):
            assert (value.load().shape, value.load().dtype) == (value.shape, STORAGE[value.dtype])
            assert sum(map(len, value.blocks())) == value.nbytes
    for item in value.values() if isinstance(value, dict) else ():
        load_all(item)


def any_pickle(content):
    with parsing("file", "a pickle"):
        value = pickles.load(io.BytesIO(content), "file", {"torch.Size": tuple})
    repr(pickles.plain(value))


def pickle_seeds():
    shared = [1, 2.5, -(2**70), None, True, "é", b"\xff", {3}, frozenset({4})]
    value = Namespace(a=OrderedDict(b=shared, c=shared), d={(1, "e"): (1, 2, 3, 4)}, f=np.arange(2))
    return [pickle.dumps(value, protocol) for protocol in range(1, 6)]


@cache
def torch_seeds():
    import torch  # slow, and few targets need it

    base = torch.arange(12.0).reshape(3, 4)
    state = {"a": base, "b": base.T[1:], "c": torch.nn.Parameter(base[0].half()), "d": base.to(torch.uint16)}
    buffers = {zipped: io.BytesIO() for zipped in (True, False)}
    for zipped, buffer in buffers.items():
        torch.save(state, buffer, _use_new_zipfile_serialization=zipped)
    return [buffer.getvalue() for buffer in buffers.values()]


def torch_pickle(content):
    """Packed with the right checksum, which would else stop nearly every change."""
    storages = {f"archive/data/{key}": bytes(48) for key in range(3)}
    load_all(torch_file.load(blob(samples.zipped({"archive/data.pkl": content, **storages}))))


def safetensors_file(content):
    tensors = safetensors.load(blob(content))
    load_all(tensors)
    with suppress(library.SafetensorError):  # it is stricter about the header's JSON
        theirs = {name: (tuple(entry["shape"]), entry["data"]) for name, entry in library.deserialize(content)}
        assert theirs == {name: (tensor.shape, joined(tensor)) for name, tensor in tensors.items()}


def distributed_tensors(files):
    for tiles in list(distributed.load(tree(files)).tensors.values())[:3]:
        load_all(tiles.tensor())
        if tiles.shape and tiles.shape[0]:
            load_all(tiles[0].tensor())


def zarr(content):
    chunks = {f"a/{row}.{column}": bytes(24) for row in range(2) for column in range(2)}
    distributed_tensors({"metadata.json": b'{"sharded_backend": "zarr"}', "a/.zarray": content, **chunks})


def torch_dist(content):
    files = {
        name.removeprefix("model_weights/"): file for name, file in files_of("nemo-mcore-postln-torchdist").items()
    }
    distributed_tensors(files | {".metadata": content})


def bundle(index):
    data = files_of("tfhub-tf2-albert-v1")["variables/variables.data-00000-of-00001"]
    load_all(tf_bundle.Bundle(tree({"a.index": index, "a.data-00000-of-00001": data}), "a").variables)


def bundle_block(content):
    """In a table with the right checksums."""

    def sealed(block):
        return block + struct.pack("<BI", 0, tf_bundle._checksum(block + b"\0"))

    handle = wire._varint(0) + wire._varint(len(content))
    handles = bytes([0, 0, len(handle)]) + handle + bytes(4)
    footer = b"".join(map(wire._varint, [0, 0, len(content) + 5, len(handles)])).ljust(40, b"\0")
    bundle(sealed(content) + sealed(handles) + footer + tf_bundle._MAGIC)


def bundle_block_seeds():
    rows = tf_bundle._table(files_of("tfhub-tf2-albert-v1")["variables/variables.index"])
    lines = (b"".join(map(wire._varint, [0, len(key), len(value)])) + key + value for key, value in rows)
    return [b"".join(lines) + bytes(4)]


def graph(content):
    graphs = tf_graph.load(blob(content))
    with parsing("file", "a graph"):  # as the reader does
        found = Graph(graphs)
        return found.attentions and (found.activation, found.epsilon, found.lowercase, found.dropout(of_attention=True))


def message(content):
    with parsing("file", "a message"):
        fields = list(wire.load(blob(content)))
    assert sum(value.size for _, value in fields if isinstance(value, Blob)) <= len(content)


def npz_seed():
    np.savez(packed := io.BytesIO(), **{name: tensor.load() for name, tensor in SMALL.items()})
    return packed.getvalue()


def npy(content):
    load_all(mxnet.load(blob(samples.zipped({"a.npy": content}))))


def archive(content):
    files = open_archive(blob(content))
    for name in files:
        assert not name.startswith("/") and ".." not in name.split("/")
        assert len(files[name].read()) == files[name].size


def archive_seeds():
    files = {"top/a.txt": b"one\n" * 9, "top/é": b"", "top/link": "a.txt", "top/" + "long" * 30: b"two"}
    tars = [samples.tarred(files, mode) for mode in ("w:gz", "w:bz2", "w:xz")]
    return [samples.tarred(files)[:6144], *tars, *(samples.zipped(files, method) for method in (0, 8, 12, 14))]


def merges(content):
    pairs = read_merges(file := blob(content))
    lines = file.lines()
    assert [list(pair) for pair in pairs] == [line.split(" ")[:2] for line in lines[len(lines) - len(pairs) :]]


def dictionary(content):
    symbols = read_symbols(file := blob(content))
    assert all(line.startswith(f"{symbol} ") for symbol, line in zip(symbols, file.lines(), strict=True))


TARGETS = {
    "pickle": Target(any_pickle, pickle_seeds),
    "torch": Target(lambda content: load_all(torch_file.load(blob(content))), torch_seeds),
    "torch-pickle": Target(
        torch_pickle, lambda: [zipfile.ZipFile(io.BytesIO(torch_seeds()[0])).read("archive/data.pkl")]
    ),
    "safetensors": Target(safetensors_file, lambda: [joined(safetensors.dump(SMALL))]),
    "zarr": Target(zarr, lambda: [b'{"chunks":[2,3],"shape":[4,5],"dtype":"<f4","order":"C","compressor":null}']),
    "torch-dist": Target(torch_dist, lambda: [files_of("nemo-mcore-postln-torchdist")["model_weights/.metadata"]]),
    "tf-bundle": Target(bundle, lambda: [files_of("tfhub-tf2-albert-v1")["variables/variables.index"]]),
    "tf-bundle-block": Target(bundle_block, bundle_block_seeds),
    "tf-graph": Target(graph, lambda: [files_of("tfhub-tf1-bert-uncased")["saved_model.pb"]]),
    "wire": Target(message, lambda: [joined(wire.dump([(1, 300), (2, 0.5), (3, "é"), (400, SMALL["matrix"])]))]),
    "mxnet": Target(
        lambda content: load_all(mxnet.load(blob(content))), lambda: [joined(mxnet.dump(SMALL)), npz_seed()]
    ),
    "npy": Target(npy, lambda: [zipfile.ZipFile(io.BytesIO(npz_seed())).read("matrix.npy")]),
    "archive": Target(archive, archive_seeds),
    "yaml": Target(
        lambda content: repr(yaml_file.load(blob(content))), lambda: [b"a: &a {b: [1, 2.5]}\nc: {<<: *a}\n"]
    ),
    "merges": Target(merges, lambda: ["#version: 0.2\nĠ t\r\nh e 12\n\n".encode()]),
    "dict": Target(dictionary, lambda: ["▁a 10\r\ntwo words 9\n<s> 0 #fairseq:overwrite\n".encode()]),
}
