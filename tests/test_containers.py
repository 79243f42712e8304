"""The hand-written containers against the real libraries, on seeded random tensors."""

import io
import itertools
import pickle
import random
from collections import OrderedDict, defaultdict
from pathlib import Path

import pytest
import safetensors.torch
import torch

from hubconv import HubconvError
from hubconv.containers import pickles, torch_file, torch_writer
from hubconv.containers import safetensors as our_safetensors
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
            tensors[f"{name}.window"] = base[
                tuple(slice(generator.randrange(3), None, generator.randint(1, 2)) for _ in shape)
            ]
            tensors[f"{name}.same"] = base
        if base.numel():
            tensors[f"{name}.last"] = base.flatten()[-1]
            tensors[f"{name}.overlapping"] = base.flatten().unfold(0, min(2, base.numel()), 1)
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
    marked = {"marked": torch.ones(2), "marked parameter": torch.nn.Parameter(torch.ones(2))}
    for tensor in marked.values():
        tensor.tensor_model_parallel = True
    negated = {str(dtype): torch._neg_view(torch.randn(3).to(dtype)) for dtype in (torch.float32, torch.bfloat16)}
    tensors = random_tensors(seed) | marked | negated | {"parameter": torch.nn.Parameter(torch.ones(2))}
    torch.save(OrderedDict(tensors), "a.pt", pickle_protocol=2 + seed % 4, _use_new_zipfile_serialization=zipped)
    assert_same(torch_file.load(Blob.of(Path("a.pt"))), tensors)


@seeds
def test_torch_reads_views_as_we_write_them_again(seed):
    torch.save(tensors := random_tensors(seed), "a.pt")
    ours = torch_file.load(Blob.of(Path("a.pt")))
    Path("b.pt").write_bytes(b"".join(torch_writer.dump(ours).blocks()))
    again = torch.load("b.pt", weights_only=True)
    assert_same(ours, again)
    assert {name: raw(tensor) for name, tensor in again.items()} == {name: raw(t) for name, t in tensors.items()}


def random_value(generator, depth, made):
    scalars = [None, True, False, 2.5, "", "é\ud800" * 99, 255, 256, 65_536, -1, 2**31, -(2**63), 2**200, ()]
    if not depth or generator.random() < 0.2:
        return generator.choice([*scalars, *made[-3:]])
    items = [random_value(generator, depth - 1, made) for _ in range(generator.randrange(6))]
    keys = generator.sample(["a", "b", 1, 2**63, None, 0.5, (1, ("c",))], len(items))
    made.append(generator.choice([items, tuple(items), dict(zip(keys, items, strict=True))]))
    return made[-1]


@seeds
@pytest.mark.parametrize("protocol", range(1, 6))
def test_pickles_read_as_python_reads_them(seed, protocol):
    value = [random_value(random.Random(seed), 5, []), [[number] for number in range(1100)] * 2]
    value += [b"\xff" * 300, b""] if protocol > 2 else []
    file = io.BytesIO(pickle.dumps(value, protocol) + b"next")
    assert repr(pickles.load(file, "a")) == repr(value)
    assert file.read() == b"next"


def test_objects_become_records_and_python_2_is_read():
    record = pickles.load(io.BytesIO(pickle.dumps(defaultdict(list, a=[1]))), "a")
    assert (record.name, record.arguments[0].name, record.items) == (
        "collections.defaultdict",
        "builtins.list",
        [("a", [1])],
    )
    old = b"\x80\x02ccollections\nOrderedDict\n]](U\x02\xc3\xa9K\x01ea\x85R."
    assert pickles.load(io.BytesIO(old), "a") == pickle.loads(old, encoding="utf-8") == {"é": 1}


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2", "complex64", "uint16", "uint32", "uint64"])
def test_safetensors_of_another_dtype_are_refused_by_its_name(dtype):
    safetensors.torch.save_file({"other": torch.ones(3).to(getattr(torch, dtype)), "a": torch.ones(2)}, "a.safetensors")
    saved = our_safetensors.load(Blob.of(Path("a.safetensors")))
    with pytest.raises(HubconvError, match=f"a.safetensors holds {dtype} values"):
        saved.pop("other").load()
    assert_same(saved, {"a": torch.ones(2)})


@pytest.mark.parametrize("edit", [(b"[8,16]", b"[0, 8]"), (b"[8,16]", b"[-8,0]"), (b"\x80?", b"\x80?\0")])
def test_safetensors_that_the_library_refuses_are_refused(edit):
    content = safetensors.torch.save({"a": torch.ones(2), "b": torch.ones(2)}).replace(*edit)
    with pytest.raises(safetensors.SafetensorError):
        safetensors.torch.load(content)
    Path("a.safetensors").write_bytes(content)
    with pytest.raises(HubconvError, match="overlap, or do not fill"):
        our_safetensors.load(Blob.of(Path("a.safetensors")))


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
