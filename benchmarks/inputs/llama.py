"""A Llama in bfloat16, as Megatron-LM and NeMo save it."""

from argparse import Namespace

import torch
from transformers import GPT2Tokenizer

from benchmarks.inputs import megatron as stores
from benchmarks.inputs import vocabularies
from benchmarks.inputs.weights import largest, repeated, within

_DTYPE = torch.bfloat16
_DEPTH = 1.7  # a layer has 0.6 of the bytes of BERT's


def megatron(source, shape, layout=None, ranks=1):
    shape, rows = shape.deeper(_DEPTH), stores.padded(shape.byte_pairs, ranks)
    args = Namespace(
        **_settings(shape),
        normalization="RMSNorm",
        swiglu=True,
        add_bias_linear=False,
        group_query_attention=True,
        untie_embeddings_and_output_weights=True,
        use_rope_scaling=True,
        rope_scaling_factor=8.0,
        padded_vocab_size=rows,
        tokenizer_type="HuggingFaceTokenizer",
        tensor_model_parallel_size=ranks,
        pipeline_model_parallel_size=1,
        ckpt_format=layout or "torch",
        bf16=True,
        params_dtype=_DTYPE,
    )
    table, common = _table(shape, rows), {"args": args, "checkpoint_version": 3.0, "iteration": 1}
    folder = source / "checkpoints/iter_0000001"
    if layout:
        stores.save_distributed(folder, layout, table, _DTYPE, ranks, common)
    for rank in range(0 if layout else ranks):
        (place := folder / f"mp_rank_{rank:02}").mkdir(parents=True)
        torch.save(common | {"model": stores.rank_state(table, _DTYPE, rank, ranks)}, place / "model_optim_rng.pt")
    folder.with_name("latest_checkpointed_iteration.txt").write_text("1")
    tokens, merges = vocabularies.byte_pairs(shape.byte_pairs - 1)
    ids = {token: at for at, token in enumerate([*tokens, "<|endoftext|>"])}
    GPT2Tokenizer(ids, merges).save_pretrained(source / "tokenizer")
    return largest(table, _DTYPE)


def nemo(source, shape, layout=None, ranks=1):
    shape = shape.deeper(_DEPTH)
    config = _settings(shape) | {
        "target": "nemo.collections.nlp.models.language_modeling.megatron_gpt_model.MegatronGPTModel",
        "tokenizer": {"library": "sentencepiece", "model": "nemo:tokenizer.model", "sentencepiece_legacy": False},
        "mcore_gpt": True,
        "normalization": "rmsnorm",
        "activation": "fast-swiglu",
        "bias": False,
        "share_embeddings_and_output_weights": False,
        "transformer_block_type": "pre_ln",
        "precision": "bf16-mixed",
    }
    table = within("model.", _table(shape, stores.padded(shape.words, ranks)))
    members = {"tokenizer.model": vocabularies.sentence_pieces(shape.words, "llama")}
    stores.save_nemo(source, config, members, table, _DTYPE, layout, ranks)
    return largest(table, _DTYPE)


def _settings(shape):
    lengths = dict.fromkeys(("max_position_embeddings", "encoder_seq_length", "seq_length"), 131_072)
    rope = {"position_embedding_type": "rope", "rotary_base": 500_000}
    return stores.sizes(shape) | lengths | rope | {"num_query_groups": shape.groups, "layernorm_epsilon": 1e-5}


def _table(shape, rows):
    width, fused = shape.width, (shape.heads + 2 * shape.groups) * shape.width // shape.heads
    layer = {
        "self_attention.linear_qkv.layer_norm_weight": (width,),
        "self_attention.linear_qkv.weight": (fused, width),
        "self_attention.linear_proj.weight": (width, width),
        "mlp.linear_fc1.layer_norm_weight": (width,),
        "mlp.linear_fc1.weight": (2 * shape.mlp, width),
        "mlp.linear_fc2.weight": (width, shape.mlp),
    }
    table = {"embedding.word_embeddings.weight": (rows, width)} | repeated("decoder.layers.{}.", shape.layers, layer)
    return table | {"decoder.final_layernorm.weight": (width,), "output_layer.weight": (rows, width)}
