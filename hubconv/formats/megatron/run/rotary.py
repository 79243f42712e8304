"""Rotary positions, in float32 and in megatron-core's order of operations, since an angle's rounding is large."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hubconv.containers.tensor import Array

Get = Callable[..., Any]
_LLAMA_3 = {"scale_factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "old_context_len": 8192}


class Rotary:
    def __init__(self, get: Get, channels: int, is_nemo_1: bool) -> None:
        base = float(get("rotary_base", 10000))
        exponents = np.arange(0, channels, 2, dtype=np.float32) / channels
        periods = (base ** exponents.astype(np.float64)).astype(np.float32)
        self._is_interleaved = get("rotary_interleaved", False)
        self._squeeze, self._gain = 1.0, 1.0  # factors of the positions, and of the sines and cosines
        if get("position_embedding_type") == "yarn":
            self._yarn(get, periods, base)
            return
        self._rates = 1 / periods
        self._squeeze = 1 / float(get("rotary_seq_len_interpolation_factor") or get("seq_len_interpolation_factor", 1))
        stated = [get(key, default) for key, default in _LLAMA_3.items()]
        if is_nemo_1 and get("scale_positional_embedding"):
            version = [int(part) for part in str(get("nemo_version", "2.2")).split(".")[:2] if part.isdecimal()]
            self._llama_3(*(stated if version >= [2, 2] else _LLAMA_3.values()))
        elif not is_nemo_1 and get("scale_factor"):
            self._llama_3(*stated)
        elif not is_nemo_1 and (get("use_rope_scaling") or get("rope_scaling")):
            self._llama_3(get("rope_scaling_factor", 8), 1, 4, 8192)

    @property
    def frequencies(self) -> list[float]:
        return [float(rate) * self._squeeze for rate in self._rates]

    def rotated(self, x: Array) -> Array:
        """For (texts, positions, heads, channels)."""
        angles = np.outer(np.arange(x.shape[1], dtype=np.float32) * self._squeeze, self._rates)[:, None]
        cos, sin, half = np.cos(angles) * self._gain, np.sin(angles) * self._gain, x.shape[-1] // 2
        first = np.s_[..., ::2] if self._is_interleaved else np.s_[..., :half]
        second = np.s_[..., 1::2] if self._is_interleaved else np.s_[..., half:]
        turned = np.empty_like(x)
        turned[first], turned[second] = x[first] * cos - x[second] * sin, x[second] * cos + x[first] * sin
        return turned

    def _llama_3(self, *settings: float) -> None:
        """Slow channels are slowed by the factor, fast ones are kept, and those between are blended."""
        factor, low, high, context = map(float, settings)
        rates, waves = self._rates, 2 * math.pi * (1 / self._rates)
        kept = (context * (1 / waves) - low) / (high - low)
        blended = (1 - kept) * rates / factor + kept * rates
        self._rates = np.where(waves > context / low, rates / factor, np.where(waves < context / high, rates, blended))

    def _yarn(self, get: Get, periods: Array, base: float) -> None:
        """Likewise, but the blend runs between the channels that turn beta_fast and beta_slow times in the context."""
        factor = float(get("yarn_rotary_scaling_factor") or get("rotary_scaling_factor", 1))
        context, channels = get("yarn_original_max_position_embeddings", 4096), 2 * len(periods)
        low, high = (
            channels * math.log(context / (2 * math.pi * float(turns))) / (2 * math.log(base))
            for turns in (get("yarn_beta_fast", 32), get("yarn_beta_slow", 1))
        )
        if get("yarn_correction_range_round_to_int", get("_target_") is None):  # only args has a default
            low, high = math.floor(low), math.ceil(high)
        low, high = max(low, 0), min(high, channels - 1)
        kept = 1 - np.clip((np.arange(len(periods), dtype=np.float32) - low) / (high - low or 0.001), 0, 1)
        self._rates = 1 / (factor * periods) * (1 - kept) + 1 / periods * kept
        scales = [get(f"yarn_{key}", get(key)) for key in ("mscale", "mscale_all_dim")]
        over, under = (1, 0) if None in scales else map(float, scales)
        growth = 0.1 * math.log(max(factor, 1))
        self._gain = (1 + over * growth) / (1 + under * growth)
