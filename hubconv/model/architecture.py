"""What a model computes, and the named weight slots that follow from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from hubconv.containers.tensor import Shape
from hubconv.errors import HubconvError

Activation = Literal["gelu", "gelu_tanh", "relu", "tanh", "linear", "relu_squared", "swiglu"]


@dataclass(frozen=True, kw_only=True)
class Sharing:
    """ALBERT's reuse of weights. Step i of the stack runs the group i × groups // steps, all of its layers in turn."""

    groups: int
    inner_layers: int


@dataclass(frozen=True, kw_only=True)
class Rotary:
    """Positions as rotations of queries and keys. Channel i of a head is paired with the one half a head later."""

    base: float
    scaling: dict[str, Any] | None = None  # for longer texts, as transformers' rope_scaling has it


@dataclass(frozen=True, kw_only=True)
class Stack:
    """Embeddings, and a run of transformer layers."""

    vocabulary: int
    positions: int
    position_offset: int = 0  # rows of the table that come before the first token's
    sinusoidal: bool = False  # positions are fairseq's sines and cosines, and have no slot
    rotary: Rotary | None = None  # in place of a table of positions
    token_types: int = 0
    embedding_scale: bool = False  # token embeddings are multiplied by the root of the width
    embedding_width: int | None = None  # if set, embeddings are this wide, and a linear layer follows their norm
    layers: int  # with `sharing`, the number of steps
    sharing: Sharing | None = None
    width: int
    heads: int
    key_heads: int | None = None  # if set, there are this many heads of keys and values, each for a run of query heads
    head_width: int | None = None  # if set, heads need not share out the width
    head_norms: bool = False  # each head's queries and keys are normalised, before they are rotated
    window: int | None = None  # if set, a token sees this many, itself included
    mlp_width: int
    activation: Activation  # swiglu has a third matrix, the gate
    biases: Literal["all", "qkv", "none"] = "all"  # of a layer's matrices
    rms_norm: bool = False  # norms neither centre nor have a bias
    epsilon: float
    norm_first: bool  # a layer's norms come before attention and the MLP, not after
    embedding_norm: bool
    final_norm: bool
    dropout: float = 0.1
    attention_dropout: float = 0.1
    activation_dropout: float = 0.0

    def __post_init__(self) -> None:
        if not self.head_width and self.width % self.heads:
            raise HubconvError(f"The config gives {self.heads} heads, which do not divide the width {self.width}.")
        if self.heads % (self.key_heads or 1):
            raise HubconvError(f"The config gives {self.heads} heads, which {self.key_heads} groups cannot share.")

    @property
    def stored_layers(self) -> int:
        """With `sharing`, layer i of group g has the slots of number g × inner_layers + i."""
        return self.sharing.groups * self.sharing.inner_layers if self.sharing else self.layers


@dataclass(frozen=True, kw_only=True)
class LanguageHead:
    """Scores each token of the vocabulary."""

    activation: Activation | None  # of a dense layer that, with a norm, comes first; None if there is none
    tied: bool  # its matrix is the token embedding
    bias: bool = True


@dataclass(frozen=True, kw_only=True)
class Classifier:
    """Scores a text's labels from the pooler, or if `dense`, from a dense layer of its own and tanh."""

    labels: tuple[str, ...]
    dense: bool
    problem: str | None = None  # transformers' problem_type, which says what the scores mean

    @property
    def summary(self) -> str:
        return f"classifier of {len(self.labels)} labels" if len(self.labels) > 1 else "regression"


@dataclass(frozen=True, kw_only=True)
class Architecture:
    encoder: Stack | None = None
    decoder: Stack | None = None  # attends to the encoder, if there is one
    shared_tokens: bool = False  # the decoder uses the encoder's token embedding, and has no slot for one
    pooler: bool = False  # a dense layer and tanh on the first token
    lm_head: LanguageHead | None = None
    pair_head: Literal["next sentence", "sentence order"] | None = None  # two classes, from the pooler
    classifier: Classifier | None = None  # on the first token; after a decoder, on the last
    span_head: bool = False  # scores each token as the start and as the end of an answer
    sentence_embedding: bool = False  # the mean over a text's tokens, scaled to length 1

    @property
    def stacks(self) -> dict[str, Stack]:
        return {name: stack for name, stack in (("encoder", self.encoder), ("decoder", self.decoder)) if stack}

    @property
    def first(self) -> Stack:
        """The stack that reads the input."""
        return next(iter(self.stacks.values()))

    @property
    def last(self) -> Stack:
        """The stack that the heads sit on."""
        return list(self.stacks.values())[-1]

    @property
    def is_causal(self) -> bool:
        """Whether it is a decoder alone, which continues a text."""
        return self.encoder is None

    @property
    def has_two_gelus(self) -> bool:
        """Whether it is NeMo's BERT with the tanh form in its layers, and the erf form in its LM head."""
        stack, head = self.last, self.lm_head
        return bool(head and (stack.activation, head.activation, stack.position_offset) == ("gelu_tanh", "gelu", 0))

    @property
    def heads(self) -> dict[str, str]:
        """What each head is, by the runners' name for its output."""
        heads = [
            ("pooler_output", self.pooler and "pooler"),
            ("logits", self.lm_head and self.decoder and "text generation"),
            ("mlm_logits", self.lm_head and not self.decoder and "masked language model"),
            ("nsp_logits", self.pair_head),
            ("class_logits", self.classifier and self.classifier.summary),
            ("span_logits", self.span_head and "answer span"),
            ("sentence_embedding", self.sentence_embedding and "mean-pooled sentence embedding"),
        ]
        return {output: name for output, name in heads if name}

    def heads_lacking_in(self, other: Architecture) -> dict[str, str]:
        return {output: name for output, name in self.heads.items() if output not in other.heads}

    def differences(self, traits: Mapping[str, str]) -> list[str]:
        """Refusals, for a target with one value for both stacks. `traits` has a plural for each such field."""
        differing = (words for key, words in traits.items() if getattr(self.first, key) != getattr(self.last, key))
        return [f"its encoder and decoder have different {words}" for words in differing]

    def slots(self) -> dict[str, Shape]:
        """Every weight by name. A linear weight is (out, in)."""
        slots: dict[str, Shape] = {}
        for name, stack in self.stacks.items():
            slots |= _within(name, _stack(stack, attends_across=name == "decoder" and self.encoder is not None))
        if self.shared_tokens:
            del slots["decoder.tokens.weight"]
        width = self.last.width
        if self.pooler:
            slots |= _linear("pooler", width, width)
        if self.lm_head:
            slots |= _within("lm_head", _language_head(self.lm_head, self.last))
        if self.pair_head:
            slots |= _linear("pair_head", 2, width)
        if self.classifier:
            slots |= _linear("classifier.dense", width, width) if self.classifier.dense else {}
            slots |= _linear("classifier.output", len(self.classifier.labels), width)
        if self.span_head:
            slots |= _linear("span_head", 2, width)
        return slots


def _stack(stack: Stack, attends_across: bool) -> dict[str, Shape]:
    width, narrow = stack.width, stack.embedding_width or stack.width
    positions = 0 if stack.sinusoidal or stack.rotary else stack.position_offset + stack.positions
    tables = {"tokens": stack.vocabulary, "positions": positions, "token_types": stack.token_types}
    slots: dict[str, Shape] = {f"{name}.weight": (rows, narrow) for name, rows in tables.items() if rows}
    if stack.embedding_norm:
        slots |= _norm("embedding_norm", narrow)
    if stack.embedding_width:
        slots |= _linear("embedding_projection", width, narrow)
    attention = _attention(stack)
    layer = _within("attention", attention) | _within("cross_attention", attention if attends_across else {})
    layer |= _within("mlp", _mlp(stack))
    for index in range(stack.stored_layers):
        slots |= _within(f"layers.{index}", layer)
    if stack.final_norm:
        slots |= _norm("final_norm", width, not stack.rms_norm)
    return slots


def _attention(stack: Stack) -> dict[str, Shape]:
    width, head = stack.width, stack.head_width or stack.width // stack.heads
    slots = _norm("norm", width, not stack.rms_norm)
    for name, heads in (("query", stack.heads), ("key", stack.key_heads), ("value", stack.key_heads)):
        slots |= _linear(name, (heads or stack.heads) * head, width, stack.biases != "none")
    for name in ("query_norm", "key_norm") if stack.head_norms else ():
        slots |= _norm(name, head, not stack.rms_norm)
    return slots | _linear("output", width, stack.heads * head, stack.biases == "all")


def _mlp(stack: Stack) -> dict[str, Shape]:
    slots, bias = _norm("norm", stack.width, not stack.rms_norm), stack.biases == "all"
    for name in ("gate", "up") if stack.activation == "swiglu" else ("up",):
        slots |= _linear(name, stack.mlp_width, stack.width, bias)
    return slots | _linear("down", stack.width, stack.mlp_width, bias)


def _language_head(head: LanguageHead, stack: Stack) -> dict[str, Shape]:
    narrow = stack.embedding_width or stack.width
    slots = _linear("dense", narrow, stack.width) | _norm("norm", narrow) if head.activation else {}
    slots |= {} if head.tied else {"output.weight": (stack.vocabulary, narrow)}
    return slots | ({"output.bias": (stack.vocabulary,)} if head.bias else {})


def _within(prefix: str, slots: dict[str, Shape]) -> dict[str, Shape]:
    return {f"{prefix}.{name}": shape for name, shape in slots.items()}


def _linear(name: str, outputs: int, inputs: int, bias: bool = True) -> dict[str, Shape]:
    return {f"{name}.weight": (outputs, inputs)} | ({f"{name}.bias": (outputs,)} if bias else {})


def _norm(name: str, width: int, bias: bool = True) -> dict[str, Shape]:
    return {f"{name}.weight": (width,)} | ({f"{name}.bias": (width,)} if bias else {})
