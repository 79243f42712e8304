"""Reads a language model into the neutral model."""

from collections.abc import Iterator
from dataclasses import replace

from hubconv.errors import HubconvError
from hubconv.formats.megatron import names
from hubconv.formats.megatron.checkpoint import Checkpoint
from hubconv.formats.megatron.config import Config, given_tokenizer
from hubconv.formats.megatron.gpt.limits import check_limits
from hubconv.formats.megatron.gpt.rotary import paired_by_halves
from hubconv.formats.megatron.gpt.stack import gains_are_less_one, read_stack
from hubconv.formats.megatron.gpt.tokenizer import read_tokenizer
from hubconv.formats.settings import Settings, citing
from hubconv.model import mapping
from hubconv.model.architecture import Architecture, LanguageHead, Stack
from hubconv.model.model import Model
from hubconv.model.rules import Interleaved, MinusOne, Rule
from hubconv.source import Source
from hubconv.tokenization.tokenizer import Tokenizer

_STATED_ROWS = ("vocab_size", "override_vocab_size", "padded_vocab_size")


def read(source: Source, config: Config) -> Model:
    settings = config.settings
    with settings.cited():
        stack, is_tied = read_stack(config)
    check_limits(config)
    checkpoint = Checkpoint(config)
    ledger, body = checkpoint.ledger, checkpoint.body("language model")
    tokenizer, is_own = read_tokenizer(source, config)
    with settings.cited():
        stack = replace(stack, vocabulary=len(tokenizer.tokens), layers=checkpoint.layers())
    architecture = Architecture(decoder=stack, lm_head=LanguageHead(activation=None, tied=is_tied, bias=False))

    ledger.drop_matching(source.options.get("drop", []))
    is_trusted = is_own or "vocab_size" in source.options.get("set", {})
    with citing("tokenizer", given_tokenizer(source)):
        _check_rows(checkpoint, settings, ledger[body + names.WORDS].shape[0], stack.vocabulary, is_trusted)
    _set_aside(checkpoint, body, stack.vocabulary, is_tied)
    with settings.cited():
        weights = mapping.read(_table(checkpoint, settings, body, stack), ledger, architecture.slots())
        ledger.close()
    if stack.rotary and stack.head_width and settings.switch("rotary_interleaved", False):
        weights = paired_by_halves(weights, stack.head_width)
    notes = tuple(_notes(config, stack, tokenizer))
    settings.check_overrides()
    return Model(
        architecture=architecture,
        weights=weights,
        tokenizer=tokenizer,
        ledger=ledger,
        origin=f"{config.writer} GPT",
        layout=checkpoint.layout,
        iteration=config.iteration,
        notes=notes,
    )


def _table(checkpoint: Checkpoint, settings: Settings, body: str, stack: Stack) -> mapping.Table:
    gain = MinusOne() if gains_are_less_one(settings) else Rule()
    qkv = Interleaved(stack.key_heads or stack.heads)
    if body.endswith("language_model."):
        qkv = Interleaved(checkpoint.ranks) if settings.switch("megatron_legacy", False) else qkv
        return mapping.within("", body, names.classic_gpt(qkv, gain))
    if stack.mlp_width % checkpoint.ranks:
        raise HubconvError(f"The config's ffn_hidden_size is {stack.mlp_width}, which the ranks cannot share.")
    # Each rank file has its own gate and then its own up. A distributed checkpoint has them whole.
    gated = Interleaved(checkpoint.ranks) if stack.activation == "swiglu" else None
    local_norms = f"{body}decoder.layers.0.input_layernorm.weight" in checkpoint.ledger
    return mapping.within("", body, names.mcore_gpt(qkv, gain, gated, local_norms))


def _check_rows(checkpoint: Checkpoint, settings: Settings, rows: int, tokens: int, is_trusted: bool) -> None:
    """A stated size explains spare rows. But with a tokenizer from elsewhere, many of them mean that it is another."""
    stated = [size for key in _STATED_ROWS if (size := settings.count(key, tokens)) >= tokens]
    has_few_spare = rows - tokens <= rows / 16
    sizes = [tokens, *stated] if is_trusted or has_few_spare else [tokens]
    if rows not in (*sizes, *map(checkpoint.padded, sizes)):
        advice = "Supply the tokenizer that the model was trained with, and all its added tokens."
        spare = f" If the other rows are indeed spare, add --set vocab_size={rows}." * (rows > tokens)
        raise HubconvError(
            f"The tokenizer does not fit the weights: its {tokens} tokens are padded to {checkpoint.padded(tokens)} "
            f"rows, and the embedding has {rows}.\n{advice}{spare}"
        )


def _set_aside(checkpoint: Checkpoint, body: str, tokens: int, is_tied: bool) -> None:
    ledger, words, output = checkpoint.ledger, body + names.WORDS, f"{body}output_layer.weight"
    if is_tied:  # the last stage of a pipeline has a copy
        ledger.drop_copy(output, words)
        ledger.drop_copy(f"{body.removesuffix('language_model.')}word_embeddings.weight", words)
    checkpoint.drop_padding((output, words), ledger[words].shape[0], tokens)


def _notes(config: Config, stack: Stack, tokenizer: Tokenizer) -> Iterator[str]:
    settings = config.settings
    if config.iteration is not None:
        yield f"This is the model at iteration {config.iteration} of its training."
    if config.writer == "Megatron-Bridge" and stack.rotary and settings.get("max_position_embeddings") is None:
        yield (
            f"The checkpoint records only the length of its training, {stack.positions} tokens. "
            "The model may have been made for more, which --set max_position_embeddings would state."
        )
    if gains_are_less_one(settings):
        yield "The norms' gains were stored less 1. They are float32 here, and loading in half precision rounds them."
    skips_start = config.writer.startswith("NeMo") and not settings.recorded("tokenizer.include_special_tokens")
    if skips_start and tokenizer.frame.single[0] != "$A":
        yield "The tokenizer puts its start token before a text, which NeMo leaves to the data set."
    if isinstance(settings.recorded("tokenizer.chat_template"), dict):
        yield "The chat template is in NeMo's own notation, which transformers does not read, and is left out."
