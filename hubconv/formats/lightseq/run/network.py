"""The engine's forward pass. Each sublayer owns the norm that comes before it."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from hubconv.containers.tensor import Array, Tensor
from hubconv.formats import maths
from hubconv.formats.blocks import large_blocks
from hubconv.formats.lightseq.run.loader import Loaded
from hubconv.formats.runner import Constants

BUILT_IN = Constants(exact_gelu=False, epsilon=1e-12)
SOURCE, TARGET = "src_embedding/", "trg_embedding/"
_FIRST_NORMS = {SOURCE: "encoder_stack/0/multihead_", TARGET: "decoder_stack/0/self_"}


class Network:
    def __init__(self, file: Loaded, constants: Constants) -> None:
        self.file, self._epsilon = file, constants.epsilon
        gelu = maths.gelu if constants.exact_gelu else maths.gelu_tanh
        self._activation = gelu if file.conf["use_gelu"] else maths.relu

    def embed(self, group: str, ids: Array) -> Array:
        """As the first sublayer's residual has them."""
        return self._open(_FIRST_NORMS[group], self._look_up(group, ids))[1]

    def encode(self, ids: Array) -> Iterator[Array]:
        """The output of each layer, as the next one's residual has it, and then that of the stack."""
        mask, layers = ids != self.file.conf["src_padding_id"], self.file.layers("encoder")
        openings = [*(f"{layer}multihead_" for layer in layers), SOURCE]
        normed, residual = self._open(openings[0], self._look_up(SOURCE, ids))
        for layer, following in zip(layers, openings[1:], strict=True):
            x = residual + self._attend_to_self(f"{layer}multihead_", normed, mask)
            normed, residual = self._open(following, self._feed_forward(f"{layer}ffn_", x))
            yield residual
        yield normed

    def memory(self, encoded: Array) -> list[Array]:
        """The keys and values of all decoder layers in turn, which one product gives."""
        count = 2 * len(self.file.layers("decoder"))
        return np.split(self._dense(f"{TARGET}encode_output_project_kernel_kv", encoded, count), count, axis=-1)

    def decode(self, ids: Array, memory: list[Array], mask: Array) -> Iterator[Array]:
        everything, layers = np.ones(ids.shape, bool), self.file.layers("decoder")
        openings = [*(f"{layer}self_" for layer in layers), TARGET]
        normed, residual = self._open(openings[0], self._look_up(TARGET, ids))
        for layer, following, key, value in zip(layers, openings[1:], memory[::2], memory[1::2], strict=True):
            x = residual + self._attend_to_self(f"{layer}self_", normed, everything, causal=True)
            normed, residual = self._open(f"{layer}encdec_", x)
            query = self._dense(f"{layer}encdec_project_kernel_q", normed)
            x = residual + self._attend(f"{layer}encdec_", [query, key, value], mask)
            normed, residual = self._open(following, self._feed_forward(f"{layer}ffn_", x))
            yield residual
        yield normed

    def logits(self, decoded: Array) -> Array:
        scale = 1 if self.file.conf["no_scale_embedding"] else 1 / math.sqrt(self.file.width)
        bias = self.file.tensor(f"{TARGET}shared_bias", self.file.vocabulary(TARGET))
        return maths.product(decoded * scale, self._tokens(TARGET), bias)

    def _tokens(self, group: str) -> Tensor:
        """The target's has a column for each token."""
        shape = (self.file.vocabulary(group), self.file.width)
        return self.file.tensor(f"{group}token_embedding", *(shape if group == SOURCE else shape[::-1]))

    def _look_up(self, group: str, ids: Array) -> Array:
        table, positions = self._tokens(group), f"{group}position_embedding"
        if group == SOURCE:
            x = maths.lookup(table, ids)
        else:
            x = np.concatenate([block.floats().T[ids] for _, block in large_blocks(table)], -1)
        return x + self.file.tensor(positions, self.file.max_step, self.file.width)[: ids.shape[1]].floats()

    def _open(self, prefix: str, x: Array) -> tuple[Array, Array]:
        """A sublayer's input, and its residual."""
        gain, bias = (self.file.tensor(f"{prefix}norm_{part}", self.file.width).floats() for part in ("scale", "bias"))
        normed = maths.layer_norm(x, gain, bias, self._epsilon)
        return normed, normed if self.file.conf["is_post_ln"] else x

    def _attend_to_self(self, prefix: str, x: Array, mask: Array, causal: bool = False) -> Array:
        parts = np.split(self._dense(f"{prefix}project_kernel_qkv", x, 3), 3, axis=-1)
        return self._attend(prefix, parts, mask, causal)

    def _attend(self, prefix: str, parts: Sequence[Array], mask: Array, causal: bool = False) -> Array:
        query, key, value = (part.reshape(*part.shape[:2], self.file.conf["head_num"], -1) for part in parts)
        return self._dense(f"{prefix}project_kernel_output", maths.attention(query, key, value, mask, causal))

    def _feed_forward(self, prefix: str, x: Array) -> Array:
        normed, residual = self._open(prefix, x)
        hidden = self._activation(self._affine(f"{prefix}first_kernel", normed, self.file.inner))
        result: Array = residual + self._dense(f"{prefix}second_kernel", hidden)
        return result

    def _dense(self, kernel: str, x: Array, widths: int = 1) -> Array:
        return self._affine(kernel, x, widths * self.file.width)

    def _affine(self, kernel: str, x: Array, outputs: int) -> Array:
        weight = self.file.tensor(kernel, x.shape[-1], outputs)
        return maths.product(x, weight, self.file.tensor(kernel.replace("kernel", "bias"), outputs))
