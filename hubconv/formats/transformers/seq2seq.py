"""Encoder-decoders. Where the norms are, and whether positions are learned, decides the class."""

from hubconv.containers.tensor import Tensor, concatenate
from hubconv.errors import HubconvError
from hubconv.formats.plan import Usage
from hubconv.formats.transformers import names
from hubconv.formats.transformers.layout import ACTIVATIONS, Layout, labels, token_ids
from hubconv.model import mapping
from hubconv.model.architecture import Architecture
from hubconv.model.model import Model
from hubconv.model.reshaping import NEVER, with_positions
from hubconv.tokenization.moses import MosesBPE
from hubconv.tokenization.tokenizer import Json

# fairseq's defaults, since a checkpoint holds no decoding settings.
_BEAMS, _MOST_TOKENS = 5, 200
_BIAS = "lm_head.output.bias"
_ALIKE = {
    "width": "widths",
    "activation": "activations",
    "norm_first": "orders of norms (normalize_before)",
    "embedding_norm": "norms on the embeddings (layernorm_embedding)",
    "embedding_scale": "scales of the embeddings",
}


def refusals(model: Model) -> list[str]:
    architecture = model.architecture
    encoder, decoder, family = architecture.first, architecture.last, _family(architecture)
    reasons = dict.fromkeys(architecture.differences(_ALIKE), True)
    for name, stack in architecture.stacks.items():
        reasons[f"its {name} is pre-norm and has no final norm, or the reverse"] = stack.final_norm != stack.norm_first
        reasons[f"the norms of its {name} have another epsilon than 1e-5"] = stack.epsilon != 1e-5
    two_sizes = encoder.vocabulary != decoder.vocabulary
    reasons[f"its two dictionaries differ in size, and {family} has one size"] = two_sizes and family != "FSMT"
    reasons[f"it has a classifier, and {family} has none"] = bool(architecture.classifier) and "Bart" not in family
    reasons[f"its logits have a bias, and those of {family} have none"] = (
        family in ("M2M100", "FSMT") and _BIAS in model.weights
    )
    return [reason for reason, holds in reasons.items() if holds]


def layout(model: Model) -> Layout:
    family = _family(model.architecture)
    fitted = model
    if family != "M2M100":  # which makes fairseq's sinusoids itself
        longest = max(stack.positions for stack in model.architecture.stacks.values())
        offset = {"Blenderbot": 0, "FSMT": token_ids(model)["pad_token_id"] + 1}.get(family, 2)
        fitted = with_positions(model, offset=offset, positions=longest)
    architecture = fitted.architecture
    is_tied = architecture.shared_tokens and bool(architecture.lm_head and architecture.lm_head.tied)
    weights = {slot: tensor for slot, tensor in fitted.weights.items() if slot != _BIAS}
    tensors = mapping.write(names.seq2seq_table(_token_modules(architecture, family, is_tied)), weights)
    if family not in ("M2M100", "FSMT"):
        tensors["final_logits_bias"] = _logits_bias(fitted)
    config = _config(fitted, family) | {"tie_word_embeddings": is_tied}
    return Layout(model, tensors, config, _usage(model, family), {}, generation_config(model))


def generation_config(model: Model) -> Json:
    """The source's search, or else fairseq's: it never makes padding, does not end at once, and ends at the limit."""
    tokenizer, ids = model.target_tokenizer or model.tokenizer, token_ids(model)
    first, *forced = (tokenizer.ids[token] for token in model.decoder_start)
    tokens = {
        **ids,
        "decoder_start_token_id": first,
        **({"forced_bos_token_id": forced[0]} if forced else {}),
    }
    stand_ins = range(len(tokenizer.tokens) - tokenizer.stand_ins, len(tokenizer.tokens))
    fairseq = {"forced_eos_token_id": ids["eos_token_id"], "suppress_tokens": [ids["pad_token_id"], *stand_ins]}
    tokens |= {} if model.has_own_search else fairseq
    for key, value in model.generation.items():
        if key in tokens and value != tokens[key]:
            raise HubconvError(f"--generation-config cannot change {key}, which follows from the checkpoint.")
    if model.has_own_search:
        return tokens | dict(model.generation)
    limit = min(_MOST_TOKENS + 2, model.architecture.last.positions)
    return tokens | {"min_length": 2, "max_length": limit, "num_beams": _BEAMS, **model.generation}


def _family(architecture: Architecture) -> str:
    stack = architecture.last
    if stack.embedding_norm:
        return "MBart" if stack.norm_first else "Bart"
    if not stack.norm_first:
        return "FSMT"
    return "M2M100" if all(stack.sinusoidal for stack in architecture.stacks.values()) else "Blenderbot"


def _token_modules(architecture: Architecture, family: str, is_tied: bool) -> dict[str, list[str]]:
    """A class ties all of its matrices or none, so a model that ties some stores copies."""
    if is_tied:
        return {"encoder.tokens": ["model.encoder.embed_tokens" if family == "FSMT" else "model.shared"]}
    encoder = ["model.encoder.embed_tokens", *(["model.shared"] if family != "FSMT" else [])]
    decoder = ["model.decoder.embed_tokens"]
    output = ["model.decoder.output_projection" if family == "FSMT" else "lm_head"]
    if architecture.lm_head and architecture.lm_head.tied:
        decoder, output = decoder + output, []
    if architecture.shared_tokens:
        encoder, decoder = encoder + decoder, []
    return {"encoder.tokens": encoder, "decoder.tokens": decoder, "lm_head.output": output}


def _logits_bias(model: Model) -> Tensor:
    if bias := model.weights.get(_BIAS):
        return bias.reshape(1, -1)
    tokenizer = model.target_tokenizer or model.tokenizer
    counts = {0.0: len(tokenizer.tokens) - tokenizer.stand_ins, NEVER: tokenizer.stand_ins}
    return concatenate([Tensor.filled((1, count), model.dtype, value) for value, count in counts.items()], axis=1)


def _usage(model: Model, family: str) -> Usage:
    kind, task = "ForConditionalGeneration", "translation"
    if model.architecture.classifier:
        kind, task = "ForSequenceClassification", "text-classification"
    elif family == "Bart":
        task = "text-generation"
    loader = f"AutoModel{kind}" if model.architecture.classifier else "AutoModelForSeq2SeqLM"
    is_untied = family == "FSMT" and not (model.architecture.lm_head and model.architecture.lm_head.tied)
    details = {"version_4": "always ties the decoder's embedding to its output matrix"} if is_untied else {}
    return Usage("transformers", task, [_model_type(family)], family + kind, loader, details=details)


def _model_type(family: str) -> str:
    return "m2m_100" if family == "M2M100" else family.lower()


def _config(model: Model, family: str) -> Json:
    encoder, decoder = model.architecture.first, model.architecture.last
    config: Json = {"model_type": _model_type(family), "is_encoder_decoder": True, "d_model": encoder.width}
    if family == "FSMT":
        tokenizer = model.tokenizer
        languages = (
            [tokenizer.language, tokenizer.target_language] if isinstance(tokenizer, MosesBPE) else ["src", "tgt"]
        )
        config |= {"langs": languages, "src_vocab_size": encoder.vocabulary, "tgt_vocab_size": decoder.vocabulary}
    else:
        config["vocab_size"] = encoder.vocabulary
    for name, stack in model.architecture.stacks.items():
        config |= {f"{name}_layers": stack.layers, f"{name}_attention_heads": stack.heads}
        config |= {f"{name}_ffn_dim": stack.mlp_width, f"{name}_layerdrop": 0.0}
    tokenizer = model.target_tokenizer or model.tokenizer
    return config | {
        "max_position_embeddings": max(encoder.positions, decoder.positions),
        "scale_embedding": encoder.embedding_scale,
        "activation_function": ACTIVATIONS[encoder.activation],
        "dropout": encoder.dropout,
        "attention_dropout": encoder.attention_dropout,
        "activation_dropout": encoder.activation_dropout,
        "decoder_start_token_id": tokenizer.ids[model.decoder_start[0]],
        **token_ids(model),
        **labels(model.architecture.classifier),
    }
