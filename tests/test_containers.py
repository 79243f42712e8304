"""The hand-written containers against the real libraries, on seeded random tensors."""

import itertools
import random
from pathlib import Path

import pytest
import safetensors.torch
import torch

from hubconv import HubconvError
from hubconv.containers import safetensors as our_safetensors
from hubconv.containers import torch_file
from hubconv.containers.blob import Blob
from hubconv.containers.tensor import STORAGE, Tensor, is_finite
from hubconv.containers.tiles import Tiles
from hubconv.model.ledger import Ledger

QUANTISED = ["qint8", "quint8", "qint32", "quint4x2", "quint2x4"]
seeds = pytest.mark.parametrize("seed", range(10))


def random_tensors(seed):
    """Of every dtype, with scalars, empty ones, views, offsets and shared storage."""
    generator, tensors = random.Random(seed), {}
    torch.manual_seed(seed)
    for name in STORAGE:
        shape = [generator.choice([0, 1, 2, 3, 3, 5, 5]) for _ in range(generator.randrange(4))]
        tensors[name] = base = (torch.randn(shape) * 50).to(getattr(torch, name))
        if shape:
            tensors[f"{name}.view"] = base.permute(generator.sample(range(len(shape)), len(shape)))[1::2]
            tensors[f"{name}.expanded"] = base.expand(2, *shape)
    return tensors


def raw(tensor):
    return bytes(tensor.flatten().clone(memory_format=torch.contiguous_format).untyped_storage())


def assert_same(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name, tensor in theirs.items():
        assert (ours[name].shape, f"torch.{ours[name].dtype}") == (tuple(tensor.shape), str(tensor.dtype))
        assert ours[name].load().tobytes() == raw(tensor)


@seeds
@pytest.mark.parametrize("zipped", [True, False])
def test_torch_files_read_as_torch_wrote_them(seed, zipped):
    tensors = random_tensors(seed) | {"parameter": torch.nn.Parameter(torch.ones(2))}
    torch.save(tensors, "a.pt", _use_new_zipfile_serialization=zipped)
    assert_same(torch_file.load(Blob.of(Path("a.pt"))), tensors)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize(
    "dtype",
    ["float8_e4m3fn", "float8_e5m2", "complex32", "complex64", "complex128", "uint16", "uint32", "uint64", *QUANTISED],
)
def test_a_tensor_of_another_dtype_is_refused_only_where_it_is_wanted(dtype, zipped):
    values, kind = torch.arange(15.0).reshape(3, 5), getattr(torch, dtype)
    other = torch.quantize_per_tensor(values, 0.5, 0, kind) if dtype in QUANTISED else values.to(kind)
    weights = {"before": values + 1, "after": values + 2}
    torch.save({"other": other, **weights}, "a.pt", _use_new_zipfile_serialization=zipped)
    saved, ledger = torch_file.load(Blob.of(Path("a.pt"))), Ledger()
    ledger.add("other", unread := saved.pop("other"))
    assert_same(saved, weights)
    assert (unread.shape, unread.dtype) == ((3, 5), dtype)
    with pytest.raises(HubconvError, match=f"a.pt.* holds {dtype} values"):
        unread.load()
    with pytest.raises(HubconvError, match=f"other holds {dtype} values"):
        ledger.take("other")


def test_a_storage_is_checked_only_when_its_values_are_wanted():
    moments = torch.full([64], 0.25)
    torch.save({"weight": torch.ones(4), "moments": moments}, "a.pt")
    Path("a.pt").write_bytes(Path("a.pt").read_bytes().replace(raw(moments), raw(-moments)))
    saved = torch_file.load(Blob.of(Path("a.pt")))
    assert saved["weight"].load().tolist() == [1, 1, 1, 1]
    with pytest.raises(HubconvError, match="checksum is wrong"):
        saved["moments"].load()


@seeds
def test_safetensors_are_the_librarys_byte_for_byte(seed):
    torch.save(tensors := random_tensors(seed), "a.pt")
    stream = our_safetensors.dump(torch_file.load(Blob.of(Path("a.pt"))))
    packed = {name: tensor.clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()}
    safetensors.torch.save_file(packed, "a.safetensors", {"format": "pt"})
    content = Path("a.safetensors").read_bytes()
    assert (b"".join(stream.blocks()), stream.size) == (content, len(content))
    assert_same(our_safetensors.load(Blob.of(Path("a.safetensors"))), tensors)


def lazy(tensor):
    return Tensor(tuple(tensor.shape), "float32", tensor.numpy)


@seeds
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_casts_round_as_torch_does(seed, dtype):
    torch.manual_seed(seed)
    bits = torch.randint(-(2**31), 2**31, (5000,), dtype=torch.int32)
    values = torch.cat([bits, bits & ~0x7FFF]).view(torch.float32)  # the second half has many ties
    values = values[values.isfinite()]
    ours, theirs = lazy(values).cast(dtype), values.to(getattr(torch, dtype))
    assert ours.load().tobytes() == raw(theirs)
    assert ours.floats().tobytes() == raw(theirs.float())
    assert is_finite(ours.load(), dtype) == theirs.isfinite().all()


@seeds
def test_tiles_join_into_the_whole_and_refuse_a_gap(seed):
    generator, whole = random.Random(seed), torch.arange(4 * 6 * 5.0).reshape(4, 6, 5)
    edges = [[0, *sorted(generator.sample(range(1, size), generator.randrange(3))), size] for size in whole.shape]
    cells = itertools.product(*map(itertools.pairwise, edges))
    pieces = {tuple(start for start, _ in cell): lazy(whole[tuple(slice(*span) for span in cell)]) for cell in cells}
    tiles = Tiles((4, 6, 5), "float32", pieces)
    assert tiles.tensor().same_bits(lazy(whole))
    assert all(tiles[row].tensor().same_bits(lazy(whole[row])) for row in range(4))
    del pieces[generator.choice(list(pieces))]
    with pytest.raises(ValueError, match="gap"):
        Tiles((4, 6, 5), "float32", pieces)
