"""ParlAI's transformer."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from hubconv.containers.tensor import Array, Shape, Tensor
from hubconv.formats import maths

_EPSILON = 1e-5
_ATTENTIONS = {"encoder": ["attention"], "decoder": ["self_attention", "encoder_attention"]}


class Network:
    def __init__(self, state: Mapping[str, Tensor], opt: Mapping[str, Any], tokens: int) -> None:
        self._state, self._opt, self._variant = state, opt, opt.get("variant", "aiayn")
        if self._variant not in ("aiayn", "bart", "prelayernorm"):
            raise ValueError(f"hubconv does not run the variant {self._variant}")
        self._activation = {"relu": maths.relu, "gelu": maths.gelu}[opt.get("activation", "relu")]
        found = {name: tensor.shape for name, tensor in state.items()}
        if wrong := found.items() ^ dict(self._shapes(tokens)).items():
            raise ValueError(f"ParlAI would not load {min(wrong)[0]}: it is missing, unexpected or of another shape")
        # The three names are one parameter, which keeps what is loaded into it last.
        self._embeddings = state["decoder.embeddings.weight"]

    def embed(self, side: str, ids: Array, mask: Array) -> Array:
        x = maths.lookup(self._embeddings, ids)
        if self._opt.get("embeddings_scale", side == "decoder"):
            x = x * math.sqrt(self._opt["embedding_size"])
        positions = np.maximum(mask.cumsum(1) - 1, 0) if side == "encoder" else np.arange(ids.shape[1])
        x = x + maths.lookup(self._state[f"{side}.position_embeddings.weight"], positions)
        return self._norm(f"{side}.norm_embeddings", x) if self._variant == "bart" else x

    def encode(self, ids: Array, mask: Array) -> Iterator[Array]:
        """The output of each layer, and then that of the stack."""
        return self._stack("encoder", self.embed("encoder", ids, mask), [partial(self._attend, mask=mask)])

    def decode(self, ids: Array, encoded: Array, mask: Array) -> Iterator[Array]:
        everything = np.ones(ids.shape, bool)  # the decoder does not look for padding
        attentions = [
            partial(self._attend, mask=everything, causal=True),
            partial(self._attend, mask=mask, memory=encoded),
        ]
        return self._stack("decoder", self.embed("decoder", ids, everything), attentions)

    def output(self, x: Array) -> Array:
        return maths.linear(x, self._embeddings)

    def _stack(self, side: str, x: Array, attentions: list[partial[Array]]) -> Iterator[Array]:
        steps: list[tuple[str, Callable[[str, Array], Array]]] = [*zip(_ATTENTIONS[side], attentions, strict=True)]
        norms_first = self._variant == "prelayernorm"
        for layer in self._layers(side):
            for number, (name, step) in enumerate([*steps, ("ffn", self._feed_forward)], 1):
                module, norm = f"{layer}.{name}", partial(self._norm, f"{layer}.norm{number}")
                x = x + step(module, norm(x)) if norms_first else norm(x + step(module, x))
            yield x
        yield self._norm(f"{side}.norm_embeddings", x) if norms_first else x

    def _attend(self, name: str, x: Array, mask: Array, memory: Array | None = None, causal: bool = False) -> Array:
        other = x if memory is None else memory
        query, key, value = (
            self._linear(f"{name}.{part}_lin", given).reshape(*given.shape[:2], self._opt["n_heads"], -1)
            for part, given in (("q", x), ("k", other), ("v", other))
        )
        return self._linear(f"{name}.out_lin", maths.attention(query, key, value, mask, causal=causal))

    def _feed_forward(self, name: str, x: Array) -> Array:
        return self._linear(f"{name}.lin2", self._activation(self._linear(f"{name}.lin1", x)))

    def _linear(self, name: str, x: Array) -> Array:
        return maths.linear(x, self._state[f"{name}.weight"], self._state[f"{name}.bias"])

    def _norm(self, name: str, x: Array) -> Array:
        gain, bias = (self._state[f"{name}.{part}"].floats() for part in ("weight", "bias"))
        return maths.layer_norm(x, gain, bias, _EPSILON)

    def _layers(self, side: str) -> list[str]:
        count = self._opt.get(f"n_{side}_layers", -1)
        return [f"{side}.layers.{index}" for index in range(count if count > 0 else self._opt["n_layers"])]

    def _shapes(self, tokens: int) -> Iterator[tuple[str, Shape]]:
        """The state dict of the model that the options describe. ParlAI loads strictly."""
        width, inner = self._opt["embedding_size"], self._opt["ffn_size"]
        yield from (("START", (1,)), ("embeddings.weight", (tokens, width)))
        for side, attentions in _ATTENTIONS.items():
            yield f"{side}.embeddings.weight", (tokens, width)
            yield f"{side}.position_embeddings.weight", (self._opt["n_positions"], width)
            modules: dict[str, Shape] = {} if self._variant == "aiayn" else {f"{side}.norm_embeddings": (width,)}
            for layer in self._layers(side):
                for part in ("q", "k", "v", "out"):
                    modules |= {f"{layer}.{name}.{part}_lin": (width, width) for name in attentions}
                modules |= {f"{layer}.ffn.lin1": (inner, width), f"{layer}.ffn.lin2": (width, inner)}
                modules |= {f"{layer}.norm{number}": (width,) for number in range(1, len(attentions) + 2)}
            for name, shape in modules.items():
                yield from ((f"{name}.weight", shape), (f"{name}.bias", shape[:1]))
