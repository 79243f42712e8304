"""The tensor names of transformers' classes."""

from collections.abc import Sequence
from dataclasses import dataclass

from hubconv.containers.tensor import Tensor, concatenate
from hubconv.containers.transposing import side_by_side
from hubconv.formats import bert
from hubconv.model.architecture import Architecture, Sharing
from hubconv.model.mapping import Table, embedding, fused, linear, norm, single, within
from hubconv.model.rules import Rule


@dataclass(frozen=True)
class _Conv1D(Rule):
    """GPT2's linear layers are (in, out)."""

    def write(self, weights: Sequence[Tensor]) -> Tensor:
        return side_by_side(weights) if len(weights[0].shape) == 2 else concatenate(weights)


LLAMA = linear("lm_head.output", "lm_head") + within(
    "decoder.",
    "model.",
    embedding("tokens", "embed_tokens"),
    within(
        "layers.*.",
        "layers.*.",
        norm("attention.norm", "input_layernorm"),
        *(linear(f"attention.{part}", f"self_attn.{part[0]}_proj") for part in ("query", "key", "value", "output")),
        *(norm(f"attention.{part}_norm", f"self_attn.{part[0]}_norm") for part in ("query", "key")),
        norm("mlp.norm", "post_attention_layernorm"),
        *(linear(f"mlp.{part}", f"mlp.{part}_proj") for part in ("gate", "up", "down")),
    ),
    norm("final_norm", "norm"),
)
GPT_2 = linear("lm_head.output", "lm_head") + within(
    "decoder.",
    "transformer.",
    embedding("tokens", "wte"),
    embedding("positions", "wpe"),
    within(
        "layers.*.",
        "h.*.",
        norm("attention.norm", "ln_1"),
        fused(["attention.query", "attention.key", "attention.value"], "attn.c_attn", _Conv1D()),
        fused(["attention.output"], "attn.c_proj", _Conv1D()),
        norm("mlp.norm", "ln_2"),
        fused(["mlp.up"], "mlp.c_fc", _Conv1D()),
        fused(["mlp.down"], "mlp.c_proj", _Conv1D()),
    ),
    norm("final_norm", "ln_f"),
)


def encoder_table(architecture: Architecture, family: str, bare: bool) -> Table:
    stack, is_roberta = architecture.last, family.endswith("Roberta")
    if stack.sharing:
        head, transform, norm_name = "predictions", "predictions", "LayerNorm"
        table = _albert("" if bare else "albert.", stack.sharing) + linear("pair_head", "sop_classifier.classifier")
    elif is_roberta:
        head, transform, norm_name = "lm_head", "lm_head", "layer_norm"
        table = bert.body("" if bare else "roberta.") + linear("classifier.dense", "classifier.dense")
    else:
        head, transform, norm_name = "cls.predictions", "cls.predictions.transform", "LayerNorm"
        table = bert.body("" if bare else "bert.", stack.norm_first) + linear("pair_head", "cls.seq_relationship")
    table += [
        *linear("lm_head.dense", f"{transform}.dense"),
        *norm("lm_head.norm", f"{transform}.{norm_name}"),
        *single("lm_head.output.bias", f"{head}.bias"),
        *linear("classifier.output", "classifier.out_proj" if is_roberta else "classifier"),
        *linear("span_head", "qa_outputs"),
    ]
    if architecture.lm_head and not architecture.lm_head.tied:
        # Version 5 then reads the bias from here, and version 4 from above.
        table += linear("lm_head.output", f"{head}.decoder")
    return table


def _albert(prefix: str, sharing: Sharing) -> Table:
    layer = [
        *(row for name in ("query", "key", "value") for row in linear(f"attention.{name}", f"attention.{name}")),
        *linear("attention.output", "attention.dense"),
        *norm("attention.norm", "attention.LayerNorm"),
        *linear("mlp.up", "ffn"),
        *linear("mlp.down", "ffn_output"),
        *norm("mlp.norm", "full_layer_layer_norm"),
    ]
    table = [row for row in bert.body("") if row.name.startswith("embeddings.")]
    table += linear("encoder.embedding_projection", "encoder.embedding_hidden_mapping_in") + linear("pooler", "pooler")
    for index in range(sharing.groups * sharing.inner_layers):
        group, inner = divmod(index, sharing.inner_layers)
        table += within(
            f"encoder.layers.{index}.", f"encoder.albert_layer_groups.{group}.albert_layers.{inner}.", layer
        )
    return within("", prefix, table)


def seq2seq_table(tokens: dict[str, list[str]]) -> Table:
    """`tokens` has, for each slot of a vocabulary-sized matrix, the modules that it is stored as."""
    table = [row for slot, modules in tokens.items() for module in modules for row in embedding(slot, module)]
    layer = linear("mlp.up", "fc1") + linear("mlp.down", "fc2") + norm("mlp.norm", "final_layer_norm")
    for slot, name in (("attention", "self_attn"), ("cross_attention", "encoder_attn")):
        layer += norm(f"{slot}.norm", f"{name}_layer_norm")
        for part, short in (("query", "q"), ("key", "k"), ("value", "v"), ("output", "out")):
            layer += linear(f"{slot}.{part}", f"{name}.{short}_proj")
    for side in ("encoder.", "decoder."):
        table += within(
            side,
            f"model.{side}",
            embedding("positions", "embed_positions"),
            norm("embedding_norm", "layernorm_embedding"),
            within("layers.*.", "layers.*.", layer),
            norm("final_norm", "layer_norm"),
        )
    head = linear("classifier.dense", "dense") + linear("classifier.output", "out_proj")
    return table + within("", "classification_head.", head)
