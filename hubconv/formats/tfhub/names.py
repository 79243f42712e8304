"""The variable names of Google's TF1 code and of each generation of its Keras code."""

from collections.abc import Sequence
from dataclasses import dataclass

from hubconv.containers.tensor import Shape, Tensor
from hubconv.containers.transposing import side_by_side
from hubconv.model.architecture import Sharing
from hubconv.model.mapping import Table, norm, single, within
from hubconv.model.rules import Rule

_QKV = ("query", "key", "value")


@dataclass(frozen=True)
class Kernel(Rule):
    """A linear weight or its bias. A weight is stored as (in, out), and Keras gives the heads an axis of their own."""

    heads: int = 0
    heads_axis: int = -1  # the stored axis that is cut into heads and head size

    def stored_shape(self, shapes: Sequence[Shape]) -> Shape:
        shape = shapes[0][::-1]
        at = self.heads_axis % len(shape)
        return (*shape[:at], self.heads, shape[at] // self.heads, *shape[at + 1 :]) if self.heads else shape

    def read(self, stored: Tensor, shapes: Sequence[Shape]) -> list[Tensor]:
        flat = stored.reshape(*shapes[0][::-1])
        return [flat if len(flat.shape) == 1 else side_by_side([flat])]

    def write(self, weights: Sequence[Tensor]) -> Tensor:
        return weights[0].transpose().reshape(*self.stored_shape([weights[0].shape]))


def _dense(slot: str, name: str, heads_in: int = 0, heads_out: int = 0) -> Table:
    kernel = Kernel(heads_in, 0) if heads_in else Kernel(heads_out)
    weight = single(f"{slot}.weight", f"{name}/kernel", kernel)
    return weight + single(f"{slot}.bias", f"{name}/bias", Kernel(heads_out))


def _norm(slot: str, name: str) -> Table:
    return norm(slot, name, suffixes=("/gamma", "/beta"))


def _scores(slot: str, scope: str) -> Table:
    """Google's small heads store their weight as (out, in)."""
    return single(f"{slot}.weight", f"{scope}output_weights") + single(f"{slot}.bias", f"{scope}output_bias")


def _embeddings(words: str, positions: str, types: str, layer_norm: str) -> Table:
    tables = {"tokens": words, "positions": positions, "token_types": types}
    rows = [row for slot, name in tables.items() for row in single(f"encoder.{slot}.weight", name)]
    return rows + _norm("encoder.embedding_norm", layer_norm)


def _layer(qkv: str, output: str, first_norm: str, up: str, down: str, second_norm: str, heads: int = 0) -> Table:
    return [
        *(row for part in _QKV for row in _dense(f"attention.{part}", f"{qkv}/{part}", heads_out=heads)),
        *_dense("attention.output", output, heads_in=heads),
        *_norm("attention.norm", first_norm),
        *_dense("mlp.up", up),
        *_dense("mlp.down", down),
        *_norm("mlp.norm", second_norm),
    ]


def tf1(sharing: Sharing | None) -> Table:
    embeddings = _embeddings("word_embeddings", "position_embeddings", "token_type_embeddings", "LayerNorm")
    table = within("", "embeddings/", embeddings) + _dense("pooler", "pooler/dense")
    table += _dense("encoder.embedding_projection", "encoder/embedding_hidden_mapping_in")
    if not sharing:
        layer = _layer(
            qkv="attention/self",
            output="attention/output/dense",
            first_norm="attention/output/LayerNorm",
            up="intermediate/dense",
            down="output/dense",
            second_norm="output/LayerNorm",
        )
        return table + within("encoder.layers.*.", "encoder/layer_*/", layer)
    layer = _layer(
        qkv="attention_1/self",
        output="attention_1/output/dense",
        first_norm="LayerNorm",
        up="ffn_1/intermediate/dense",
        down="ffn_1/intermediate/output/dense",
        second_norm="LayerNorm_1",
    )
    for index in range(sharing.groups * sharing.inner_layers):
        group, inner = divmod(index, sharing.inner_layers)
        table += within(f"encoder.layers.{index}.", f"encoder/transformer/group_{group}/inner_group_{inner}/", layer)
    return table


def keras(of_2019: bool, shared: bool, output_inside: bool, heads: int) -> Table:
    """`heads` is 0 where the kernels have two axes."""
    layer = _layer(
        qkv="self_attention",
        output="self_attention/attention_output" if output_inside else "self_attention_output",
        first_norm="self_attention_layer_norm",
        up="intermediate",
        down="output",
        second_norm="output_layer_norm",
        heads=heads,
    )
    if of_2019:
        others = [
            f"embedding_postprocessor/{name}" for name in ("position_embeddings", "type_embeddings", "layer_norm")
        ]
    else:
        others = ["position_embedding/embeddings", "type_embeddings/embeddings", "embeddings/layer_norm"]
    scope = "encoder/layer_*/" if of_2019 else "transformer/" if shared else "transformer/layer_*/"
    return [
        *_embeddings("word_embeddings/embeddings", *others),
        *_dense("encoder.embedding_projection", "embedding_projection"),
        *within("encoder.layers.*.", scope, layer),
        *_dense("pooler", "pooler_transform"),
    ]


def heads(scope: str, is_keras: bool) -> Table:
    """Those of pre-training lie in `scope`. Fine-tuning adds its own at the top."""
    pretraining = [
        *_dense("lm_head.dense", "cls/predictions/transform/dense"),
        *_norm("lm_head.norm", "cls/predictions/transform/LayerNorm"),
        *single("lm_head.output.bias", "cls/predictions/output_bias" + "/bias" * is_keras),
        *_scores("pair_head", "cls/seq_relationship/"),
    ]
    return within("", scope, pretraining) + _scores("classifier.output", "") + _scores("span_head", "cls/squad/")
