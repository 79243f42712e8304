"""Settings that change the function in ways that hubconv has no exact mapping for. Many leave no trace in tensors."""

import re

from hubconv.formats.megatron.config import Config

_OFF = {
    "a mixture of experts": "num_experts num_moe_experts",
    "FP8 (if only the arithmetic was, add --set fp8=false)": "fp8",
    "FP8 or FP4": "fp8_param fp8_param_gather fp4 fp4_param fp4_param_gather",
    "another kind of attention": (
        "multi_latent_attention attention_output_gate experimental_attention_variant softmax_scale qk_l2_norm "
        "attn_logit_softcapping headscale"
    ),
    "layers that differ from each other": (
        "is_hybrid_model hybrid_layer_pattern hybrid_override_pattern heterogeneous_block_specs no_rope_freq "
        "heterogeneous_layers_config_path heterogeneous_layers_config_encoded_json window_attn_skip_freq drop_layers"
    ),
    "multi-token prediction": "mtp_num_layers",
    "another residual stream": "apply_residual_connection_post_layernorm enable_mhc_connections wide_residual",
    "scaled embeddings or logits": "use_mup apply_embedding_scaling final_logit_softcapping",
    "another activation": (
        "squared_relu quick_geglu glu_linear_offset activation_func_clamp_value activation_func_tanh_clamp_scale "
        "activation_func_tanh_clamp_scale_linear"
    ),
    "another order of rows in the MLP": "moe_mlp_glu_interleave_size",
    "changes that hubconv cannot follow": "mcore_customization_config restore_modelopt_state",
    "an adapter, which must be merged first": "model_transform",
}
# Gemma and others change the function in their code. These classes and layer specs do not.
_PLAIN_CLASS = re.compile(
    r"nemo\.collections\.llm\.gpt\.model\.(base|llama|llama_nemotron|mistral|phi3mini|qwen[23])\.(?!Llama4|MLPerf)\w+"
    r"|megatron\.bridge\.models\.(gpt_provider|(llama|qwen|mistral)\.\3_provider)\.(?!Llama4)\w+"
    r"|megatron\.(bridge\.models\.gpt\.\w+|training\.models\.gpt)\.(Bridge)?GPTModelConfig"
)
_SPEC = "transformer_layer_spec._target_"
_PLAIN_SPEC = re.compile(r"(nemo|megatron)\.[\w.]+\.(default|local|transformer_engine(_full)?)_layer_spec")


def check_limits(config: Config) -> None:
    """Refuses with every reason at once, those that were noted on the way too."""
    settings = config.settings
    for what, keys in _OFF.items():
        settings.refusals += [f"{key} is set: {what}" for key in keys.split() if settings.get(key)]
    settings.allow("softmax_type", "vanilla")
    settings.allow("rotary_percentage" if config.writer == "NeMo" else "rotary_percent", 1)
    if config.writer == "NeMo":
        _of_nemo_1(config)
    elif config.writer == "Megatron-LM":
        settings.allow("spec", ["local"])
        settings.allow("ckpt_format", "torch", "torch_dist", "zarr")
    else:
        _of_a_class(config)
    settings.check_refusals(most=20)


def _of_nemo_1(config: Config) -> None:
    settings = config.settings
    settings.allow("name", "", "te_gpt", "megatron_gpt_full_te_layer_autocast")
    settings.allow("peft.peft_scheme", "none", False)
    if not settings.switch("mcore_gpt", False):
        settings.allow("transformer_block_type", "pre_ln")
        settings.allow("attention_type", "multihead")
        settings.allow("normalize_attention_scores", True)
        settings.allow("position_embedding_type", "learned_absolute")
        settings.allow("activation", "gelu")


def _of_a_class(config: Config) -> None:
    settings = config.settings
    settings.allow("checkpoint.ckpt_format", "torch", "torch_dist", "zarr")
    if settings.get("peft"):
        settings.refusals.append("peft is set: an adapter, which must be merged first")
    for name in filter(None, map(settings.text, ("_target_", "model_class"))):
        if not _PLAIN_CLASS.fullmatch(name):
            settings.refusals.append(f"its class is {name[:120]}, whose code hubconv does not know")
    if settings.get("transformer_layer_spec") and not _PLAIN_SPEC.fullmatch(spec := settings.text(_SPEC, "of its own")):
        settings.refusals.append(f"its transformer_layer_spec is {spec[:120]}, whose code hubconv does not know")
