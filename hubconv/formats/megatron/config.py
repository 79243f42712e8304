"""A checkpoint's settings, wherever its writer keeps them."""

import re
from typing import Any, Literal, NamedTuple

from hubconv.containers import distributed, pickles, torch_file, yaml_file
from hubconv.containers.blob import Blob
from hubconv.errors import HubconvError, parsing
from hubconv.formats.megatron.files import NEMO_1, NEMO_2, Located, locate
from hubconv.formats.settings import Settings
from hubconv.pull.address import file_name
from hubconv.source import Source

Writer = Literal["NeMo", "NeMo 2", "Megatron-LM", "Megatron-Bridge"]
_SPECIAL_TOKENS = (
    ("tokenizer.special_tokens", "tokenizer.additional_special_tokens"),
    ("special_tokens", "tokenizer_special_tokens"),  # in args
)


class Config(NamedTuple):
    located: Located
    writer: Writer  # each has its own spelling of the settings
    settings: Settings
    iteration: int | None = None

    def packaged(self, *keys: str) -> Blob | None:
        """The file that one of these settings names."""
        return next(filter(None, (self.located.packaged(self.settings.text(key)) for key in keys)), None)

    def special_tokens(self) -> tuple[dict[str, str], list[str]]:
        """Those that the config adds to its tokenizer: by role where it gives one, and all of them in order."""
        roles: dict[str, str] = {}
        tokens: list[str] = []
        for key in _SPECIAL_TOKENS[self.writer == "Megatron-LM"]:
            entry = self.settings.get(key) or []
            values = list(entry.values()) if isinstance(entry, dict) else entry
            if not isinstance(values, list) or not all(isinstance(token, str) for token in values):
                raise HubconvError(f"The setting {key} must list tokens, or map roles to tokens.")
            if isinstance(entry, dict):
                roles |= {str(role).removesuffix("_token"): token for role, token in entry.items()}
            tokens += values
        return roles, tokens


def read_config(source: Source) -> Config:
    located, settings = locate(source), Settings(source.options.get("set", {}))
    config = {"nemo1": _of_nemo_1, "nemo2": _of_nemo_2, "run": _of_a_run}[located.writer](located, settings)
    if given := source.given("config"):
        settings.configs[:0] = _sections(yaml_file.load(given))
        settings.files.append(given.name)
    return config


def given_tokenizer(source: Source) -> list[str]:
    """The names of the files that the user gave for it."""
    locations = (source.options.get("tokenizer"), source.options.get("spm"), source.options.get("vocab"))
    return [file_name(location) for location in locations if location]


def _of_nemo_1(located: Located, settings: Settings) -> Config:
    config = Config(located, "NeMo", settings)
    settings.configs.append(yaml_file.load(located.files[NEMO_1]))
    settings.files.append(NEMO_1)
    # A fine-tuned model keeps its encoder's settings apart: in a file, or else in a section.
    if member := config.packaged("language_model.config_file"):
        settings.configs.append(member.json())
        settings.files.append(member.name)
    elif isinstance(section := settings.get("language_model.config"), dict):
        settings.configs.append(section)
    return config


def _of_nemo_2(located: Located, settings: Settings) -> Config:
    if "weights/adapter_metadata.json" in located.files:
        raise HubconvError(f"{located.files.name} holds an adapter (adapter_metadata.json). Merge it into its model.")
    document = yaml_file.load(located.files[NEMO_2])  # io.json omits the defaults of the model's class
    settings.configs += [*_sections(document), {"model_class": document.get("_target_")}]
    settings.files.append(NEMO_2)
    _, state = _common_state(located)
    return Config(located, "NeMo 2", settings, _number(state.get("global_step")))


def _of_a_run(located: Located, settings: Settings) -> Config:
    name, state = _common_state(located)
    files, iteration = located.files, _number(state.get("iteration"))
    if isinstance(arguments := pickles.plain(state.get("args")), dict):
        settings.configs.append(arguments)
        settings.files.append(name)
        return Config(located, "Megatron-LM", settings, iteration)
    if "run_config.yaml" not in files:
        raise HubconvError(
            f"{files.name} records no settings: no args in a common.pt, no run_config.yaml, no {NEMO_2}."
        )
    settings.configs += _sections(yaml_file.load(files["run_config.yaml"]))
    settings.files.append("run_config.yaml")
    in_name = re.search(r"iter_(\d+)$", files.name)
    return Config(located, "Megatron-Bridge", settings, int(in_name[1]) if in_name else iteration)


def _common_state(located: Located) -> tuple[str, dict[str, Any]]:
    """The file's name, and all that is saved beside the weights. Rank files each have a copy."""
    if sharded := located.sharded:
        blob = distributed.common_state(sharded)
    else:
        blob = next((located.files[name] for name in located.files if name.endswith("model_optim_rng.pt")), None)
    if not blob:
        return "", {}
    saved = torch_file.load(blob)
    with parsing(blob.name, "Megatron's saved state"):
        return blob.name, {**(saved[0] if isinstance(saved, list) else saved)}


def _sections(document: dict[str, Any]) -> list[dict[str, Any]]:
    """The parts of a YAML file that may hold the model's own settings, and then the whole."""
    model = next((part for key in ("config", "model") if isinstance(part := document.get(key), dict)), {})
    return [model, *([inner] if isinstance(inner := model.get("transformer"), dict) else []), document]


def _number(value: object) -> int | None:
    return value if type(value) is int else None
