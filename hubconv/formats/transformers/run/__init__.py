"""Runs a folder in transformers itself, loaded as users load it. This package is imported only in a worker process."""

import json
from pathlib import Path
from typing import Any

from transformers import AutoConfig, BertModel  # noqa: F401 - the slow imports, done while the conversion runs

from hubconv.formats.runner import Runner
from hubconv.formats.transformers.run.causal import Causal
from hubconv.formats.transformers.run.encoder import Encoder
from hubconv.formats.transformers.run.seq2seq import Seq2Seq


def open_release(folder: Path, source_config: dict[str, Any] | None = None) -> Runner:
    """With `source_config`, the folder is the copy of a source that `run_source` made."""
    if source_config:
        (folder / "config.json").write_text(json.dumps(_of_its_class(source_config)))
    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    is_causal = not source_config and config.architectures[0].endswith(("ForCausalLM", "LMHeadModel"))
    runner = Seq2Seq if config.is_encoder_decoder else Causal if is_causal else Encoder
    return runner(folder, config, is_source=bool(source_config))


def _of_its_class(config: dict[str, Any]) -> dict[str, Any]:
    """The settings that the model's class declares. Others can name code to run, kernels to fetch or files to load."""
    declared = AutoConfig.for_model(config["model_type"]).to_dict()
    kept = {key: value for key, value in config.items() if key in declared and not key.startswith("_")}
    names = [str(name) for name in config.get("architectures") or ["Model"]]
    return kept | {"architectures": names, "return_dict": True}
