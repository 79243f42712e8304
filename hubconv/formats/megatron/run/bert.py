"""The forward pass of a BERT."""

from collections.abc import Callable, Iterator

import numpy as np

from hubconv.containers.tensor import Array
from hubconv.formats import maths
from hubconv.formats.megatron.run.bert_text import open_text
from hubconv.formats.megatron.run.blocks import CLASSIC, MCORE, Block, affine, looked_up, reduced
from hubconv.formats.megatron.run.saved import Saved, State, layers
from hubconv.formats.runner import Batch, Encoding, Output, Profile
from hubconv.source import Source

MCORE_POST_LN = MCORE._replace(first_norm="post_att_layernorm.", second_norm="post_mlp_layernorm.")
WRAPPED = Block(  # a BertModel of transformers, in a fine-tuned model
    *("attention.self.", "attention.output.dense.", "intermediate.dense.", "output.dense."),
    *("attention.output.LayerNorm.", "output.LayerNorm."),
)


class Bert:
    def __init__(self, source: Source, saved: Saved) -> None:
        self._saved = saved
        self._text, self._stages = open_text(source, saved), saved.stages()
        first = self._stages[0][0]
        self._is_wrapped = "embeddings.word_embeddings.weight" in first
        self._is_mcore = "encoder.layers.0.mlp.linear_fc1.weight" in first
        self._tables = "embeddings." if self._is_wrapped else "embedding."
        self._types = self._tables + ("token_type" if self._is_wrapped else "tokentype") + "_embeddings.weight"
        self._input_norm = "embeddings.LayerNorm." if self._is_wrapped else "encoder.initial_layernorm."
        self._is_post_ln = f"{self._input_norm}weight" in first
        self._gain_offset = 0
        if self._is_wrapped:
            self._block, self._epsilon = WRAPPED, float(saved.get("layer_norm_eps", 1e-12))
            known = {"gelu": maths.gelu, "relu": maths.relu}
            self._activation = known.get(saved.get("hidden_act", "gelu"), maths.gelu_tanh)
            return
        self._block = CLASSIC if not self._is_mcore else MCORE_POST_LN if self._is_post_ln else MCORE
        self._epsilon = float(saved.get("layernorm_epsilon", 1e-5))
        fused = saved.get("bias_activation_fusion" if self._is_mcore else "bias_gelu_fusion", True)
        self._activation = maths.gelu_tanh if fused or (self._is_mcore and saved.get("openai_gelu")) else maths.gelu
        version = str(saved.get("nemo_version", ""))
        if not version.startswith("1.") or version.startswith("1.23.0rc"):
            centred = self._is_mcore and saved.get("layernorm_zero_centered_gamma", False)
            self._gain_offset = int(centred or saved.get("normalization") == "layernorm1p")

    def profile(self) -> Profile:
        ranks = self._stages[0]
        return Profile(
            ids=self._text.ids,
            special=self._text.special,
            rows=sum(rank[f"{self._tables}word_embeddings.weight"].shape[0] for rank in ranks),
            positions=ranks[0][f"{self._tables}position_embeddings.weight"].shape[0],
            token_types=ranks[0][self._types].shape[0] if self._types in ranks[0] else 0,
        )

    def encode(self, texts: list[tuple[str, str | None]]) -> list[Encoding]:
        return [self._text.encode(text, pair) for text, pair in texts]

    def embed(self, batch: Batch) -> Array:
        ranks = self._stages[0]
        positions = ranks[0][f"{self._tables}position_embeddings.weight"][: batch.ids.shape[1]].floats()
        x = looked_up(batch.ids, ranks, f"{self._tables}word_embeddings.weight") + positions
        if self._types in ranks[0]:
            x += ranks[0][self._types].take(batch.token_types).floats()
        return self._norm(x, ranks[0], self._input_norm) if self._is_post_ln else x

    def run(self, batch: Batch) -> Iterator[Output]:
        x = self.embed(batch)
        for index, ranks in enumerate(layers(self._stages)):
            x = self._layer(x, batch.mask, ranks)
            yield Output(f"layer {index}", x)
        last = self._stages[-1][0]
        if "encoder.final_layernorm.weight" in last:
            x = self._norm(x, last, "encoder.final_layernorm.")
        yield Output("last_hidden_state", x)
        if "pooler.dense.weight" in last:
            pooled = np.tanh(affine(x[:, 0], last, "pooler.dense."))
            yield Output("pooler_output", pooled)
            if "binary_head.weight" in last:
                yield Output("nsp_logits", affine(pooled, last, "binary_head."))
        if "lm_head.dense.weight" in last:
            yield Output("mlm_logits", self._logits(x, maths.gelu))
            if self._activation is not maths.gelu:
                yield Output("mlm_logits", self._logits(x, self._activation), without="second-gelu")
        is_embedder = self._saved.get("target", "").endswith("EmbeddingModel")
        if self._saved.get("pooling", "mean" if is_embedder else "none") == "mean" and not self._is_wrapped:
            yield Output("sentence_embedding", maths.unit_mean(x, batch.mask))

    def _layer(self, x: Array, mask: Array, ranks: list[State]) -> Array:
        block = self._block

        def attend(h: Array, rank: State) -> Array:
            return maths.attention(*self._qkv(h, rank, len(ranks)), mask)

        def expand(h: Array, rank: State) -> Array:
            return self._activation(affine(h, rank, block.fc1))

        for inner, outer, norm in (
            (attend, block.projection, block.first_norm),
            (expand, block.fc2, block.second_norm),
        ):
            h = x if self._is_post_ln else self._norm(x, ranks[0], norm)
            x = x + reduced([inner(h, rank) for rank in ranks], ranks, outer)
            x = self._norm(x, ranks[0], norm) if self._is_post_ln else x
        return x

    def _qkv(self, x: Array, rank: State, ranks: int) -> tuple[Array, Array, Array]:
        heads, name = self._saved.get("num_attention_heads") // ranks, self._block.qkv
        if self._is_wrapped:
            parts = [affine(x, rank, f"{name}{part}.") for part in ("query", "key", "value")]
        elif self._saved.get("megatron_legacy") and not self._is_mcore:
            parts = np.split(affine(x, rank, name), 3, axis=-1)
        else:
            parts = np.split(affine(x, rank, name).reshape(*x.shape[:2], heads, -1), 3, axis=-1)
        query, key, value = (part.reshape(*x.shape[:2], heads, -1) for part in parts)
        return query, key, value

    def _logits(self, x: Array, activation: Callable[[Array], Array]) -> Array:
        ranks = self._stages[-1]
        x = activation(affine(x, ranks[0], "lm_head.dense."))
        name = "lm_head.layer_norm." if "lm_head.layer_norm.weight" in ranks[0] else "lm_head.layernorm."
        x = self._norm(x, ranks[0], name, is_plain=not self._is_mcore)
        matrices = ("output_layer.weight", "word_embeddings.weight", "embedding.word_embeddings.weight")
        shares = []
        for first, last in zip(self._stages[0], ranks, strict=True):
            matrix = next(state[name] for state in (last, first) for name in matrices if name in state)
            shares.append(maths.linear(x, matrix, last["output_layer.bias" if self._is_mcore else "lm_head.bias"]))
        return np.concatenate(shares, axis=-1)

    def _norm(self, x: Array, state: State, module: str, is_plain: bool = False) -> Array:
        gain = state[f"{module}weight"].floats() + (0 if is_plain else self._gain_offset)
        return maths.layer_norm(x, gain, state[f"{module}bias"].floats(), self._epsilon)
