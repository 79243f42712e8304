"""What a language model computes, from each writer's spelling of the settings."""

from typing import NamedTuple

from hubconv.formats.megatron.config import Config
from hubconv.formats.megatron.gpt.rotary import read_rotary
from hubconv.formats.settings import Settings
from hubconv.model.architecture import Activation, Stack


class Spelled(NamedTuple):
    """All that the writers spell in different ways."""

    activation: Activation
    key_heads: int
    all_biases: bool
    qkv_bias: bool
    tied: bool
    length: int


def read_stack(config: Config) -> tuple[Stack, bool]:
    """The decoder, with a vocabulary of 0, and whether its output matrix is its embedding."""
    settings = config.settings
    heads, width = settings.count("num_attention_heads"), settings.count("hidden_size")
    spelled = {"Megatron-LM": _of_args, "NeMo": _of_nemo_1}.get(config.writer, _of_a_class)(settings, heads)
    settings.allow("normalization", "LayerNorm", "RMSNorm", "layernorm", "rmsnorm", "layernorm1p")
    rotary = read_rotary(config)
    stack = Stack(
        vocabulary=0,
        # Without a table, the length of training can be less than what the model was made for.
        positions=max(spelled.length, settings.count("max_position_embeddings", 1) if rotary else 0),
        rotary=rotary,
        layers=settings.count("num_layers"),
        width=width,
        heads=heads,
        key_heads=spelled.key_heads,
        head_width=settings.count("kv_channels", max(1, width // heads)),
        head_norms=settings.switch("qk_layernorm", False),
        window=_window(settings),
        mlp_width=settings.count("ffn_hidden_size", 4 * width),
        activation=spelled.activation,
        biases="all" if spelled.all_biases else "qkv" if spelled.qkv_bias else "none",
        rms_norm=settings.text("normalization").lower() == "rmsnorm",
        epsilon=settings.fraction("layernorm_epsilon", settings.fraction("norm_epsilon", 1e-5)),
        norm_first=True,
        embedding_norm=False,
        final_norm=True,
        dropout=settings.fraction("hidden_dropout", 0.1),
        attention_dropout=settings.fraction("attention_dropout", 0.1),
    )
    if rotary and (stack.head_width or 0) % 2:
        settings.refusals.append(f"kv_channels is {stack.head_width}, and rotary positions need pairs")
    return stack, spelled.tied


def gains_are_less_one(settings: Settings) -> bool:
    switches = [settings.switch(key, False) for key in ("layernorm_zero_centered_gamma", "apply_layernorm_1p")]
    return any(switches) or settings.text("normalization") == "layernorm1p"


def _of_args(settings: Settings, heads: int) -> Spelled:
    gelu = _gelu(settings.switch("bias_gelu_fusion", True))  # megatron-core never sees openai_gelu
    is_grouped = settings.switch("group_query_attention", False)
    return Spelled(
        activation="swiglu" if settings.switch("swiglu", False) else gelu,
        key_heads=settings.count("num_query_groups", heads) if is_grouped else heads,
        all_biases=settings.switch("add_bias_linear", True),
        qkv_bias=settings.switch("add_qkv_bias", False),
        tied=not settings.switch("untie_embeddings_and_output_weights", False),
        length=settings.count("max_position_embeddings"),
    )


def _of_nemo_1(settings: Settings, heads: int) -> Spelled:
    settings.allow("activation", "gelu", "swiglu", "fast-swiglu")
    gelu = _gelu(settings.switch("bias_activation_fusion", True) | settings.switch("openai_gelu", False))
    is_mcore = settings.switch("mcore_gpt", False)
    return Spelled(
        activation="swiglu" if settings.text("activation").endswith("swiglu") else gelu,
        key_heads=settings.count("num_query_groups", heads),
        all_biases=settings.switch("bias", True),
        qkv_bias=settings.switch("qkv_bias", False),
        tied=settings.switch("share_embeddings_and_output_weights", True),
        length=settings.count("encoder_seq_length" if is_mcore else "max_position_embeddings"),
    )


def _of_a_class(settings: Settings, heads: int) -> Spelled:
    """Megatron-Bridge and NeMo 2 store a dataclass with megatron-core's own names."""
    key = "activation_func._target_" if isinstance(settings.get("activation_func"), dict) else "activation_func"
    function, is_gated = settings.text(key, "gelu").rpartition(".")[2], settings.switch("gated_linear_unit", False)
    if function not in (("silu",) if is_gated else ("gelu", "openai_gelu")):
        settings.refusals.append(f"activation_func is {function[:40]}, with{'' if is_gated else 'out'} a gate")
    gelu = _gelu(settings.switch("bias_activation_fusion", False) or function == "openai_gelu")
    return Spelled(
        activation="swiglu" if is_gated else gelu,
        key_heads=settings.count("num_query_groups", heads),
        all_biases=settings.switch("add_bias_linear", True),
        qkv_bias=settings.switch("add_qkv_bias", False),
        tied=settings.switch("share_embeddings_and_output_weights", True),
        length=settings.count("seq_length"),
    )


def _gelu(is_tanh: bool) -> Activation:
    """The fused kernel has the tanh form."""
    return "gelu_tanh" if is_tanh else "gelu"


def _window(settings: Settings) -> int | None:
    match settings.get("window_size"):
        case None | False | [-1, 0]:
            return None
        case [int(earlier), 0] if earlier >= 0:
            return earlier + 1
    settings.refusals.append("window_size is not a number of earlier tokens followed by 0")
    return None
