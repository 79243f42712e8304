"""Megatron's weights, in any of their layouts, as whole tensors with the layers numbered through."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from hubconv.containers import distributed, torch_file
from hubconv.containers.archive import Tree
from hubconv.containers.blob import Blob
from hubconv.containers.tensor import Tensor
from hubconv.errors import HubconvError, parsing
from hubconv.formats.megatron.config import Config
from hubconv.formats.megatron.names import SPLIT_COLUMNS, SPLIT_ROWS, WORDS
from hubconv.model.ledger import Ledger
from hubconv.model.pieces import check_distinct, joined, state_dict

Pieces = list[tuple[str, dict[str, Tensor]]]  # of each tensor-parallel rank: its file's name, and its tensors
_FP8 = "_extra_state"
_RANK_FILE = re.compile(r"[mt]p_rank_(\d\d)(?:_(?:pp_rank_)?(\d\d\d))?/(model_weights\.ckpt|model_optim_rng\.pt)")
_LAYER = re.compile(r"(?<=\.layers\.)\d+(?=\.)")


class Checkpoint:
    def __init__(self, config: Config) -> None:
        self._located, self._settings, self.ledger = config.located, config.settings, Ledger()
        self.ranks = 1  # how many tensor-parallel pieces were joined end to end
        if "model_weights.ckpt" in (files := config.located.files):
            self.layout = "one torch file"
            self._join([[files["model_weights.ckpt"]]])
        elif folder := config.located.sharded:
            self.layout = f"{folder['metadata.json'].json().get('sharded_backend')} checkpoint"
            self._unstack(folder)
        else:
            stages = self._rank_files()
            self.ranks = len(stages[0])
            self.layout = f"torch files of {self.ranks} tensor-parallel × {len(stages)} pipeline-parallel ranks"
            self._join(stages)

    def body(self, kind: str) -> str:
        """What the names of the model's tensors start with."""
        if not (words := next((name for name in self.ledger if name.endswith(WORDS)), None)):
            first = next(iter(self.ledger), "nothing")
            raise HubconvError(f"The weights are not those of a {kind} that hubconv knows: they start with {first}.")
        if len(shape := self.ledger[words].shape) != 2:
            raise HubconvError(f"{words} has the shape {shape}, and is no matrix.")
        return words.removesuffix(WORDS)

    def layers(self) -> int:
        found = _count_layers(self.ledger)
        self._check_layers(found)
        return found

    def padded(self, tokens: int) -> int:
        """The rows that Megatron gives a vocabulary."""
        ranks = self._settings.count("tensor_model_parallel_size", self.ranks)
        return tokens + -tokens % (self._settings.count("make_vocab_size_divisible_by", 128) * ranks)

    def drop_padding(self, names: Sequence[str], rows: int, tokens: int) -> None:
        """From those of these tensors that have as many `rows` as the embedding."""
        for name in names:
            if name in self.ledger and self.ledger[name].shape[:1] == (rows,):
                self.ledger.keep_rows(name, tokens, "padding rows, which belong to no token")

    def _check_layers(self, found: int) -> None:
        if (stated := self._settings.count("num_layers")) != found:
            raise HubconvError(f"The config says num_layers: {stated}, and the weights have {found} layers.")

    def _unstack(self, folder: Tree) -> None:
        stored = distributed.load(folder)
        self._pass_over(sorted({re.split("[./]", name)[0] for name in stored.passed_over}))
        for name, tiles in self._weights(stored.tensors).items():
            if ".layers." in name and not _LAYER.search(name) and tiles.shape:
                with self._settings.cited():
                    self._check_layers(tiles.shape[0])
                for layer in range(tiles.shape[0]):
                    self.ledger.add(name.replace(".layers.", f".layers.{layer}."), tiles[layer].tensor())
            else:
                self.ledger.add(name, tiles.tensor())

    def _join(self, stages: list[list[Blob]]) -> None:
        first_layer, chunks = 0, self._chunks(stages)
        check_distinct([pieces[0] for pieces in chunks])
        for pieces in chunks:
            for name, tensor in joined(pieces, SPLIT_ROWS, SPLIT_COLUMNS):
                self.ledger.add(_renumbered(name, first_layer), tensor)
            first_layer += _count_layers(pieces[0][1])

    def _chunks(self, stages: list[list[Blob]]) -> list[Pieces]:
        """The runs of layers, in order. A virtual pipeline goes through all stages once for each of its chunks."""
        saved = [[(blob.name, torch_file.load(blob)) for blob in blobs] for blobs in stages]
        if self._located.writer != "run":
            return [[self._piece(name, state) for name, state in ranks] for ranks in saved]
        first_name, first = saved[0][0]
        self._pass_over([key for key in first if distributed.TRAINING_STATE.match(str(key))])
        with parsing(self._located.files.name, "a set of Megatron's rank files"):
            if not (keys := _chunk_keys(first)):
                raise HubconvError(f"{first_name} holds no model.")
            for name, state in (file for ranks in saved for file in ranks):
                if state.get("iteration") != first.get("iteration"):
                    raise HubconvError(f"{first_name} and {name} are not pieces of one model: their iterations differ.")
                if _chunk_keys(state) != keys:
                    raise HubconvError(f"{first_name} and {name} are not pieces of one model: their pipelines differ.")
            if "language_model" in first[keys[0]]:
                raise HubconvError(f"{first_name} is from before megatron-core, whose layout hubconv does not read.")
            return [[self._piece(name, state[key]) for name, state in ranks] for key in keys for ranks in saved]

    def _piece(self, name: str, saved: Any) -> tuple[str, dict[str, Tensor]]:
        return name, self._weights(state_dict(saved, name, _FP8))

    def _weights[Entry](self, entries: dict[str, Entry]) -> dict[str, Entry]:
        for name in sorted({name for name in entries if _FP8 in name} - {item.name for item in self.ledger.dropped}):
            self.ledger.drop(name, "FP8 bookkeeping, not a weight")
        return {name: entry for name, entry in entries.items() if _FP8 not in name}

    def _pass_over(self, groups: list[str]) -> None:
        for group in groups:
            self.ledger.drop(f"{group}.*", "the state of training, not the model")

    def _rank_files(self) -> list[list[Blob]]:
        """By pipeline stage, then by tensor-parallel rank."""
        files, settings = self._located.files, self._settings
        matches = filter(None, map(_RANK_FILE.fullmatch, files))
        if not (found := {(int(match[2] or 0), int(match[1])): match[0] for match in matches}):
            usual = "model_weights.ckpt and no model_weights" if self._located.writer == "nemo1" else "weights"
            raise HubconvError(f"{files.name} holds no weights: no {usual} folder.")
        stages = settings.count("pipeline_model_parallel_size", max(stage for stage, _ in found) + 1)
        ranks = settings.count("tensor_model_parallel_size", max(rank for _, rank in found) + 1)
        if len(found) > stages * ranks:
            raise HubconvError(
                f"{files.name} has the files of {len(found)} ranks, and its config says {stages * ranks}."
            )

        def file(stage: int, rank: int) -> Blob:
            if self._located.writer == "run":
                usual = f"mp_rank_{rank:02}{f'_{stage:03}' * (stages > 1)}/model_optim_rng.pt"
            else:
                folder = f"tp_rank_{rank:02}_pp_rank_{stage:03}" if stages > 1 else f"mp_rank_{rank:02}"
                usual = f"{folder}/model_weights.ckpt"
            return files[found.get((stage, rank), usual)]

        return [[file(stage, rank) for rank in range(ranks)] for stage in range(stages)]


def _chunk_keys(saved: dict[str, Any]) -> list[str]:
    return ["model"] if "model" in saved else [key for index in range(len(saved)) if (key := f"model{index}") in saved]


def _count_layers(names: Iterable[str]) -> int:
    return len({match[0] for name in names if (match := _LAYER.search(name))})


def _renumbered(name: str, first_layer: int) -> str:
    """Each pipeline stage counts its layers from 0."""
    return _LAYER.sub(lambda match: str(int(match[0]) + first_layer), name)
