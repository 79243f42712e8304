"""The config and the state dicts of a .nemo archive, as they are stored."""

import itertools
import re
from typing import Any

from hubconv.containers import distributed, torch_file, yaml_file
from hubconv.containers.blob import Blob
from hubconv.containers.tensor import Tensor
from hubconv.source import Source

State = dict[str, Tensor]


class Archive:
    def __init__(self, source: Source) -> None:
        self.files = source.checkpoint("model_config.yaml", "*.nemo")
        self._configs = [yaml_file.load(self.files["model_config.yaml"])]
        self._overrides = source.options.get("set", {})
        encoder = self.member("language_model.config_file")
        self._configs.append(encoder.json() if encoder else self.get("language_model.config", {}))
        if given := source.given("config"):
            self._configs.insert(0, yaml_file.load(given))

    def get(self, key: str, default: Any = None) -> Any:
        values: list[Any] = self._configs
        for part in key.split("."):
            values = [value[part] for value in values if isinstance(value, dict) and value.get(part) is not None]
        found = self._overrides.get(key, values[0] if values else None)
        return default if found is None else found

    def member(self, key: str) -> Blob | None:
        name = re.split("[:/]", str(self.get(key, "")))[-1]
        return self.files.get(name)

    def stages(self) -> list[list[State]]:
        """For each pipeline stage, the state dict of each tensor-parallel rank."""
        if "model_weights.ckpt" in self.files:
            return [[self._state("model_weights.ckpt")]]
        if "model_weights/metadata.json" in self.files:
            return [[self._distributed_state()]]

        def stage(name: str) -> str:
            return name.partition("pp_rank")[2]

        names = sorted(
            (name for name in self.files if re.match(r"[mt]p_rank_[^/]+/model_weights.ckpt$", name)), key=stage
        )
        return [[self._state(name) for name in ranks] for _, ranks in itertools.groupby(names, stage)]

    def _state(self, member: str) -> State:
        saved = torch_file.load(self.files[member])
        return {_short(name): tensor for name, tensor in saved.items() if isinstance(tensor, Tensor)}

    def _distributed_state(self) -> State:
        state = {}
        for name, tiles in distributed.load(self.files.under("model_weights")).tensors.items():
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
