"""Megatron's ways to store weights: a torch file for each rank, zarr and torch_dist, and NeMo's archive of them."""

import json
import re
import shutil
import tarfile
import warnings
from functools import partial
from typing import NamedTuple

import torch
import torch.distributed.checkpoint as dcp
import yaml
from isal import igzip
from torch.distributed.checkpoint import metadata, planner

from benchmarks.inputs.weights import draw

_SPLIT_ROWS = re.compile(r"(word_embeddings|lm_head|output_layer|query_key_value|_qkv|h_to_4h|_fc1)\.(weight|bias)$")
_SPLIT_COLUMNS = re.compile(r"(attention\.dense|linear_proj|4h_to_h|_fc2)\.weight$")
_LAYER = re.compile(r"(?<=\.layers)\.(\d+)")


class Chunk(NamedTuple):
    """A rank's share of a weight, in the array that stacks all layers."""

    key: str
    whole: tuple[int, ...]
    offset: tuple[int, ...]
    values: object  # a function, so that only one chunk need be in memory
    shape: tuple[int, ...]


def padded(tokens, ranks):
    return tokens + -tokens % (128 * ranks)


def _share(name, shape, ranks):
    """A rank's shape, and the axis that is cut, if one is."""
    axis = 0 if _SPLIT_ROWS.search(name) else 1 if _SPLIT_COLUMNS.search(name) else None
    return tuple(length // ranks if at == axis else length for at, length in enumerate(shape)), axis


def rank_state(table, dtype, rank, ranks):
    shares = {name: _share(name, shape, ranks) for name, shape in table.items()}
    return {name: draw(name, shape, dtype, 0 if axis is None else rank) for name, (shape, axis) in shares.items()}


def _chunks(table, dtype, ranks):
    layers = len({match[1] for name in table if (match := _LAYER.search(name))})
    for name, whole in table.items():
        share, axis = _share(name, whole, ranks)
        for rank in range(1 if axis is None else ranks):
            offset, shape = tuple(rank * length * (at == axis) for at, length in enumerate(share)), share
            stacked = whole
            if layer := _LAYER.search(name):
                stacked, offset, shape = (layers, *whole), (int(layer[1]), *offset), (1, *share)
            yield Chunk(_LAYER.sub("", name), stacked, offset, partial(draw, name, share, dtype, rank), shape)


def save_distributed(folder, layout, table, dtype, ranks, common):
    folder.mkdir(parents=True)
    {"zarr": _save_zarr, "torch_dist": _save_torch_dist}[layout](folder, list(_chunks(table, dtype, ranks)), dtype)
    torch.save(common, folder / "common.pt")
    about = {"sharded_backend": layout, "sharded_backend_version": 1, "common_backend": "torch"}
    (folder / "metadata.json").write_text(json.dumps(about | {"common_backend_version": 1}))


def _save_zarr(folder, chunks, dtype):
    """Without compression, an array of zarr is only its description and the bytes of each chunk."""
    for chunk in chunks:
        (array := folder / chunk.key).mkdir(exist_ok=True)
        about = {"shape": chunk.whole, "chunks": chunk.shape, "dtype": f"<f{dtype.itemsize}", "order": "C"}
        about |= {"zarr_format": 2, "compressor": None, "filters": None, "fill_value": None}
        (array / ".zarray").write_text(json.dumps(about))
        position = ".".join(str(start // length) for start, length in zip(chunk.offset, chunk.shape, strict=True))
        chunk.values().numpy().tofile(array / position)


def _save_torch_dist(folder, chunks, dtype):
    by_index = {metadata.MetadataIndex(chunk.key, chunk.offset): chunk for chunk in chunks}

    def item(index, chunk):
        place = metadata.ChunkStorageMetadata(torch.Size(chunk.offset), torch.Size(chunk.shape))
        data = planner.TensorWriteData(place, metadata.TensorProperties(dtype), torch.Size(chunk.whole))
        return planner.WriteItem(index, planner.WriteItemType.SHARD, tensor_data=data)

    class Planner(dcp.DefaultSavePlanner):
        def create_local_plan(self):
            return planner.SavePlan([item(*pair) for pair in by_index.items()], planner_data={})

        def resolve_data(self, write_item):
            chunk = by_index[write_item.index]
            return chunk.values().view(chunk.shape)

    with warnings.catch_warnings(action="ignore"):  # that there is only one process
        dcp.save({}, storage_writer=dcp.FileSystemWriter(folder, sync_files=False), planner=Planner(), no_dist=True)


def save_nemo(source, config, members, table, dtype, layout=None, ranks=1, gzip=False):
    """Without a `layout`, each rank has a torch file."""
    (folder := source / "unpacked").mkdir()
    config = config | {"tensor_model_parallel_size": ranks, "pipeline_model_parallel_size": 1, "nemo_version": "2.1.0"}
    for name, content in (members | {"model_config.yaml": yaml.safe_dump(config).encode()}).items():
        (folder / name).write_bytes(content)
    if layout:
        save_distributed(folder / "model_weights", layout, table, dtype, ranks, {})
    for rank in range(0 if layout else ranks):
        (place := folder / f"mp_rank_{rank:02}" if ranks > 1 else folder).mkdir(exist_ok=True)
        torch.save(rank_state(table, dtype, rank, ranks), place / "model_weights.ckpt")
    # The fastest level of compression: random weights shrink no further at any other.
    opener = partial(igzip.open, compresslevel=1) if gzip else open
    with opener(source / "model.nemo", "wb") as file, tarfile.open(fileobj=file, mode="w", copybufsize=2**20) as tar:
        tar.add(folder, ".")
    shutil.rmtree(folder)


def sizes(shape):
    sizes = {"num_layers": shape.layers, "hidden_size": shape.width, "ffn_hidden_size": shape.mlp}
    return sizes | {"num_attention_heads": shape.heads, "make_vocab_size_divisible_by": 128}
