"""Rotary positions and their scalings."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from hubconv.containers.tensor import Tensor
from hubconv.formats.megatron.config import Config
from hubconv.formats.settings import Settings
from hubconv.model.architecture import Rotary

_ROTATED = re.compile(r"\.attention\.(query|key)(_norm)?\.")
_FACTOR, _LOW, _HIGH, _LENGTH = 8.0, 1.0, 4.0, 8192  # the defaults of Llama 3's scaling


def read_rotary(config: Config) -> Rotary | None:
    settings, is_args = config.settings, config.writer == "Megatron-LM"
    settings.allow("position_embedding_type", "learned_absolute", "rope", "yarn")
    if (kind := settings.text("position_embedding_type")) not in ("rope", "yarn"):
        return None
    has_class = config.writer in ("NeMo 2", "Megatron-Bridge")  # which has a default of its own
    base = settings.number("rotary_base", None if has_class else 10000)
    if kind == "yarn":  # which pays no heed to the other scalings
        settings.allow("rotary_interleaved", False)
        return Rotary(base=base, scaling=_yarn(settings, is_args))
    scaling = _llama_3(config)
    key = "rotary_seq_len_interpolation_factor" if is_args else "seq_len_interpolation_factor"
    if (factor := settings.number(key, 1)) != 1:
        if scaling:
            settings.refusals.append(f"{key} is set on top of Llama 3's scaling, and transformers takes only one")
        scaling = {"rope_type": "linear", "factor": factor}
    return Rotary(base=base, scaling=scaling)


def paired_by_halves(weights: Mapping[str, Tensor], head_width: int) -> dict[str, Tensor]:
    """For `rotary_interleaved`, which pairs neighbours: in each head, the even rows go first."""

    def reordered(tensor: Tensor) -> Tensor:
        return tensor.take(np.arange(tensor.shape[0]).reshape(-1, head_width // 2, 2).swapaxes(1, 2).ravel())

    return {slot: reordered(tensor) if _ROTATED.search(slot) else tensor for slot, tensor in weights.items()}


def _llama_3(config: Config) -> dict[str, Any] | None:
    settings, is_args = config.settings, config.writer == "Megatron-LM"
    if config.writer == "NeMo":
        if not settings.switch("scale_positional_embedding", False):
            return None
        ignores_keys = re.match(r"1\.|2\.[01](?!\d)", settings.text("nemo_version"))
        return _llama_3_scaling() if ignores_keys else _stated_llama_3(settings)
    if not is_args and settings.get("scale_factor") is not None:
        return _stated_llama_3(settings)
    if re.search(r"\.Llama3[123]\w*Config", settings.text("_target_")):
        settings.refusals.append("scale_factor is missing, and its class always scales")
    is_scaled = settings.switch("use_rope_scaling" if is_args else "rope_scaling", False)
    return _llama_3_scaling(settings.number("rope_scaling_factor", _FACTOR)) if is_scaled else None


def _stated_llama_3(settings: Settings) -> dict[str, Any]:
    return _llama_3_scaling(
        settings.number("scale_factor", _FACTOR),
        settings.number("low_freq_factor", _LOW),
        settings.number("high_freq_factor", _HIGH),
        settings.count("old_context_len", _LENGTH),
    )


def _llama_3_scaling(
    factor: float = _FACTOR, low: float = _LOW, high: float = _HIGH, length: int = _LENGTH
) -> dict[str, Any]:
    return {
        "rope_type": "llama3",
        "factor": factor,
        "low_freq_factor": low,
        "high_freq_factor": high,
        "original_max_position_embeddings": length,
    }


def _yarn(settings: Settings, is_args: bool) -> dict[str, Any]:
    prefix = "" if is_args else "yarn_"
    factor = settings.number(f"{prefix}rotary_scaling_factor", 1)
    scaling = {
        "rope_type": "yarn",
        "factor": factor,
        "original_max_position_embeddings": settings.count("yarn_original_max_position_embeddings", 4096),
        "beta_fast": settings.number("yarn_beta_fast", 32),
        "beta_slow": settings.number("yarn_beta_slow", 1),
        "truncate": settings.switch("yarn_correction_range_round_to_int", is_args),  # Bridge passes a null on
    }
    keys = (f"{prefix}mscale", f"{prefix}mscale_all_dim")
    if factor > 1 and all(settings.get(key) is not None for key in keys):
        # transformers has these two keys as well, but takes a 0 in one for the absence of both.
        over, under = (1 + 0.1 * math.log(factor) * (settings.get(key) and settings.number(key)) for key in keys)
        scaling["attention_factor"] = over / under
    return scaling
