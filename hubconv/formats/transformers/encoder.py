"""Encoders: Bert, MegatronBert (pre-LN), Albert (shared layers) and Roberta (positions after the padding id)."""

from dataclasses import replace

import numpy as np

from hubconv.containers.tensor import Tensor
from hubconv.formats.plan import Usage, second_gelu
from hubconv.formats.transformers import names
from hubconv.formats.transformers.layout import ACTIVATIONS, Layout, labels, token_ids
from hubconv.model import mapping
from hubconv.model.architecture import Architecture
from hubconv.model.model import Model
from hubconv.model.reshaping import with_final_norm_as_layer, with_positions, with_token_types
from hubconv.tokenization.pretrained import Pipeline
from hubconv.tokenization.sentencepiece import SentencePiece
from hubconv.tokenization.tokenizer import Json

_MODEL_TYPES = {"MegatronBert": "megatron-bert", "XLMRoberta": "xlm-roberta"}
_TASKS = {
    "ForSequenceClassification": "text-classification",
    "ForQuestionAnswering": "question-answering",
    "ForPreTraining": "fill-mask",
    "ForMaskedLM": "fill-mask",
}


def refusals(model: Model) -> list[str]:
    architecture, family = model.architecture, _family(model)
    stack, head, classifier = architecture.last, architecture.lm_head, architecture.classifier
    is_roberta = family.endswith("Roberta")
    wanted = "gelu" if is_roberta else stack.activation
    fits_head = not head or head.activation == wanted or architecture.has_two_gelus
    reasons = {
        "its pre-LN layers have no final norm": stack.norm_first and not stack.final_norm,
        "its pre-LN layers follow a norm on the embeddings": stack.norm_first and stack.embedding_norm,
        "its post-LN layers follow no norm on the embeddings": not stack.norm_first and not stack.embedding_norm,
        f"it has a final norm, and {family} has none": stack.final_norm and not family.endswith("Bert"),
        f"its layers are pre-LN, and those of {family} are not": stack.norm_first and family != "MegatronBert",
        "its token embeddings are scaled": stack.embedding_scale,
        "its embeddings are projected, but its layers are not shared": stack.embedding_width and not stack.sharing,
        f"its LM head has an activation that {family} cannot give it": not fits_head,
        f"its classifier is not built like that of {family}": classifier and classifier.dense != is_roberta,
        "it has a sentence-pair head, and Roberta has none": is_roberta and architecture.pair_head,
    }
    return [reason for reason, holds in reasons.items() if holds]


def layout(model: Model) -> Layout:
    family = _family(model)
    model = _fitted(model, family)
    usage = _usage(model.architecture, family)
    table = names.encoder_table(model.architecture, family, bare=usage.loader == "AutoModel")
    drift = second_gelu("transformers") if model.architecture.has_two_gelus else {}
    return Layout(model, mapping.write(table, model.weights), _config(model, family), usage, drift)


def _family(model: Model) -> str:
    stack = model.architecture.last
    if stack.sharing:
        return "Albert"
    if stack.position_offset:
        return "XLMRoberta" if isinstance(model.tokenizer, SentencePiece | Pipeline) else "Roberta"
    return "MegatronBert" if stack.norm_first else "Bert"


def _fitted(model: Model, family: str) -> Model:
    """The same function, in the shape that the family has."""
    if family.endswith("Roberta"):
        model = with_positions(model, offset=model.tokenizer.ids[model.tokenizer.special["pad"]] + 1)
    model = with_token_types(model)
    stack = model.architecture.last
    if family == "Albert" and not stack.embedding_width:
        stack = replace(stack, embedding_width=stack.width)
        identity = Tensor((stack.width,) * 2, "float32", lambda: np.eye(stack.width, dtype=np.float32))
        weights = {**model.weights, "encoder.embedding_projection.weight": identity.cast(model.dtype)}
        note = "The source does not project its embeddings, so Albert's projection is the identity."
        model = model.extended(replace(model.architecture, encoder=stack), weights, note)
    return with_final_norm_as_layer(model)


def _usage(architecture: Architecture, family: str) -> Usage:
    """The class of the head that the model was last trained for, or the largest one that the weights fill."""
    kinds = {
        "ForSequenceClassification": architecture.classifier,
        "ForQuestionAnswering": architecture.span_head,
        "ForPreTraining": architecture.lm_head and architecture.pair_head,
        "ForMaskedLM": architecture.lm_head,
        "ForNextSentencePrediction": architecture.pair_head and family != "Albert",
    }
    kind = next((kind for kind, fits in kinds.items() if fits), "")
    embeds = architecture.sentence_embedding
    return Usage(
        library="sentence-transformers" if embeds else "transformers",
        task="sentence-similarity" if embeds else _TASKS.get(kind, "feature-extraction"),
        tags=[_MODEL_TYPES.get(family, family.lower()), *(["transformers", "feature-extraction"] if embeds else [])],
        model_class=family + (kind or "Model"),
        loader=f"AutoModel{kind}",
        arguments={} if kind or architecture.pooler else {"add_pooling_layer": False},
    )


def _config(model: Model, family: str) -> Json:
    stack, head = model.architecture.last, model.architecture.lm_head
    config = {
        "model_type": _MODEL_TYPES.get(family, family.lower()),
        "vocab_size": stack.vocabulary,
        "max_position_embeddings": stack.position_offset + stack.positions,
        "type_vocab_size": stack.token_types,
        "num_hidden_layers": stack.layers,
        "hidden_size": stack.width,
        "num_attention_heads": stack.heads,
        "intermediate_size": stack.mlp_width,
        "hidden_act": ACTIVATIONS[stack.activation],
        "layer_norm_eps": stack.epsilon,
        "hidden_dropout_prob": stack.dropout,
        "attention_probs_dropout_prob": stack.attention_dropout,
        "tie_word_embeddings": not head or head.tied,
    }
    if sharing := stack.sharing:
        config |= {
            "embedding_size": stack.embedding_width,
            "num_hidden_groups": sharing.groups,
            "inner_group_num": sharing.inner_layers,
        }
    return config | token_ids(model) | labels(model.architecture.classifier)
