"""NeMo's BERT, with both heads: in its classic layers, or in megatron-core's for a distributed checkpoint."""

import torch

from benchmarks.inputs import megatron, vocabularies
from benchmarks.inputs.weights import largest, linear, norm, repeated, within

_CLASSIC = ("query_key_value", "dense", "input_layernorm", "dense_h_to_4h", "dense_4h_to_h", "post_attention_layernorm")
_MCORE = ("linear_qkv", "linear_proj", "post_att_layernorm", "linear_fc1", "linear_fc2", "post_mlp_layernorm")


def make(source, shape, layout=None, ranks=1, gzip=False):
    config = megatron.sizes(shape) | {
        "target": "nemo.collections.nlp.models.language_modeling.megatron_bert_model.MegatronBertModel",
        "tokenizer": {"library": "megatron", "type": "BertWordPieceLowerCase", "vocab_file": "nemo:vocab.txt"},
        "mcore_bert": bool(layout),
        "transformer_block_type": "post_ln",
        "layernorm_epsilon": 1e-12,
        "encoder_seq_length": shape.positions,
        "max_position_embeddings": shape.positions,
    }
    table = within("model.", _table(shape, megatron.padded(shape.words, ranks), mcore=bool(layout)))
    members = {"vocab.txt": vocabularies.word_pieces(shape.words).encode()}
    megatron.save_nemo(source, config, members, table, torch.float32, layout, ranks, gzip)
    return largest(table)


def _table(shape, rows, mcore):
    width, (qkv, output, first_norm, up, down, second_norm) = shape.width, _MCORE if mcore else _CLASSIC
    layer = linear(f"self_attention.{qkv}", 3 * width, width) | linear(f"self_attention.{output}", width, width)
    layer |= linear(f"mlp.{up}", shape.mlp, width) | linear(f"mlp.{down}", width, shape.mlp)
    layer |= norm(first_norm, width) | norm(second_norm, width)
    tables = {"word": rows, "position": shape.positions, "tokentype": 2}
    body = {f"embedding.{name}_embeddings.weight": (count, width) for name, count in tables.items()}
    body |= norm("encoder.initial_layernorm", width) | repeated("encoder.layers.{}.", shape.layers, layer)
    body |= linear("pooler.dense", width, width)
    heads = linear("lm_head.dense", width, width) | linear("binary_head", 2, width)
    if mcore:
        return body | heads | norm("lm_head.layer_norm", width) | {"output_layer.bias": (rows,)}
    return within("language_model.", body) | heads | norm("lm_head.layernorm", width) | {"lm_head.bias": (rows,)}
