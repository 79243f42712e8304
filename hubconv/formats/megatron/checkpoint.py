"""Megatron's weights, in any of their layouts, as whole tensors with the layers numbered through."""

import re
from typing import TypeVar

from hubconv.containers import distributed, torch_file
from hubconv.containers.archive import Tree
from hubconv.containers.blob import Blob
from hubconv.errors import HubconvError
from hubconv.formats.megatron.names import SPLIT_COLUMNS, SPLIT_ROWS
from hubconv.formats.settings import Settings
from hubconv.model.ledger import Ledger
from hubconv.model.pieces import joined, state_dict

Entry = TypeVar("Entry")
_FP8 = "_extra_state"
_RANK_FILE = re.compile(r"(?:mp|tp)_rank_(\d\d)(?:_pp_rank_(\d\d\d))?/model_weights\.ckpt")
_LAYER = re.compile(r"(?<=\.layers\.)\d+(?=\.)")


class Checkpoint:
    def __init__(self, files: Tree, settings: Settings) -> None:
        self.ledger = Ledger()
        self.ranks = 1  # how many tensor-parallel pieces were joined end to end
        if "model_weights.ckpt" in files:
            self.layout = "one torch file"
            self._join([[files["model_weights.ckpt"]]])
        elif folder := files.under("model_weights"):
            self.layout = f"{folder['metadata.json'].json().get('sharded_backend')} checkpoint"
            self._unstack(folder)
        else:
            stages = _rank_files(files, settings)
            self.ranks = len(stages[0])
            self.layout = f"torch files of {self.ranks} tensor-parallel × {len(stages)} pipeline-parallel ranks"
            self._join(stages)

    def _unstack(self, folder: Tree) -> None:
        for name, tiles in self._weights(distributed.load(folder).tensors).items():
            if ".layers." in name and not _LAYER.search(name) and tiles.shape:
                for layer in range(tiles.shape[0]):
                    self.ledger.add(name.replace(".layers.", f".layers.{layer}."), tiles[layer].tensor())
            else:
                self.ledger.add(name, tiles.tensor())

    def _join(self, stages: list[list[Blob]]) -> None:
        first_layer = 0
        for blobs in stages:
            pieces = [(blob.name, self._weights(state_dict(torch_file.load(blob), blob.name, _FP8))) for blob in blobs]
            for name, tensor in joined(pieces, SPLIT_ROWS, SPLIT_COLUMNS):
                self.ledger.add(_renumbered(name, first_layer), tensor)
            first_layer += len({match[0] for name in pieces[0][1] if (match := _LAYER.search(name))})

    def _weights(self, entries: dict[str, Entry]) -> dict[str, Entry]:
        for name in sorted({name for name in entries if _FP8 in name} - {item.name for item in self.ledger.dropped}):
            self.ledger.drop(name, "FP8 bookkeeping, not a weight")
        return {name: entry for name, entry in entries.items() if _FP8 not in name}


def _rank_files(files: Tree, settings: Settings) -> list[list[Blob]]:
    """By pipeline stage, then by tensor-parallel rank."""
    found = {(int(match[2] or 0), int(match[1])): match[0] for name in files if (match := _RANK_FILE.fullmatch(name))}
    if not found:
        raise HubconvError(f"{files.name} holds no weights: no model_weights.ckpt and no model_weights folder.")
    stages = settings.count("pipeline_model_parallel_size", max(stage for stage, _ in found) + 1)
    ranks = settings.count("tensor_model_parallel_size", max(rank for _, rank in found) + 1)
    if len(found) > stages * ranks:
        raise HubconvError(f"{files.name} has the files of {len(found)} ranks, and its config says {stages * ranks}.")

    def file(stage: int, rank: int) -> Blob:
        folder = f"tp_rank_{rank:02}_pp_rank_{stage:03}" if stages > 1 else f"mp_rank_{rank:02}"
        return files[found.get((stage, rank), f"{folder}/model_weights.ckpt")]

    return [[file(stage, rank) for rank in range(ranks)] for stage in range(stages)]


def _renumbered(name: str, first_layer: int) -> str:
    """Each pipeline stage counts its layers from 0."""
    return _LAYER.sub(lambda match: str(int(match[0]) + first_layer), name)
