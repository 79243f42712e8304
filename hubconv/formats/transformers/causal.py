"""Language models: GPT2 with a table of positions, and else Llama or the relative that has what Llama lacks."""

from dataclasses import replace

from hubconv.errors import HubconvError
from hubconv.formats.plan import Usage
from hubconv.formats.transformers import names
from hubconv.formats.transformers.layout import ACTIVATIONS, Layout, token_ids
from hubconv.model import mapping
from hubconv.model.architecture import Stack
from hubconv.model.model import Model
from hubconv.tokenization.causal import is_qwens
from hubconv.tokenization.tokenizer import Json

_MOST_NEW_TOKENS = 1024
_OF_SAMPLING = ("temperature", "top_k", "top_p", "min_p", "typical_p")


def refusals(model: Model) -> list[str]:
    stack = model.architecture.last
    if not stack.rotary:
        reasons = {
            "RMSNorm": stack.rms_norm,
            "a gated MLP": stack.activation == "swiglu",
            "matrices without biases": stack.biases != "all",
            "grouped queries": stack.key_heads != stack.heads,
            "heads that do not share out the width": stack.heads * (stack.head_width or 0) != stack.width,
            "norms on queries and keys": stack.head_norms,
            "a sliding window": bool(stack.window),
        }
        return [f"it has {what} with learned positions, unlike GPT2" for what, holds in reasons.items() if holds]
    reasons = {
        "LayerNorm": not stack.rms_norm,
        "an MLP without SwiGLU": stack.activation != "swiglu",
        "both a sliding window and biases": bool(stack.window) and stack.biases != "none",
        "both a sliding window and norms on queries and keys": bool(stack.window) and stack.head_norms,
        "both biases in its MLP and norms on queries and keys": stack.biases == "all" and stack.head_norms,
    }
    classes = "Llama, Qwen2, Qwen3 and Mistral"
    return [f"it has {what} with rotary positions, unlike {classes}" for what, holds in reasons.items() if holds]


def layout(model: Model) -> Layout:
    family = _family(model)
    stack, head = model.architecture.last, model.architecture.lm_head
    weights = dict(model.weights)
    if stack.biases == "qkv" and family != "Qwen2":  # the others have a bias on all four matrices of attention or none
        larger = replace(model.architecture, decoder=replace(stack, biases="all"))
        note = f"The source has no bias on the output of attention, so that of {family} is zeros."
        filled = model.extended(larger, weights, note)
        weights |= {slot: tensor for slot, tensor in filled.weights.items() if slot.endswith("attention.output.bias")}
        model = replace(model, notes=filled.notes)
    config = {
        "model_type": family.lower(),
        "vocab_size": stack.vocabulary,
        **(_gpt_2(stack) if family == "GPT2" else _llama(stack, family)),
        "tie_word_embeddings": bool(head and head.tied),
        # A class would fill a missing id with that of another model's tokenizer.
        **dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id")),
        **token_ids(model),
    }
    name = "GPT2LMHeadModel" if family == "GPT2" else f"{family}ForCausalLM"
    details = {"chat": "yes"} if "default" in model.tokenizer.chat_templates else {}
    tags = [family.lower(), *(["conversational"] if "chat" in details else [])]
    usage = Usage("transformers", "text-generation", tags, name, "AutoModelForCausalLM", details=details)
    tensors = mapping.write(names.GPT_2 if family == "GPT2" else names.LLAMA, weights)
    return Layout(model, tensors, config, usage, {}, generation_config(model))


def generation_config(model: Model) -> Json:
    """A checkpoint has no settings of search, so it is greedy unless the user's file says otherwise."""
    ids, stack = token_ids(model), model.architecture.last
    for key, value in model.generation.items():
        stated = value if isinstance(value, list) else [value]
        if key.endswith("_token_id") and not all(i is None or i in range(stack.vocabulary) for i in stated):
            raise HubconvError(f"--generation-config has a {key} that is not the id of a token.")
        if key in ids and ids[key] not in stated:
            raise HubconvError(f"--generation-config must keep the {key} {ids[key]}, which is the tokenizer's.")
        if key in _OF_SAMPLING and value is not None and not model.generation.get("do_sample"):
            raise HubconvError(f'--generation-config has {key}, which needs "do_sample": true.')
    if isinstance(temperature := model.generation.get("temperature"), int | float) and temperature <= 0:
        raise HubconvError("--generation-config must have a temperature above 0.")
    # With max_length, version 5 would warn whoever passes max_new_tokens.
    limit = {} if "max_length" in model.generation else {"max_new_tokens": min(stack.positions // 2, _MOST_NEW_TOKENS)}
    return {"pad_token_id": ids["eos_token_id"], **ids, "do_sample": False, **limit, **model.generation}


def _family(model: Model) -> str:
    stack = model.architecture.last
    if not stack.rotary:
        return "GPT2"
    if stack.head_norms:
        return "Qwen3"
    if stack.window:
        return "Mistral"
    return "Qwen2" if stack.biases == "qkv" and is_qwens(model.tokenizer) else "Llama"


def _gpt_2(stack: Stack) -> Json:
    return {
        "n_positions": stack.positions,
        "n_layer": stack.layers,
        "n_embd": stack.width,
        "n_head": stack.heads,
        "n_inner": stack.mlp_width,
        "activation_function": ACTIVATIONS[stack.activation],
        "layer_norm_epsilon": stack.epsilon,
        "embd_pdrop": stack.dropout,
        "resid_pdrop": stack.dropout,
        "attn_pdrop": stack.attention_dropout,
    }


def _llama(stack: Stack, family: str) -> Json:
    assert stack.rotary
    own: dict[str, Json] = {
        "Llama": {"attention_bias": stack.biases != "none", "mlp_bias": stack.biases == "all"},
        "Qwen2": {"use_sliding_window": False},
        "Qwen3": {"attention_bias": stack.biases != "none", "use_sliding_window": False},
        "Mistral": {"sliding_window": stack.window},
    }
    return {
        "max_position_embeddings": stack.positions,
        "num_hidden_layers": stack.layers,
        "hidden_size": stack.width,
        "num_attention_heads": stack.heads,
        "num_key_value_heads": stack.key_heads,
        "head_dim": stack.head_width,
        "intermediate_size": stack.mlp_width,
        "hidden_act": "silu",
        "rms_norm_eps": stack.epsilon,
        "attention_dropout": stack.attention_dropout,
        "rope_theta": stack.rotary.base,  # the spelling that versions 4 and 5 both read
        "rope_scaling": stack.rotary.scaling,
        **own[family],
    }
