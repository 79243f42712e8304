"""BART and BERT, as transformers saves them. At the base size they have the shapes of bart-base and BERT-base."""

import torch
import transformers
from safetensors.torch import save_file

from benchmarks.inputs import vocabularies
from benchmarks.inputs.weights import largest, state


def bart(source, shape):
    tokens, merges = vocabularies.byte_pairs(shape.byte_pairs + 3)
    ids = {token: at for at, token in enumerate(["<s>", "<pad>", "</s>", "<unk>", *tokens, "<mask>"])}
    transformers.RobertaTokenizer(ids, merges).save_pretrained(source)
    special = {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 2}
    search = {"forced_bos_token_id": 0, "forced_eos_token_id": 2, "num_beams": 4}
    transformers.GenerationConfig(**special, **search).save_pretrained(source)
    stack = {"layers": (shape.layers + 1) // 2, "attention_heads": shape.heads, "ffn_dim": shape.mlp}
    stacks = {f"{side}_{key}": value for side in ("encoder", "decoder") for key, value in stack.items()}
    sizes = {"vocab_size": len(ids), "d_model": shape.width, "max_position_embeddings": 2 * shape.positions}
    config = transformers.BartConfig(**stacks, **sizes, normalize_before=False)  # CTranslate2 needs this old key
    return _save(source, transformers.BartForConditionalGeneration, config)


def bert(source, shape):
    tokens = vocabularies.word_pieces(shape.words).split()
    transformers.BertTokenizer({token: at for at, token in enumerate(tokens)}).save_pretrained(source)
    return _save(source, transformers.BertForPreTraining, transformers.BertConfig(**shape.bert_config))


def _save(source, architecture, config):
    with torch.device("meta"):
        model = architecture(config)
    table = {name: tuple(parameter.shape) for name, parameter in model.named_parameters()}
    save_file(state(table), source / "model.safetensors", {"format": "pt"})
    config.architectures = [architecture.__name__]
    config.save_pretrained(source)
    return largest(table)
