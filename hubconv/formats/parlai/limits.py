"""What ParlAI cannot hold, and which options would change what a model computes."""

from collections.abc import Iterator

from hubconv.formats.parlai.agents import AGENTS, agent_for
from hubconv.formats.parlai.dictionary import unwritable
from hubconv.formats.parlai.opt import variant
from hubconv.model.architecture import Architecture, Stack
from hubconv.model.model import Model
from hubconv.options import BuildOptions, flag
from hubconv.tokenization.byte_pairs import BytePairs

_ALIKE = {
    "width": "widths (embed_dim)",
    "heads": "numbers of heads (attention_heads)",
    "mlp_width": "feed-forward sizes (ffn_embed_dim)",
    "activation": "activations",
    "norm_first": "orders of norms (normalize_before)",
    "embedding_norm": "norms on the embeddings (layernorm_embedding)",
    "embedding_scale": "scales of the embeddings",
}


def refusals(model: Model, options: BuildOptions) -> list[str]:
    architecture = model.architecture
    if architecture.encoder and architecture.decoder:
        reasons = [*_of_the_network(architecture), *_of_the_frame(model)]
    else:
        missing = "decoder" if architecture.encoder else "encoder"
        reasons = [f"it has no {missing}, and ParlAI's generators have both an encoder and a decoder"]
    return list(dict.fromkeys([*reasons, *_of_the_tokenizer(model), *_of_the_options(model, options)]))


def _of_the_network(architecture: Architecture) -> Iterator[str]:
    yield from architecture.differences(_ALIKE)
    for stack in architecture.stacks.values():
        yield from _of_a_stack(stack)
    if not architecture.shared_tokens:
        yield "its encoder and decoder have separate embeddings (share_all_embeddings is off)"
    if not (head := architecture.lm_head):
        yield "it has no head that generates text"
        return
    if not head.tied:
        yield "its decoder has its own output matrix (share_decoder_input_output_embed is off)"
    if head.bias or head.activation:
        yield "its logits have a bias, or a layer of their own"


def _of_a_stack(stack: Stack) -> Iterator[str]:
    if stack.norm_first and stack.embedding_norm:
        yield "it has both pre-norm layers (normalize_before) and layernorm_embedding"
    elif not variant(stack):
        yield "it has pre-norm layers without a final norm, or post-norm layers with one"
    if stack.activation not in ("gelu", "relu"):
        name = "the tanh form of GELU (gelu_accurate)" if stack.activation == "gelu_tanh" else stack.activation
        yield f"its activation is {name}, and ParlAI has only relu and the exact gelu"
    if stack.epsilon != 1e-5:
        yield f"its norms have the epsilon {stack.epsilon:g}, and ParlAI's have 1e-5"
    if stack.token_types or stack.embedding_width or stack.sharing:
        yield "it has token types, embeddings of another width, or layers that share weights"


def _of_the_frame(model: Model) -> Iterator[str]:
    if not agent_for(model):
        frame, start = " ".join(model.tokenizer.frame.single).replace("$A", "text"), " ".join(model.decoder_start)
        agents = " nor ".join(agent.name for agent in AGENTS)
        yield f"it reads '{frame}' and starts its reply with '{start}', which neither {agents} does"


def _of_the_tokenizer(model: Model) -> Iterator[str]:
    tokenizer = model.tokenizer
    if model.target_tokenizer:
        yield "its decoder has a dictionary of its own, and ParlAI has one for both sides"
    if not isinstance(tokenizer, BytePairs):
        yield f"its tokenizer is {tokenizer.summary}, and ParlAI can match only a byte-level BPE"
    elif tokens := unwritable(tokenizer):
        yield f"ParlAI's dictionary file cannot hold its token {tokens[0][:40]!r}"


def _of_the_options(model: Model, options: BuildOptions) -> Iterator[str]:
    needed: dict[str, object] = {}
    if (activation := model.architecture.last.activation) in ("gelu", "relu"):
        needed["activation"] = activation
    if isinstance(model.tokenizer, BytePairs):
        needed["add_prefix_space"] = model.tokenizer.prefix_space
        if model.tokenizer.prefix_space and options.get("dict_tokenizer") == "gpt2":
            yield "--dict-tokenizer gpt2 would add a prefix space even to a text that has one; use bytelevelbpe"
    if agent := agent_for(model):
        needed["model"], needed["retain_bos_emb"] = agent.name, "bos" in agent.start
        needed["history_add_global_end_token"] = agent.end_token or "none"
    for key, value in needed.items():
        if (given := options.get(key, value)) != value:
            yield f"{flag(key)} {given} would change what it computes: leave that out, or give {value}"
