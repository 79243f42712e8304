"""The forward pass of a language model."""

from collections.abc import Callable, Iterator

import numpy as np

from hubconv.containers.tensor import Array, concatenate
from hubconv.formats import maths
from hubconv.formats.megatron.run.blocks import CLASSIC, MCORE, Block, affine, looked_up, reduced
from hubconv.formats.megatron.run.gpt_text import Text
from hubconv.formats.megatron.run.rotary import Rotary
from hubconv.formats.megatron.run.saved import Saved, State, layers
from hubconv.formats.runner import Batch, Encoding, Output, Profile
from hubconv.source import Source

_WORDS, _POSITIONS = "embedding.word_embeddings.weight", "embedding.position_embeddings.weight"
# Without Transformer Engine, the norms are modules of their own.
_LOCAL = MCORE._replace(first_norm="input_layernorm.", second_norm="pre_mlp_layernorm.")


class Gpt:
    def __init__(self, source: Source, saved: Saved) -> None:
        self._saved, get = saved, saved.get
        self._stages, self._text = saved.stages(), Text(source, saved)
        self._block, self._activation = _block(next(layers(self._stages))[0]), _activation(saved)
        self._heads = get("num_attention_heads")
        is_grouped = get("group_query_attention", not saved.has_args)
        self._groups = get("num_query_groups", self._heads) if is_grouped else self._heads
        self._channels = get("kv_channels", get("hidden_size") // self._heads)
        self._epsilon = float(get("layernorm_epsilon", get("norm_epsilon", 1e-5)))
        is_centred = get("layernorm_zero_centered_gamma") or get("apply_layernorm_1p")
        self._gain_offset = 1 if is_centred or get("normalization") == "layernorm1p" else 0
        self._is_rms = str(get("normalization")).lower() == "rmsnorm"
        earlier, _later = get("window_size") or (-1, 0)
        self._window = None if earlier == -1 else earlier + 1
        is_rotary = get("position_embedding_type") in ("rope", "yarn")
        self._rotary = Rotary(get, self._channels, saved.is_nemo_1) if is_rotary else None

    def profile(self) -> Profile:
        return Profile(
            ids=self._text.ids,
            special=self._text.special,
            whole=self._text.whole,
            chat_templates=self._text.chat_templates,
            rows=sum(rank[_WORDS].shape[0] for rank in self._stages[0]),
            positions=self._positions(),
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
        before_window = np.tri(length, k=-(self._window or length), dtype=bool)
        visible = batch.mask[:, None] & ~before_window
        visible |= np.eye(length, dtype=bool)  # padding whose window holds only padding must still see something
        for index, ranks in enumerate(layers(self._stages)):
            attended = self._attention(self._norm(x, ranks[0], block.first_norm), visible, ranks)
            x = x + reduced(np.split(attended, len(ranks), axis=-1), ranks, block.projection)
            h = self._norm(x, ranks[0], block.second_norm)
            x = x + reduced([self._activation(affine(h, rank, block.fc1)) for rank in ranks], ranks, block.fc2)
            yield Output(f"layer {index}", x)
        last = self._stages[-1]
        x = self._norm(x, last[0], "encoder.final_layernorm." if block is CLASSIC else "decoder.final_layernorm.")
        yield Output("last_hidden_state", x)
        own = next((name for name in ("output_layer.weight", "word_embeddings.weight") if name in last[0]), None)
        matrices = [rank[own] for rank in last] if own else [rank[_WORDS] for rank in self._stages[0]]
        yield Output("logits", maths.linear(x, concatenate(matrices)))

    def _positions(self) -> int:
        saved = self._saved
        if not self._rotary:
            return self._stages[0][0][_POSITIONS].shape[0]
        trained = 0 if saved.has_args else saved.get("encoder_seq_length" if saved.is_nemo_1 else "seq_length", 0)
        return int(max(trained, saved.get("max_position_embeddings", 0)))

    def _attention(self, x: Array, visible: Array, ranks: list[State]) -> Array:
        """The ranks pool their projections, since there can be more of them than there are groups."""
        mixed = np.concatenate([affine(x, rank, self._block.qkv) for rank in ranks], axis=-1)
        is_legacy = self._block is CLASSIC and self._saved.get("megatron_legacy")
        runs = len(ranks) if is_legacy else self._groups  # each has its queries, then its keys, then its values
        key_width = self._groups // runs * self._channels
        parts = np.split(mixed.reshape(*x.shape[:2], runs, -1), [-2 * key_width, -key_width], axis=-1)
        query, key, value = (part.reshape(*x.shape[:2], -1, self._channels) for part in parts)
        if self._saved.get("qk_layernorm"):
            query = self._norm(query, ranks[0], "self_attention.q_layernorm.")
            key = self._norm(key, ranks[0], "self_attention.k_layernorm.")
        if self._rotary:
            query, key = self._rotary.rotated(query), self._rotary.rotated(key)
        key, value = (np.repeat(part, self._heads // self._groups, axis=2) for part in (key, value))
        return maths.attention(query, key, value, visible, causal=True)

    def _norm(self, x: Array, state: State, module: str) -> Array:
        gain = state[f"{module}weight"].floats() + self._gain_offset
        if not self._is_rms:
            return maths.layer_norm(x, gain, state[f"{module}bias"].floats(), self._epsilon)
        result: Array = x / np.sqrt(np.square(x).mean(-1, keepdims=True) + self._epsilon) * gain
        return result


def _block(layer: State) -> Block:
    if f"{CLASSIC.fc1}weight" in layer:
        return CLASSIC
    return _LOCAL if f"{_LOCAL.first_norm}weight" in layer else MCORE


def _activation(saved: Saved) -> Callable[[Array], Array]:
    get = saved.get
    if saved.has_args:
        is_gated, is_tanh = get("swiglu"), get("bias_gelu_fusion", True)
    elif saved.is_nemo_1:
        is_gated = "glu" in get("activation", "")
        is_tanh = get("bias_activation_fusion", True) or get("openai_gelu")
    else:
        is_gated = get("gated_linear_unit")
        is_tanh = get("bias_activation_fusion") or "openai_gelu" in str(get("activation_func"))
    return _swiglu if is_gated else maths.gelu_tanh if is_tanh else maths.gelu


def _swiglu(x: Array) -> Array:
    gate, up = np.split(x, 2, axis=-1)
    with np.errstate(over="ignore"):
        result: Array = gate / (1 + np.exp(-gate)) * up
    return result
