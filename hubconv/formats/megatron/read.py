"""Tells BERTs from language models, and reads either."""

import re
from importlib import import_module

from hubconv.formats.megatron.config import Config, read_config
from hubconv.formats.recipes import ForeignModelError
from hubconv.model.model import Model
from hubconv.source import Source

_NEMO_CLASSES = {
    **dict.fromkeys(("MegatronBertModel", "MegatronBertEmbeddingModel", "MegatronBertTextEmbeddingModel"), "nemo-bert"),
    **dict.fromkeys(("MegatronGPTModel", "MegatronGPTSFTModel", "GPTSFTModel", "MegatronGPTDPOModel"), "nemo-gpt"),
}


def detect(source: Source) -> str:
    return _recipe(read_config(source))


def read(source: Source) -> Model:
    config = read_config(source)
    family = _recipe(config).partition("-")[2]
    model: Model = import_module(f"hubconv.formats.megatron.{family}.read").read(source, config)
    return model


def _recipe(config: Config) -> str:
    if config.writer != "NeMo":
        return "nemo-gpt" if config.writer == "NeMo 2" else "megatron-gpt"
    settings = config.settings
    kind = settings.text("target").rpartition(".")[2]
    if kind in _NEMO_CLASSES:
        return _NEMO_CLASSES[kind]
    if kind and settings.get("language_model") is None:  # the section that a fine-tuned BERT has
        name = re.sub(r"\W", "", kind)
        raise ForeignModelError(f"{config.located.files.name} holds NeMo's {name}, which is neither a BERT nor a GPT.")
    return "nemo-bert" if kind or settings.get("mcore_gpt") is None else "nemo-gpt"
