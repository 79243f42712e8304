"""The forward pass of a language model."""

from collections.abc import Iterator

import numpy as np

from hubconv.containers.tensor import Array, concatenate
from hubconv.formats import maths
from hubconv.formats.megatron.run.blocks import CLASSIC, MCORE, affine, looked_up, reduced
from hubconv.formats.megatron.run.gpt_text import Text
from hubconv.formats.megatron.run.rotary import Rotary
from hubconv.formats.megatron.run.saved import Saved, State, layers
from hubconv.formats.runner import Batch, Encoding, Output, Profile
from hubconv.source import Source

_WORDS, _POSITIONS = "embedding.word_embeddings.weight", "embedding.position_embeddings.weight"
_LOCAL = MCORE._replace(first_norm="input_layernorm.", second_norm="pre_mlp_layernorm.")


class Gpt:
    def __init__(self, source: Source, saved: Saved) -> None:
        self._saved, self._stages, self._text, get = saved, saved.stages(), Text(source, saved), saved.get
        first = next(layers(self._stages))[0]
        self._block = (
            CLASSIC if f"{CLASSIC.fc1}weight" in first else _LOCAL if "input_layernorm.weight" in first else MCORE
        )
        self._heads = get("num_attention_heads")
        self._groups = (
            get("num_query_groups", self._heads) if get("group_query_attention", not saved.has_args) else self._heads
        )
        self._channels = get("kv_channels", get("hidden_size") // self._heads)
        self._epsilon = float(get("layernorm_epsilon", get("norm_epsilon", 1e-5)))
        is_1p = (
            get("layernorm_zero_centered_gamma") or get("apply_layernorm_1p") or get("normalization") == "layernorm1p"
        )
        self._gain_offset, self._is_rms = int(is_1p), str(get("normalization")).lower() == "rmsnorm"
        self._window = (get("window_size") or [-1])[0] + 1 or None
        self._is_nemo_1 = saved.located.writer == "nemo1"
        is_rotary = get("position_embedding_type") in ("rope", "yarn")
        self._rotary = Rotary(get, self._channels, self._is_nemo_1) if is_rotary else None

    def profile(self) -> Profile:
        ranks, get = self._stages[0], self._saved.get
        trained = 0 if self._saved.has_args else get("encoder_seq_length" if self._is_nemo_1 else "seq_length", 0)
        return Profile(
            ids=self._text.ids,
            special=self._text.special,
            whole=self._text.whole,
            chat_templates=self._text.chat_templates,
            rows=sum(rank[_WORDS].shape[0] for rank in ranks),
            positions=max(trained, get("max_position_embeddings", 0))
            if self._rotary
            else ranks[0][_POSITIONS].shape[0],
            pairs=False,
            causal=True,
            frequencies=self._rotary.frequencies if self._rotary else [],
            window=self._window,
        )

    def encode(self, texts: list[tuple[str, str | None]]) -> list[Encoding]:
        return [Encoding(ids := self._text.encode(text), [0] * len(ids)) for text, _ in texts]

    def embed(self, batch: Batch) -> Array:
        x = looked_up(batch.ids, self._stages[0], _WORDS)
        return x if self._rotary else x + self._stages[0][0][_POSITIONS][: x.shape[1]].floats()

    def run(self, batch: Batch) -> Iterator[Output]:
        x, block, length = self.embed(batch), self._block, batch.ids.shape[1]
        visible = batch.mask[:, None] & ~np.tri(length, k=-(self._window or length), dtype=bool)
        visible |= np.eye(length, dtype=bool)  # padding whose window holds only padding must still see something
        for index, ranks in enumerate(layers(self._stages)):
            attended = self._attention(self._norm(x, ranks[0], block.first_norm), visible, ranks)
            x = x + reduced(np.split(attended, len(ranks), axis=-1), ranks, block.projection)
            h = self._norm(x, ranks[0], block.second_norm)
            x = x + reduced([self._activated(affine(h, rank, block.fc1)) for rank in ranks], ranks, block.fc2)
            yield Output(f"layer {index}", x)
        last = self._stages[-1]
        x = self._norm(x, last[0], f"{'en' if block is CLASSIC else 'de'}coder.final_layernorm.")
        yield Output("last_hidden_state", x)
        own = next((name for name in ("output_layer.weight", "word_embeddings.weight") if name in last[0]), None)
        matrices = [rank[own] for rank in last] if own else [rank[_WORDS] for rank in self._stages[0]]
        yield Output("logits", maths.linear(x, concatenate(matrices)))

    def _attention(self, x: Array, visible: Array, ranks: list[State]) -> Array:
        """The ranks pool their projections, since there can be more of them than there are groups."""
        mixed = np.concatenate([affine(x, rank, self._block.qkv) for rank in ranks], axis=-1)
        is_legacy = self._block is CLASSIC and self._saved.get("megatron_legacy")
        groups = len(ranks) if is_legacy else self._groups
        keys = self._groups // groups * self._channels
        parts = np.split(mixed.reshape(*x.shape[:2], groups, -1), [-2 * keys, -keys], axis=-1)
        query, key, value = (part.reshape(*x.shape[:2], -1, self._channels) for part in parts)
        if self._saved.get("qk_layernorm"):
            query = self._norm(query, ranks[0], "self_attention.q_layernorm.")
            key = self._norm(key, ranks[0], "self_attention.k_layernorm.")
        if self._rotary:
            query, key = self._rotary.rotated(query), self._rotary.rotated(key)
        key, value = (np.repeat(part, self._heads // self._groups, axis=2) for part in (key, value))
        return maths.attention(query, key, value, visible, causal=True)

    def _activated(self, x: Array) -> Array:
        get = self._saved.get
        if self._saved.has_args:
            is_gated, is_tanh = get("swiglu"), get("bias_gelu_fusion", True)
        elif self._is_nemo_1:
            is_gated, is_tanh = (
                "glu" in get("activation", ""),
                get("bias_activation_fusion", True) or get("openai_gelu"),
            )
        else:
            is_openai = "openai_gelu" in str(get("activation_func"))
            is_gated, is_tanh = get("gated_linear_unit"), get("bias_activation_fusion") or is_openai
        if not is_gated:
            return maths.gelu_tanh(x) if is_tanh else maths.gelu(x)
        gate, up = np.split(x, 2, axis=-1)
        with np.errstate(over="ignore"):
            result: Array = gate / (1 + np.exp(-gate)) * up
        return result

    def _norm(self, x: Array, state: State, module: str) -> Array:
        gain = state[f"{module}weight"].floats() + self._gain_offset
        if not self._is_rms:
            return maths.layer_norm(x, gain, state[f"{module}bias"].floats(), self._epsilon)
        result: Array = x / np.sqrt(np.square(x).mean(-1, keepdims=True) + self._epsilon) * gain
        return result
