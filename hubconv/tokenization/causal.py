"""The tokenizers of language models. They need no padding token, take no pairs, and may have a chat template."""

from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import ClassVar

from hubconv.containers.archive import Tree
from hubconv.containers.blob import Blob
from hubconv.errors import HubconvError, parsing
from hubconv.tokenization.byte_pairs import BytePairs, read_merges_of
from hubconv.tokenization.folder import GENERIC, Folder
from hubconv.tokenization.pretrained import Pipeline, in_order
from hubconv.tokenization.sentencepiece import SentencePiece, read_model
from hubconv.tokenization.tokenizer import Frame, Json, Tokenizer

_BARE = Frame(("$A",))
_END = "<|endoftext|>"
_ROLES = ("bos", "eos", "unk", "pad")
_GPT_2 = dict.fromkeys(("bos", "eos", "unk"), _END)
_QWEN_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_QWEN_SPLIT = {"type": "Split", "pattern": {"Regex": _QWEN_WORDS}, "behavior": "Isolated", "invert": False}


class _Folder(Folder):
    CLASSES: ClassVar = {
        GENERIC: {},
        **dict.fromkeys(("GPT2", "GPTNeoX"), _GPT_2),
        **dict.fromkeys(("Llama", "CodeLlama"), {"bos": "<s>", "eos": "</s>", "unk": "<unk>"}),  # noqa: RUF024
        "Qwen2": dict.fromkeys(("eos", "unk", "pad"), _END),
    }
    NEEDED: ClassVar = ()


@dataclass(frozen=True, kw_only=True)
class _QwenPairs(BytePairs):
    def stages(self) -> Json:
        stages = super().stages()
        steps = [_QWEN_SPLIT, stages["pre_tokenizer"] | {"use_regex": False}]
        return stages | {"normalizer": {"type": "NFC"}, "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}}


def read_sentencepiece(blob: Blob) -> Tokenizer:
    model = read_model(blob)
    tokens, spec = [piece.piece for piece in model.pieces], model.trainer_spec
    special = {role: tokens[index] for role in _ROLES if 0 <= (index := getattr(spec, f"{role}_id")) < len(tokens)}
    return SentencePiece(
        tokens=tokens, special=special, own_frame=_BARE, model=model, drift=("special-tokens-in-text",)
    )


def read_gpt_2(vocabulary: Blob, merges: Blob) -> Tokenizer:
    with parsing(vocabulary.name, "GPT-2's vocab.json"):
        tokens = in_order(vocabulary.json())
    tokens += [] if _END in tokens else [_END]
    return BytePairs(
        tokens=tokens,
        special=_GPT_2,
        own_frame=_BARE,
        pieces=(),
        merges=read_merges_of(tokens, merges, name=vocabulary.name),
    )


def read_folder(files: Tree) -> Tokenizer:
    with parsing(f"The tokenizer {files.name}", "a transformers tokenizer"):
        folder = _Folder(files, "GPT2" if "vocab.json" in files else GENERIC)
        tokenizer = _of_its_class(folder)
        special = {role: token for role, token in tokenizer.special.items() if role in _ROLES}
        return replace(tokenizer, special=special, chat_templates=_chat_templates(folder))


def is_byte_level(tokenizer: Tokenizer) -> bool:
    if isinstance(tokenizer, Pipeline):
        return "ByteLevel" in str(tokenizer.saved.get("pre_tokenizer"))
    return isinstance(tokenizer, BytePairs)


def is_qwens(tokenizer: Tokenizer) -> bool:
    """Whether it is the pipeline that transformers 5 imposes on every Qwen2 model."""
    stages = tokenizer.stages() if isinstance(tokenizer, Pipeline | BytePairs) else {}
    match stages:
        case {
            "normalizer": {"type": "NFC"},
            "pre_tokenizer": {"pretokenizers": [split, {"type": "ByteLevel", "add_prefix_space": False, **last}]},
            "model": {"merges": _, **model},
        }:
            return split == _QWEN_SPLIT and last.get("use_regex") is False and not model.get("ignore_merges")
    return False


def _of_its_class(folder: Folder) -> Tokenizer:
    files, config = folder.files, folder.config
    if folder.saved:
        frame = Frame(folder.saved_frame().single)
        return Pipeline(saved=folder.saved, own_frame=frame, **folder.with_added(folder.vocabulary()))
    is_llama = folder.kind.endswith("Llama")
    start = [folder.special["bos"]] if config.get("add_bos_token", is_llama) else []
    frame = Frame((*start, "$A", *([folder.special["eos"]] if is_llama and config.get("add_eos_token") else [])))
    if "tokenizer.model" in files and not config:
        return read_sentencepiece(files["tokenizer.model"])
    if is_llama and "tokenizer.model" in files:
        pieces = read_sentencepiece(files["tokenizer.model"])
        return replace(pieces, own_frame=frame, **folder.with_added(pieces.tokens))
    if folder.kind in ("GPT2", "Qwen2") and "vocab.json" in files:
        common = folder.with_added(tokens := in_order(files["vocab.json"].json()))
        merges = read_merges_of(tokens, files["merges.txt"], [token["content"] for token in common["added"]])
        kind, prefix_space = _QwenPairs if folder.kind == "Qwen2" else BytePairs, bool(config.get("add_prefix_space"))
        return kind(pieces=(), merges=merges, prefix_space=prefix_space, own_frame=frame, **common)
    raise HubconvError(
        f"{files.name} holds no tokenizer.json, nor older files of GPT-2's, Qwen's or Llama's tokenizer."
    )


def _chat_templates(folder: Folder) -> dict[str, str]:
    """A template in a file of its own wins over those in tokenizer_config.json."""
    files, stated = folder.files, folder.config.get("chat_template") or []
    names = [name for name in files if PurePosixPath(name).match("additional_chat_templates/*.jinja")]
    templates = {PurePosixPath(name).stem: files[name].text() for name in names}
    if "chat_template.jinja" in files:
        templates["default"] = files["chat_template.jinja"].text()
    listed = [{"name": "default", "template": stated}] if isinstance(stated, str) else stated
    return templates or {str(entry["name"]): str(entry["template"]) for entry in listed}
