"""The tokenizers of language models, run by their own libraries on the raw files."""

import json
import re
from collections.abc import Mapping
from typing import Any

from hubconv.containers.blob import Blob
from hubconv.formats.megatron.run.gpt_files import tokenizer_files
from hubconv.formats.megatron.run.saved import Saved
from hubconv.source import Source

_END = "<|endoftext|>"
_ROLES = ("unk", "pad", "eos", "bos")
_ASSUMED = {  # by transformers' classes
    "GPT": {"bos": _END, "eos": _END, "unk": _END},
    "Qwen2": {"pad": _END, "eos": _END, "unk": _END},
    "Llama": {"bos": "<s>", "eos": "</s>", "unk": "<unk>"},
}
_QWEN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


class Text:
    """Any of them is a transformers folder, or some files of one."""

    def __init__(self, source: Source, saved: Saved) -> None:
        files = tokenizer_files(source, saved)
        config = _optional(files, "special_tokens_map.json") | _optional(files, "tokenizer_config.json")
        kind = str(config.get("tokenizer_class") or ("GPT2" if "vocab.json" in files else ""))
        self.special = dict(next((tokens for name, tokens in _ASSUMED.items() if name in kind), {}))
        self._pieces = self._tokenizer = None
        if "tokenizer.json" in files or "vocab.json" in files:
            self._tokenizer = _tokenizer(files, config, kind)
            self.ids = self._tokenizer.get_vocab()
        else:
            self._open_sentencepiece(files["tokenizer.model"])
        added = {index: {"content": token} for token, index in _optional(files, "added_tokens.json").items()}
        added |= {int(index): token for index, token in config.get("added_tokens_decoder", {}).items()}
        self.whole: list[str] = []
        for _, token in sorted(added.items()):
            self._add(**token)
        self._name_special_tokens(config, saved)
        self._start, self._end = self._frame(config, saved, kind) if "tokenizer.json" not in files else ([], [])
        template = saved.get("chat_template") or saved.get("tokenizer.chat_template")
        is_stated = template and isinstance(template, str)
        self.chat_templates = {"default": template} if is_stated else _templates(files, config)

    def encode(self, text: str) -> list[int]:
        """With the start token of a transformers tokenizer, which NeMo leaves to its data sets."""
        if self._tokenizer:
            return [*self._start, *self._tokenizer.encode(text).ids]
        assert self._pieces
        appended = [token for token in self.whole if self.ids[token] >= len(self._pieces)]
        parts = re.split(f"({'|'.join(map(re.escape, appended))})", text) if appended else [text]
        ids = [i for part in parts for i in ([self.ids[part]] if part in appended else self._pieces.encode(part))]
        return [*self._start, *ids, *self._end]

    def _open_sentencepiece(self, blob: Blob) -> None:
        from sentencepiece import SentencePieceProcessor

        self._pieces = pieces = SentencePieceProcessor(model_proto=blob.read())
        self.ids = {pieces.id_to_piece(index): index for index in range(len(pieces))}
        ids = {role: getattr(pieces, f"{role}_id")() for role in _ROLES}
        self.special = self.special or {role: pieces.id_to_piece(index) for role, index in ids.items() if index >= 0}

    def _frame(self, config: dict[str, Any], saved: Saved, kind: str) -> tuple[list[int], list[int]]:
        """The ids before a text and after it, where there is no tokenizer.json to add them."""
        starts = config.get("add_bos_token", "Llama" in kind) or saved.get("add_bos_token")
        ends = self._pieces and config.get("add_eos_token")
        return [self.ids[self.special["bos"]]] if starts else [], [self.ids[self.special["eos"]]] if ends else []

    def _name_special_tokens(self, config: dict[str, Any], saved: Saved) -> None:
        """First those of the tokenizer's files, and then those that the checkpoint's config adds."""
        named = {role: config.get(f"{role}_token", self.special.get(role)) for role in _ROLES}
        self.special = {role: _content(token) for role, token in named.items() if token}
        further = config.get("additional_special_tokens") or config.get("extra_special_tokens") or []
        listed = [*self.special.values(), *(map(_content, further) if isinstance(further, list) else ())]
        stated = {role: token for role in _ROLES if (token := saved.get(f"tokenizer.{role}_token"))}
        listed += stated.values()
        keys = ("special_tokens", "additional_special_tokens", "tokenizer_special_tokens")
        for entry in (saved.get(key if saved.has_args else f"tokenizer.{key}", []) for key in keys):
            if isinstance(entry, dict):
                self.special |= {role: entry[f"{role}_token"] for role in _ROLES if f"{role}_token" in entry}
            listed += entry.values() if isinstance(entry, dict) else entry
        self.special |= stated | {role: token for role in _ROLES if (token := saved.get(f"{role}_token"))}
        listed += self.special.values()
        if self._tokenizer:
            self.whole = [token.content for token in self._tokenizer.get_added_tokens_decoder().values()]
        for token in listed:
            if token not in self.whole:
                self._add(token, special=True)

    def _add(self, content: str, **flags: Any) -> None:
        from tokenizers import AddedToken

        self.whole.append(content)
        self.ids.setdefault(content, len(self.ids))
        if self._tokenizer:
            self._tokenizer.add_tokens([AddedToken(content, **flags)])


def _tokenizer(files: Mapping[str, Blob], config: dict[str, Any], kind: str) -> Any:
    from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

    if "tokenizer.json" in files:
        return Tokenizer.from_str(json.dumps(files["tokenizer.json"].json() | {"padding": None, "truncation": None}))
    merges = [tuple(line.split(" ")[:2]) for line in files["merges.txt"].lines() if not line.startswith("#version")]
    tokenizer, is_qwen = Tokenizer(models.BPE(files["vocab.json"].json(), merges)), kind.startswith("Qwen2")
    steps = [pre_tokenizers.ByteLevel(add_prefix_space=bool(config.get("add_prefix_space")), use_regex=not is_qwen)]
    if is_qwen:
        tokenizer.normalizer, steps = normalizers.NFC(), [pre_tokenizers.Split(Regex(_QWEN), "isolated"), *steps]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    return tokenizer


def _templates(files: Mapping[str, Blob], config: dict[str, Any]) -> dict[str, str]:
    matches = (re.fullmatch(r"(?:chat_template|additional_chat_templates/([^/]+))\.jinja", name) for name in files)
    in_files = {match[1] or "default": files[match[0]].text() for match in matches if match}
    stated = config.get("chat_template") or []
    return in_files or ({"default": stated} if isinstance(stated, str) else {t["name"]: t["template"] for t in stated})


def _optional(files: Mapping[str, Blob], name: str) -> dict[str, Any]:
    return files[name].json() if name in files else {}


def _content(token: Any) -> str:
    return str(token["content"] if isinstance(token, dict) else token)
