"""The streaming writers and the readers, against h5py and protobuf themselves."""

import math
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

from hubconv.containers import hdf5, transposing, wire
from hubconv.containers.blob import Blob
from hubconv.containers.protobuf import messages
from hubconv.containers.tensor import Tensor
from hubconv.containers.transposing import side_by_side
from hubconv.errors import HubconvError

SEEDS = range(10)


def tensor(array):
    return Tensor(array.shape, array.dtype.name, lambda: array)


def written(stream):
    content = b"".join(stream.blocks())
    assert len(content) == stream.size
    Path("file").write_bytes(content)
    return content


@pytest.mark.parametrize("seed", SEEDS)
def test_h5py_reads_what_is_streamed(seed):
    random = np.random.default_rng(seed)
    arrays = {
        f"g{random.integers(3)}/{random.integers(12)}/t{index}": np.asarray(
            random.normal(0, 9, random.integers(1, 30, random.integers(4)))
        ).astype(random.choice(["float32", "float16", "int8", "int64", "bool"]))
        for index in range(random.integers(1, 200))
    }
    written(hdf5.dump({path: tensor(array) for path, array in arrays.items()}))
    found = hdf5.load(Blob.of(Path("file")))
    assert found.keys() == arrays.keys()
    with h5py.File("file") as file:
        for path, array in arrays.items():
            np.testing.assert_array_equal(file[path][()], array, strict=True)
            assert found[path].same_bits(tensor(array))


def test_hdf5_holds_no_time():
    tensors = {"a/b/array": tensor(np.arange(5.0)), "a/scalar": tensor(np.array(True))}
    first = written(hdf5.dump(tensors))
    time.sleep(1.1)
    assert written(hdf5.dump(tensors)) == first


def test_hdf5_that_cannot_be_mapped_is_refused():
    with h5py.File("packed", "w") as file:
        file.create_dataset("a", data=np.arange(99), compression="gzip")
    Path("cut").write_bytes(written(hdf5.dump({"a": tensor(np.arange(999.0))}))[:-9])
    for name in ("packed", "cut"):
        with pytest.raises(HubconvError, match=name):
            hdf5.load(Blob.of(Path(name)))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_streamed_message_has_the_librarys_bytes(seed):
    random = np.random.default_rng(seed)
    fields = {1: "int32 count", 2: "float ratio", 3: "string name", 15: "bool flag", 16: "Inner inner"}
    classes = messages({"Outer": fields, "Inner": {300: "float[] values"}})
    count, ratio = int(random.integers(2 ** random.integers(31))), float(np.float32(random.normal() * (seed % 3)))
    name, values = "é" * random.integers(99), random.normal(size=random.integers(1, 9000)).astype(np.float32)
    inner = wire.dump([(300, tensor(values))])
    content = written(wire.dump(zip(fields, (count, ratio, name, bool(seed % 2), inner), strict=True)))
    theirs = classes["Outer"](count=count, ratio=ratio or 0, name=name, flag=seed % 2 == 1, inner={"values": values})
    assert content == theirs.SerializeToString()
    found = dict(wire.load(Blob.of(Path("file"))))
    assert (found.get(1, 0), found.get(2, 0), found.get(15, 0)) == (count, ratio, seed % 2)
    assert dict(wire.load(found[16]))[300].read() == values.tobytes()


@pytest.mark.parametrize("content", [b"\x08", b"\x08" + b"\xff" * 11, b"\x0a\x05ab", b"\x0d\0\0", b"\x0b"])
def test_a_damaged_message_is_refused(content):
    Path("file").write_bytes(content)
    with pytest.raises((ValueError, HubconvError)):
        list(wire.load(Blob.of(Path("file"))))


@pytest.mark.parametrize("seed", SEEDS)
def test_transposes_in_bands(seed, monkeypatch):
    monkeypatch.setattr(transposing, "BLOCK", 1)
    monkeypatch.setattr(transposing, "_VALUES_AT_ONCE", 1)
    random = np.random.default_rng(seed)
    matrices = [random.normal(size=(rows, 13 * seed + 1)) for rows in random.integers(1, 300, seed % 3 + 1)]
    joined, wanted = side_by_side([*map(tensor, matrices)]), np.concatenate(matrices).T
    assert joined.same_bits(tensor(wanted))
    parts = list(joined.reshape(-1).mapped(np.negative).blocks())
    assert b"".join(parts) == (-wanted).tobytes() and len(parts) == math.ceil(len(wanted) / 32)
