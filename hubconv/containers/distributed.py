"""megatron-core's distributed checkpoints, in both of their backends: zarr and torch_dist."""

import itertools
import math
import re
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from hubconv.containers import pickles, torch_file
from hubconv.containers.archive import Tree
from hubconv.containers.blob import Blob
from hubconv.containers.limits import check_shape
from hubconv.containers.tensor import Shape, Tensor
from hubconv.containers.tiles import Tiles
from hubconv.errors import HubconvError, parsing

# What a run needs only to go on training. It can be most of the files, and is never decoded.
TRAINING_STATE = re.compile(r"(chained_\d+\.)?optimizer|rng_state|rerun_state")
_COMMON_STATE = "common_state/shard_0_1"


class Stored(NamedTuple):
    tensors: dict[str, Tiles]
    passed_over: list[str]  # the names of training state


def load(files: Tree) -> Stored:
    backend = files["metadata.json"].json().get("sharded_backend")
    if backend == "zarr":
        names = [name.removesuffix("/.zarray") for name in files if name.endswith("/.zarray")]
        tensors = {name: _zarr_array(files, name) for name in names if not TRAINING_STATE.match(name)}
        return Stored(tensors, [name for name in names if name not in tensors])
    if backend == "torch_dist":
        return _torch_dist(files)
    raise HubconvError(f"{files.name} has the backend {backend!r}; hubconv reads zarr and torch_dist.")


def common_state(files: Tree) -> Blob | None:
    """The `torch.save` of all that is not sharded, which from megatron-core 0.21 is an entry like the others."""
    if "common.pt" in files or ".metadata" not in files:
        return files.get("common.pt")
    with parsing(files[".metadata"].name, "a torch_dist index"):
        index = _Index(files)
        return index.blob(_COMMON_STATE, None) if _COMMON_STATE in index.entries else None


def _zarr_array(files: Tree, name: str) -> Tiles:
    with parsing(f"{files.name}/{name}", "a zarr array"):
        about = files[f"{name}/.zarray"].json()
        dtype = "bfloat16" if about["dtype"] == "bfloat16" else np.dtype(about["dtype"]).name
        if about["compressor"] or about.get("filters") or about["order"] != "C" or about["dtype"].startswith(">"):
            raise HubconvError(f"{files.name}/{name} is compressed or reordered, which megatron-core never does.")
        shape, chunk = check_shape(about["shape"]), check_shape(about["chunks"])
        grid = [range(0, length, size) for length, size in zip(shape, chunk, strict=True)]
        if math.prod(len(starts) or 1 for starts in grid) > len(files):
            raise ValueError("it has more chunks than the checkpoint has files")
        pieces = {}
        for at in itertools.product(*grid):
            position = (str(start // size) for start, size in zip(at, chunk, strict=True))
            blob = files[f"{name}/{about.get('dimension_separator', '.').join(position) or 0}"]
            # A chunk at the edge is stored whole.
            inside = tuple(slice(length - start) for length, start in zip(shape, at, strict=True))
            piece = Tensor.stored(blob, chunk, dtype)[inside]
            pieces[at] = Tensor.viewed(piece.shape, dtype, piece.load)
        return Tiles(shape, dtype, pieces)


def _read_index(blob: Blob) -> tuple[dict[str, Any], dict[tuple[str, Shape | None], Any]]:
    """Each entry by its name, and each chunk's place by its name and offset."""
    metadata = pickles.load(blob.open(), blob.name, {"torch.Size": tuple}).state
    places = {(key.state["fqn"], key.state.get("offset")): at for key, at in metadata["storage_data"].items()}
    return metadata["state_dict_metadata"], places


class _Index:
    """The file .metadata of torch_dist."""

    def __init__(self, files: Tree) -> None:
        self._files = files
        self.entries, self._places = files[".metadata"].once(_read_index)

    def blob(self, name: str, offset: Shape | None) -> Blob:
        place = self._places[name, offset].state
        return self._files[place["relative_path"]].part(place["offset"], place["length"])

    def tiles(self, name: str) -> Tiles:
        entry = self.entries[name].state
        properties = entry["properties"].state  # a dict until torch 2.2
        dtype = (properties["dtype"] if isinstance(properties, dict) else properties[0]).name.removeprefix("torch.")
        chunks = {check_shape(chunk.state["offsets"]): check_shape(chunk.state["sizes"]) for chunk in entry["chunks"]}
        pieces = {at: _saved_chunk(self.blob(name, at), shape, dtype) for at, shape in chunks.items() if all(shape)}
        return Tiles(check_shape(entry["size"]), dtype, pieces)


def _torch_dist(files: Tree) -> Stored:
    with parsing(files[".metadata"].name, "a torch_dist index"):
        index = _Index(files)
        names = [name for name, entry in index.entries.items() if entry.name.endswith(".TensorStorageMetadata")]
        tensors = {name: index.tiles(name) for name in names if not TRAINING_STATE.match(name)}
        return Stored(tensors, [name for name in index.entries if TRAINING_STATE.match(name)])


def _saved_chunk(blob: Blob, shape: Shape, dtype: str) -> Tensor:
    """Each chunk is a whole `torch.save`, which is opened only if its values are needed."""
    if math.prod(shape) > blob.size:
        raise ValueError(f"a chunk in {blob.name} claims more values than it has bytes")

    @cache
    def saved() -> Tensor:
        tensor = torch_file.load(blob)
        if not isinstance(tensor, Tensor) or (tensor.shape, tensor.dtype) != (shape, dtype):
            raise HubconvError(f"{blob.name} does not hold what its index says. Is it from another checkpoint?")
        return tensor

    return Tensor.viewed(shape, dtype, lambda: saved().load())
