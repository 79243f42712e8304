"""Megatron's tensor names, in NeMo's own ("classic") layers and in megatron-core ("mcore")."""

import re

from hubconv.model.mapping import Table, embedding, fused, linear, norm, single, within
from hubconv.model.rules import Rule

# What tensor parallelism cuts. Every rank holds a copy of all else.
SPLIT_ROWS = re.compile(
    r"(word_embeddings|lm_head|output_layer|query_key_value|linear_qkv|dense_h_to_4h|linear_fc1)\.(weight|bias)$"
)
SPLIT_COLUMNS = re.compile(r"(attention\.dense|linear_proj|dense_4h_to_h|linear_fc2)\.weight$")

QKV = ["attention.query", "attention.key", "attention.value"]
WORDS = "embedding.word_embeddings.weight"


def classic_bert(qkv: Rule, gain: Rule, old_names: bool) -> Table:
    encoder, attention = ("transformer", "attention") if old_names else ("encoder", "self_attention")
    return [
        *within("", "language_model.", _stack("encoder", encoder, _classic_layer(attention, qkv, gain), gain)),
        *linear("pooler", "language_model.pooler.dense"),
        *linear("lm_head.dense", "lm_head.dense"),
        *norm("lm_head.norm", "lm_head.layernorm"),  # a plain LayerNorm even under layernorm1p
        *single("lm_head.output.bias", "lm_head.bias"),
        *linear("pair_head", "binary_head"),
    ]


def mcore_bert(qkv: Rule, gain: Rule, norm_first: bool, old_names: bool) -> Table:
    norms = _norms(gain, "post_att_layernorm", "post_mlp_layernorm") if not norm_first else _engine_norms(gain)
    return [
        *_stack("encoder", "encoder", _mcore_layer(qkv, linear("mlp.up", "mlp.linear_fc1")) + norms, gain),
        *linear("pooler", "pooler.dense"),
        *linear("lm_head.dense", "lm_head.dense"),
        *norm("lm_head.norm", "lm_head.layernorm" if old_names else "lm_head.layer_norm", gain),
        *linear("lm_head.output", "output_layer"),
        *linear("pair_head", "binary_head"),
    ]


def classic_gpt(qkv: Rule, gain: Rule) -> Table:
    layer = _classic_layer("self_attention", qkv, gain)
    return _stack("decoder", "encoder", layer, gain) + linear("lm_head.output", "output_layer")


def mcore_gpt(qkv: Rule, gain: Rule, gated: Rule | None, local_norms: bool) -> Table:
    first = fused(["mlp.gate", "mlp.up"], "mlp.linear_fc1", gated) if gated else linear("mlp.up", "mlp.linear_fc1")
    layer = [
        *_mcore_layer(qkv, first),
        *(_norms(gain, "input_layernorm", "pre_mlp_layernorm") if local_norms else _engine_norms(gain)),
        *norm("attention.query_norm", "self_attention.q_layernorm", gain),
        *norm("attention.key_norm", "self_attention.k_layernorm", gain),
    ]
    return _stack("decoder", "decoder", layer, gain) + linear("lm_head.output", "output_layer")


def _classic_layer(attention: str, qkv: Rule, gain: Rule) -> Table:
    return [
        *fused(QKV, f"{attention}.query_key_value", qkv),
        *linear("attention.output", f"{attention}.dense"),
        *linear("mlp.up", "mlp.dense_h_to_4h"),
        *linear("mlp.down", "mlp.dense_4h_to_h"),
        # Post-LN blocks apply the first after attention, and the second after the MLP.
        *_norms(gain, "input_layernorm", "post_attention_layernorm"),
    ]


def _mcore_layer(qkv: Rule, first_of_mlp: Table) -> Table:
    return [
        *fused(QKV, "self_attention.linear_qkv", qkv),
        *linear("attention.output", "self_attention.linear_proj"),
        *first_of_mlp,
        *linear("mlp.down", "mlp.linear_fc2"),
    ]


def _norms(gain: Rule, attention: str, mlp: str, suffixes: tuple[str, str] = (".weight", ".bias")) -> Table:
    return norm("attention.norm", attention, gain, suffixes) + norm("mlp.norm", mlp, gain, suffixes)


def _engine_norms(gain: Rule) -> Table:
    """Transformer Engine keeps a norm inside the linear layer that follows it."""
    return _norms(gain, "self_attention.linear_qkv.layer_norm", "mlp.linear_fc1.layer_norm", ("_weight", "_bias"))


def _stack(slot: str, name: str, layer: Table, gain: Rule) -> Table:
    return within(
        f"{slot}.",
        "",
        embedding("tokens", "embedding.word_embeddings"),
        embedding("positions", "embedding.position_embeddings"),
        embedding("token_types", "embedding.tokentype_embeddings"),
        norm("embedding_norm", f"{name}.initial_layernorm", gain),
        within("layers.*.", f"{name}.layers.*.", layer),
        norm("final_norm", f"{name}.final_layernorm", gain),
    )
