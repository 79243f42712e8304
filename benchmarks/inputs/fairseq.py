"""fairseq's BART and RoBERTa, in the older format of torch that their published checkpoints have."""

import json
import random
from argparse import Namespace

import torch

from benchmarks.inputs import vocabularies
from benchmarks.inputs.weights import largest, linear, norm, repeated, state, within


def bart(source, shape, half=False):
    shape, dtype = (shape.deeper(2.1), torch.float16) if half else (shape, torch.float32)
    layers, positions, rows = (shape.layers + 1) // 2, 2 * shape.positions, _dictionary(source, shape)
    args = {"arch": "bart_base", "task": "denoising", "layernorm_embedding": True, "no_scale_embedding": True}
    args |= {"share_all_embeddings": True, "share_decoder_input_output_embed": True}
    args |= {"max_source_positions": positions, "max_target_positions": positions}
    table = {"encoder.embed_tokens.weight": (rows, shape.width)}
    for side, attentions in {"encoder": ["self_attn"], "decoder": ["self_attn", "encoder_attn"]}.items():
        args |= _sizes(side, shape, layers) | {f"{side}_learned_pos": True}
        stack = _stack(shape, layers, positions, attentions) | norm("layernorm_embedding", shape.width)
        table |= within(f"{side}.", stack)
    weights = state(table, dtype) | {f"{side}.version": torch.tensor([3.0]) for side in ("encoder", "decoder")}
    _save(source, args, weights | {"decoder.embed_tokens.weight": weights["encoder.embed_tokens.weight"]})
    return largest(table, dtype)


def roberta(source, shape):
    width, rows, scope = shape.width, _dictionary(source, shape), "decoder.sentence_encoder."
    args = {"arch": "roberta_base", "task": "masked_lm", "max_positions": shape.positions}
    stack = _stack(shape, shape.layers, shape.positions, ["self_attn"]) | norm("emb_layer_norm", width)
    head = linear("dense", width, width) | norm("layer_norm", width) | {"bias": (rows,)}
    table = within(scope, {"embed_tokens.weight": (rows, width)} | stack) | within("decoder.lm_head.", head)
    weights = state(table)
    weights["decoder.lm_head.weight"] = weights[f"{scope}embed_tokens.weight"]
    _save(source, args | _sizes("encoder", shape, shape.layers), weights)
    return largest(table)


def _sizes(side, shape, layers):
    sizes = {"layers": layers, "embed_dim": shape.width, "ffn_embed_dim": shape.mlp, "attention_heads": shape.heads}
    return within(f"{side}_", sizes)


def _stack(shape, layers, positions, attentions):
    width = shape.width
    layer = linear("fc1", shape.mlp, width) | linear("fc2", width, shape.mlp) | norm("final_layer_norm", width)
    for attention in attentions:
        layer |= norm(f"{attention}_layer_norm", width)
        for part in ("q", "k", "v", "out"):
            layer |= linear(f"{attention}.{part}_proj", width, width)
    return {"embed_positions.weight": (positions + 2, width)} | repeated("layers.{}.", layers, layer)


def _dictionary(source, shape):
    """Writes GPT-2's files and a dictionary of their ids, in another order. Returns the number of rows."""
    tokens, merges = vocabularies.byte_pairs(shape.byte_pairs + 3)
    (source / "encoder.json").write_text(json.dumps({token: at for at, token in enumerate(tokens)}))
    (source / "vocab.bpe").write_bytes("".join(f"{a} {b}\n" for a, b in [("#version:", "0.2"), *merges]).encode())
    ids = random.Random(0).sample(range(len(tokens)), len(tokens))
    (source / "dict.txt").write_text("".join(f"{symbol} {len(ids) - at}\n" for at, symbol in enumerate(ids)))
    return len(tokens) + 5  # four special tokens, and the mask


def _save(source, args, weights):
    args = Namespace(**args, bpe="gpt2", activation_fn="gelu", pooler_activation_fn="tanh", dropout=0.1)
    checkpoint = {"args": args, "model": weights, "optimizer_history": [], "extra_state": {}}
    torch.save(checkpoint, source / "model.pt", _use_new_zipfile_serialization=False)
