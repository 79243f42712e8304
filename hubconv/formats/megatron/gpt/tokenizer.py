"""The tokenizer of a language model: given by the user, packaged, lying beside the checkpoint, or named on the Hub."""

from functools import partial

from hubconv.containers.archive import Tree
from hubconv.errors import HubconvError
from hubconv.formats.megatron.config import Config
from hubconv.formats.megatron.gpt.special import configured
from hubconv.source import Source
from hubconv.tokenization import causal
from hubconv.tokenization.tokenizer import Tokenizer

_GPT_2 = "openai-community/gpt2"
_OPTIONS = {"sentencepiece": "--spm FILE", "gpt2": "--vocab FILE and --merges FILE"}


def read_tokenizer(source: Source, config: Config) -> tuple[Tokenizer, bool]:
    """The tokenizer, and whether the checkpoint itself holds it."""
    own, given = _packaged(config), _given(source)
    if own and given and (given.tokens[: len(own.tokens)] != own.tokens):
        raise HubconvError(
            "The given tokenizer does not fit the checkpoint, which holds its own. Leave the option out."
        )
    tokenizer, kind = given or own or _elsewhere(source, config), _kind(config)
    if kind in _OPTIONS and causal.is_byte_level(tokenizer) != (kind == "gpt2"):
        raise HubconvError(
            f"The checkpoint says that its tokenizer is of the kind {kind}, and this one is not. "
            f"Supply it with {_OPTIONS[kind]}."
        )
    return configured(tokenizer, config), own is not None


def _given(source: Source) -> Tokenizer | None:
    if "tokenizer" in source.options:
        return causal.read_folder(source.tokenizer())
    if model := source.given("spm"):
        return causal.read_sentencepiece(model)
    vocabulary, merges = source.given("vocab"), source.given("merges")
    if bool(vocabulary) != bool(merges):
        raise HubconvError("GPT-2's tokenizer needs both --vocab vocab.json and --merges merges.txt.")
    return causal.read_gpt_2(vocabulary, merges) if vocabulary and merges else None


def _packaged(config: Config) -> Tokenizer | None:
    folder, kind = _folder(config), _kind(config)
    if kind == "sentencepiece":
        model = config.packaged("tokenizer.model", "tokenizer.model_path") or folder.get("tokenizer.model")
        return causal.read_sentencepiece(model) if model else None
    if kind == "gpt2":
        vocabulary = config.packaged("tokenizer.vocab_file") or folder.get("vocab.json")
        merges = config.packaged("tokenizer.merge_file", "tokenizer.merges_file") or folder.get("merges.txt")
        return causal.read_gpt_2(vocabulary, merges) if vocabulary and merges else None
    return causal.read_folder(folder) if kind == "transformers" and folder else None


def _elsewhere(source: Source, config: Config) -> Tokenizer:
    kind, name, beside = _kind(config), _name(config), partial(config.located.beside, source)
    if kind == "sentencepiece" and (model := beside("spm", "tokenizer.model")):
        return causal.read_sentencepiece(model)
    if kind == "gpt2":
        if (vocabulary := beside("vocab", "vocab.json")) and (merges := beside("merges", "merges.txt")):
            return causal.read_gpt_2(vocabulary, merges)
        if config.writer == "NeMo" and not config.settings.text("tokenizer.vocab_file"):
            return causal.read_folder(source.tokenizer(_GPT_2))
    if kind == "transformers" and (name == "gpt2" or (name.count("/") == 1 and name[0] not in "./~")):
        return causal.read_folder(source.tokenizer(_GPT_2 if name == "gpt2" else name))
    lack = (
        "does not hold its tokenizer" if kind in (*_OPTIONS, "transformers") else "has no tokenizer that hubconv reads"
    )
    raise HubconvError(
        f"The checkpoint {lack} (its kind is {kind[:40] or 'not recorded'}). "
        f"Supply it with {_OPTIONS.get(kind, '--tokenizer and a folder or a Hub name')}."
    )


def _kind(config: Config) -> str:
    """sentencepiece, gpt2, transformers, or else the config's own word."""
    keys = {
        "NeMo": ("tokenizer.library", "tokenizer.type"),
        "NeMo 2": ("tokenizer._target_",),
        "Megatron-LM": ("tokenizer_type",),
        "Megatron-Bridge": ("tokenizer.tokenizer_type",),
    }
    word, *name = (config.settings.text(key) for key in keys[config.writer])
    if "sentencepiece" in word.lower() or word == "Llama2Tokenizer":
        return "sentencepiece"
    has_files = config.packaged("tokenizer.vocab_file") and _name(config) in ("gpt2", "nemo_tokenizer")
    if "GPT2BPETokenizer" in (word, *name) or name == ["megatron-gpt-345m"] or has_files:
        return "gpt2"
    is_transformers = word.endswith(("huggingface", "HuggingFaceTokenizer", "SFTTokenizer", ".AutoTokenizer"))
    return "transformers" if is_transformers else " ".join([word.rpartition(".")[2], *name]).strip()


def _name(config: Config) -> str:
    keys = ("tokenizer.pretrained_model_name", "tokenizer.type", "tokenizer.tokenizer_model", "tokenizer_model")
    return next(filter(None, map(config.settings.text, keys)), "")


def _folder(config: Config) -> Tree:
    if config.writer == "NeMo 2":
        return config.located.files.under(f"context/{_name(config).rpartition('/')[2] or 'nemo_tokenizer'}")
    return config.located.files.under("tokenizer")
