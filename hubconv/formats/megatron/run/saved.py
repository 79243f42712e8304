"""The config and the state dicts of a checkpoint, as they are stored."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from hubconv.containers import distributed, pickles, torch_file, yaml_file
from hubconv.containers.archive import Tree
from hubconv.containers.blob import Blob
from hubconv.containers.tensor import Tensor
from hubconv.formats.megatron.files import locate
from hubconv.source import Source

State = dict[str, Tensor]
_RANK_FILE = re.compile(r"([mt]p_rank_\d+([^/]*)/)?(model_weights\.ckpt|model_optim_rng\.pt)")


class Saved:
    def __init__(self, source: Source) -> None:
        self.located = locate(source)
        self.files, self._overrides = self.located.files, source.options.get("set", {})
        self._rank_files = [match for match in map(_RANK_FILE.fullmatch, self.files) if match]
        self._configs: list[Any] = []
        self.is_nemo_1, self.has_args = self.located.writer == "nemo1", False
        if self.is_nemo_1:
            self._configs.append(yaml_file.load(self.files["model_config.yaml"]))
            encoder = self.member("language_model.config_file")
            self._configs.append(encoder.json() if encoder else self.get("language_model.config", {}))
        elif self.located.writer == "nemo2":
            self._configs += _parts(self.files["context/model.yaml"])
        elif arguments := self._arguments():
            self._configs, self.has_args = [arguments], True
        else:
            self._configs += _parts(self.files["run_config.yaml"])
        if given := source.given("config"):
            self._configs[:0] = _parts(given)

    def get(self, key: str, default: Any = None) -> Any:
        values: list[Any] = self._configs
        for part in key.split("."):
            values = [value[part] for value in values if isinstance(value, dict) and value.get(part) is not None]
        found = self._overrides.get(key, values[0] if values else None)
        return default if found is None else found

    def member(self, key: str) -> Blob | None:
        return self.located.packaged(str(self.get(key, "")))

    def stages(self) -> list[list[State]]:
        """For each pipeline stage, virtual or not, the state dict of each tensor-parallel rank."""
        if "model_weights.ckpt" not in self.files and (folder := self.located.sharded):
            return [[_unstacked(folder)]]
        by_stage = itertools.groupby(sorted(self._rank_files, key=lambda match: match[2] or ""), lambda match: match[2])
        stages = [[torch_file.load(self.files[match[0]]) for match in ranks] for _, ranks in by_stage]
        if self.located.writer != "run":
            return [[_state(saved) for saved in ranks] for ranks in stages]
        chunks = sorted(
            (key for key in stages[0][0] if re.fullmatch(r"model\d*", key)), key=lambda key: (len(key), key)
        )
        return [[_state(saved[chunk]) for saved in ranks] for chunk in chunks for ranks in stages]

    def _arguments(self) -> Any:
        folder = self.located.sharded
        blob = distributed.common_state(folder) if folder else self.files[self._rank_files[0][0]]
        state = torch_file.load(blob) if blob else {}
        return pickles.plain((state[0] if isinstance(state, list) else state).get("args"))


def layers(stages: list[list[State]]) -> Iterator[list[State]]:
    """Each layer's tensors on each rank."""
    for ranks in stages:
        prefixes = {match[0] for name in ranks[0] if (match := re.match(r"(en|de)coder\.layers?\.\d+\.", name))}
        for prefix in sorted(prefixes, key=lambda prefix: int(prefix.split(".")[2])):
            yield [{name.removeprefix(prefix): tensor for name, tensor in rank.items()} for rank in ranks]


def _parts(blob: Blob) -> list[Any]:
    """NeMo 2 and Megatron-Bridge have the model's settings in a section, and some of them in a section of that."""
    whole = yaml_file.load(blob)
    section = whole.get("config") or whole.get("model")
    return [section, section.get("transformer"), whole] if isinstance(section, dict) else [whole]


def _state(saved: dict[str, Any]) -> State:
    return {_short(name): tensor for name, tensor in saved.items() if isinstance(tensor, Tensor)}


def _unstacked(folder: Tree) -> State:
    state = {}
    for name, tiles in distributed.load(folder).tensors.items():
        if re.search(r"\.layers\.\D", name):
            for index in range(tiles.shape[0]):
                state[_short(name).replace("layers", f"layers.{index}")] = tiles[index].tensor()
        else:
            state[_short(name)] = tiles.tensor()
    return state


def _short(name: str) -> str:
    """Without the wrappers in front, and with the two renamings that NeMo applies to old files."""
    name = re.sub(r"^((bert_model|model|module|language_model)\.)*", "", name)
    return re.sub(r"^transformer\.", "encoder.", re.sub(r"(layers\.\d+)\.attention\.", r"\1.self_attention.", name))
