"""The forward pass."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import count, takewhile

import numpy as np

from hubconv.containers.tensor import Array
from hubconv.formats import maths
from hubconv.formats.fairseq.run.saved import Saved, State
from hubconv.formats.fairseq.run.text import Text
from hubconv.formats.runner import Batch, Encoding, Output, Profile
from hubconv.formats.states import final, layer_outputs
from hubconv.source import Source

_PAD = 1
_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": maths.relu,
    "gelu": maths.gelu,
    "gelu_accurate": maths.gelu_tanh,
    "gelu_fast": maths.gelu_tanh,
    "tanh": np.tanh,
    "linear": lambda x: x,
    "relu_squared": lambda x: np.square(maths.relu(x)),
}


class Transformer:
    def __init__(self, source: Source) -> None:
        self._saved = saved = Saved(source)
        self._states, self._first = saved.states, saved.states[0]
        self._root = "encoder." if "encoder.sentence_encoder.embed_tokens.weight" in self._first else "decoder."
        self._sides = [f"{self._root}sentence_encoder."] if saved.is_roberta else ["encoder.", "decoder."]
        self._activation = _ACTIVATIONS[saved.get("activation_fn", "relu" if "transformer" in saved.arch else "gelu")]

    @cached_property
    def _text(self) -> Text:
        return Text(self._saved, [self._rows(side) for side in self._sides])

    def profile(self) -> Profile:
        def side(index: int, decoder: Profile | None = None) -> Profile:
            ids, table = self._text.ids[index], self._first.get(f"{self._sides[index]}embed_positions.weight")
            limit = min(self._saved.get(("max_source_positions", "max_target_positions")[index], 1024), 4096)
            roles = {"bos": "<s>", "pad": "<pad>", "eos": "</s>", "unk": "<unk>", "mask": "<mask>"}
            return Profile(
                ids=ids,
                special={role: token for role, token in roles.items() if token in ids},
                rows=self._rows(self._sides[index]),
                positions=table.shape[0] - _PAD - 1 if table else limit,
                pairs=self._text.takes_pairs,
                decoder=decoder,
                start=[ids[token] for token in self._text.start] if index else [],
            )

        return side(0, None if self._saved.is_roberta else side(1))

    def encode(self, texts: list[tuple[str, str | None]]) -> list[Encoding]:
        return [Encoding(ids := self._text.encode(*text), [0] * len(ids)) for text in texts]

    def embed(self, batch: Batch) -> Array:
        side, ids = (self._sides[0], batch.ids) if batch.decoder_ids is None else ("decoder.", batch.decoder_ids)
        return self._embed(side, ids)

    def run(self, batch: Batch) -> Iterator[Output]:
        is_roberta, head = self._saved.is_roberta, self._saved.classifier()
        encoded = yield from layer_outputs("" if is_roberta else "encoder ", self._stack(self._sides[0], batch.ids))
        yield Output("last_hidden_state" if is_roberta else "encoder_last_hidden_state", encoded)
        pooled = encoded[:, 0]
        if batch.decoder_ids is not None:
            states = self._stack("decoder.", batch.decoder_ids, encoded, batch.mask)
            decoded = yield from layer_outputs("decoder ", states)
            matrices = ("decoder.output_projection.weight", "decoder.embed_out", "decoder.embed_tokens.weight")
            matrix = next(name for name in matrices if name in self._first)
            yield Output("logits", np.concatenate([maths.linear(decoded, state[matrix]) for state in self._states], -1))
            pooled = self._last_token(batch, encoded) if head else pooled
        elif f"{self._root}lm_head.bias" in self._first:
            x = self._activation(_affine(encoded, self._first, f"{self._root}lm_head.dense."))
            x = self._norm(x, f"{self._root}lm_head.layer_norm.")
            yield Output("mlm_logits", _affine(x, self._first, f"{self._root}lm_head."))
        if head:
            pooled = np.tanh(_affine(pooled, self._first, f"{head}dense."))
            yield Output("class_logits", _affine(pooled, self._first, f"{head}out_proj."))

    def _last_token(self, batch: Batch, encoded: Array) -> Array:
        """To classify, BART decodes the text itself, with its end moved to the front."""
        rows, ends = np.arange(len(batch.ids)), batch.mask.sum(1) - 1
        shifted = np.roll(batch.ids, 1, axis=1)
        shifted[:, 0] = batch.ids[rows, ends]
        last: Array = final(self._stack("decoder.", shifted, encoded, batch.mask))[rows, ends]
        return last

    def _embed(self, side: str, ids: Array) -> Array:
        width = self._first[f"{side}embed_tokens.weight"].shape[1]
        x = np.zeros((*ids.shape, width), np.float32)
        for index, state in enumerate(self._states):
            table = state[f"{side}embed_tokens.weight"]
            mine = ids // table.shape[0] == index
            x[mine] = maths.lookup(table, ids[mine] % table.shape[0])
        if not self._saved.get("no_scale_embedding", self._saved.is_roberta or self._saved.arch.startswith("bart")):
            x *= math.sqrt(width)
        positions = np.cumsum(ids != _PAD, axis=1) * (ids != _PAD) + _PAD
        if learned := self._first.get(f"{side}embed_positions.weight"):
            x += maths.lookup(learned, positions)
        else:
            half = width // 2
            decay = np.float32(math.log(10000) / (half - 1)) * np.arange(half, dtype=np.float32)
            angles = positions[..., None].astype(np.float32) * np.exp(-decay.astype(float)).astype(np.float32)
            x[..., : 2 * half] += np.concatenate([np.sin(angles), np.cos(angles)], -1)
        return self._norm(self._norm(x, f"{side}emb_layer_norm."), f"{side}layernorm_embedding.")

    def _stack(self, side: str, ids: Array, encoded: Array | None = None, mask: Array | None = None) -> Iterator[Array]:
        """The output of each layer, and then of the whole stack."""
        x, layers = self._embed(side, ids), (f"{side}layers.{number}." for number in count())
        for layer in takewhile(lambda layer: f"{layer}fc1.weight" in self._first, layers):
            blocks: list[tuple[str, str, Callable[[Array, State], Array]]] = [
                ("self_attn_", "self_attn.out_proj.", self._attention(f"{layer}self_attn.", None, ids != _PAD)),
                ("final_", "fc2.", self._expansion(f"{layer}fc1.")),
            ]
            if encoded is not None and mask is not None:
                cross = self._attention(f"{layer}encoder_attn.", encoded, mask)
                blocks.insert(1, ("encoder_attn_", "encoder_attn.out_proj.", cross))
            for index, (name, output, inner) in enumerate(blocks):
                norm = f"{layer}layer_norms.{index}."
                norm = norm if f"{norm}weight" in self._first else f"{layer}{name}layer_norm."
                h = self._norm(x, norm) if self._is_pre_norm(side) else x
                shares = (maths.linear(inner(h, state), state[f"{layer}{output}weight"]) for state in self._states)
                x = x + sum(shares) + self._first[f"{layer}{output}bias"].floats()
                x = x if self._is_pre_norm(side) else self._norm(x, norm)
            yield x
        yield self._norm(x, f"{side}layer_norm.")

    def _attention(self, module: str, encoded: Array | None, mask: Array) -> Callable[[Array, State], Array]:
        side = "encoder" if self._saved.is_roberta else module.partition(".")[0]
        heads = self._saved.get(f"{side}_attention_heads") // len(self._states)

        def project(x: Array, state: State, index: int) -> Array:
            if fused := state.get(f"{module}in_proj_weight"):
                rows = slice(index * x.shape[-1], (index + 1) * x.shape[-1])
                y = maths.linear(x, fused[rows], state[f"{module}in_proj_bias"][rows])
            else:
                y = _affine(x, state, f"{module}{'qkv'[index]}_proj.")
            return y.reshape(*x.shape[:2], heads, -1)

        def attend(x: Array, state: State) -> Array:
            context = x if encoded is None else encoded
            query, key, value = project(x, state, 0), project(context, state, 1), project(context, state, 2)
            return maths.attention(query, key, value, mask, causal=side == "decoder" and encoded is None)

        return attend

    def _expansion(self, module: str) -> Callable[[Array, State], Array]:
        return lambda x, state: self._activation(_affine(x, state, module))

    def _is_pre_norm(self, side: str) -> bool:
        if self._saved.is_roberta:
            return f"{side}layer_norm.weight" in self._first
        return bool(self._saved.get(f"{side[:-1]}_normalize_before"))

    def _norm(self, x: Array, module: str) -> Array:
        """A norm that the model does not have changes nothing."""
        if not (gain := self._first.get(f"{module}weight")):
            return x
        return maths.layer_norm(x, gain.floats(), self._first[f"{module}bias"].floats(), 1e-5)

    def _rows(self, side: str) -> int:
        return sum(state[f"{side}embed_tokens.weight"].shape[0] for state in self._states)


def _affine(x: Array, state: State, module: str) -> Array:
    return maths.linear(x, state[f"{module}weight"], state[f"{module}bias"])
