"""The tokenizers of NeMo's BERT, run by their own libraries on the raw files."""

import re
import unicodedata
from typing import Any

from hubconv.containers.archive import Tree
from hubconv.formats.megatron.run.saved import Saved
from hubconv.formats.runner import Encoding
from hubconv.source import Source

_ROLES = ("pad", "unk", "cls", "sep", "mask")


class Text:
    ids: dict[str, int]
    special: dict[str, str]

    def text_to_ids(self, text: str) -> list[int]:
        raise NotImplementedError

    def encode(self, text: str, pair: str | None) -> Encoding:
        """NeMo's data sets add the special tokens, not its tokenizers."""
        cls, sep = self.ids[self.special["cls"]], self.ids[self.special["sep"]]
        first = [cls, *self.text_to_ids(text), sep]
        second = [] if pair is None else [*self.text_to_ids(pair), sep]
        return Encoding(first + second, [0] * len(first) + [1] * len(second))


def open_text(source: Source, saved: Saved) -> Text:
    name = str(saved.get("tokenizer.type") or saved.get("tokenizer.tokenizer_name", ""))
    is_spm = "sentencepiece" in (name, saved.get("tokenizer.library")) or "spm" in source.options
    if is_spm and "tokenizer" not in source.options:
        return SentencePieceText(source, saved)
    lower = saved.get("lowercase")
    if re.match(r"BertWordPiece|(bio)?megatron[^/]*cased$", name):
        uncased = name.endswith(("LowerCase", "uncased"))
        lower, name = uncased if lower is None else lower, "google-bert/bert-large-" + ("cased", "uncased")[uncased]
    if "tokenizer" in source.options:
        return _pretrained(source.tokenizer(), saved, lower)
    vocab = source.given("vocab") or saved.member("tokenizer.vocab_file") or saved.member("vocab_file")
    if not (vocab := vocab or source.beside("vocab", "vocab.txt")):
        return _pretrained(source.tokenizer(name), saved, lower)
    tokens, files = vocab.lines(), None
    if lower is None:
        has_capitals = any(token != token.lower() and token[0] not in "[<" for token in tokens)
        named_so = bool(re.search(r"(?i)(?<!un)cased" if has_capitals else "(?i)uncased", name))
        files = source.tokenizer_if_available(name) if name and not named_so else None
        lower = None if files else not has_capitals
    return WordPieceText(tokens, files, saved, lower)


def _pretrained(files: Tree, saved: Saved, lower: bool | None) -> Text:
    kind = _config(files).get("tokenizer_class") or "Bert"
    if "vocab.txt" in files and re.match(r"(Distil|Mobile)?Bert(Tokenizer|$)|Electra", kind):
        return WordPieceText(files["vocab.txt"].lines(), files, saved, lower)
    return FastText(files)


def _config(files: Tree | None) -> dict[str, Any]:
    names = ("special_tokens_map.json", "tokenizer_config.json")
    return {key: value for name in names if files and name in files for key, value in files[name].json().items()}


def _special(config: dict[str, Any], brackets: bool) -> dict[str, str]:
    usual = {role: f"[{role.upper()}]" if brackets else f"<{role}>" for role in _ROLES}
    usual |= {} if brackets else {"cls": "<s>", "sep": "</s>"}
    given = {role: config.get(f"{role}_token") or usual[role] for role in _ROLES}
    return {role: token["content"] if isinstance(token, dict) else token for role, token in given.items()}


class WordPieceText(Text):
    def __init__(self, tokens: list[str], files: Tree | None, saved: Saved, lower: bool | None) -> None:
        from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers

        config = _config(files)
        strip = config.get("strip_accents") if lower in (None, config.get("do_lower_case", True)) else None
        self.special = _special(config, brackets=True)
        vocabulary = {token: index for index, token in enumerate(tokens)}
        self._tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token=self.special["unk"]))
        self._tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        self._tokenizer.normalizer = normalizers.BertNormalizer(
            lowercase=bool(config.get("do_lower_case", True) if lower is None else lower),
            strip_accents=saved.get("strip_accents", strip),
            handle_chinese_chars=config.get("tokenize_chinese_chars", True),
        )
        listed = files["added_tokens.json"].json() if files and "added_tokens.json" in files else {}
        named = [*self.special.values(), *config.get("additional_special_tokens", [])]
        added = {index: {"content": token, "special": token in named} for token, index in listed.items()}
        added |= {int(index): token for index, token in config.get("added_tokens_decoder", {}).items()}
        self._tokenizer.add_special_tokens([token for token in named if isinstance(token, str) and token in vocabulary])
        self._tokenizer.add_tokens([AddedToken(**added[index]) for index in sorted(added)])
        self.ids = self._tokenizer.get_vocab()
        self._composes = not saved.get("tokenizer.use_fast", False)

    def text_to_ids(self, text: str) -> list[int]:
        text = unicodedata.normalize("NFC", text) if self._composes else text
        return list(self._tokenizer.encode(text).ids)


class FastText(Text):
    def __init__(self, files: Tree) -> None:
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_str(files["tokenizer.json"].text())
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self.ids = self._tokenizer.get_vocab()
        self.special = _special(_config(files), brackets="[CLS]" in self.ids or "<s>" not in self.ids)

    def encode(self, text: str, pair: str | None) -> Encoding:
        encoding = self._tokenizer.encode(text, pair)
        return Encoding(encoding.ids, encoding.type_ids)


class SentencePieceText(Text):
    def __init__(self, source: Source, saved: Saved) -> None:
        from sentencepiece import SentencePieceProcessor

        blob = source.given("spm") or saved.member("tokenizer.model") or saved.member("tokenizer.tokenizer_model")
        blob = blob or source.beside("spm", "tokenizer.model") or saved.files["tokenizer.model"]
        self._model = SentencePieceProcessor(model_proto=blob.read())
        self.ids = {self._model.id_to_piece(index): index for index in range(len(self._model))}
        named: dict[str, str] = {}
        self._appended = []
        for entry in (saved.get(f"tokenizer.{key}", []) for key in ("special_tokens", "additional_special_tokens")):
            named |= entry if isinstance(entry, dict) else {}
            for token in entry.values() if isinstance(entry, dict) else entry:
                if token not in self.ids:
                    self.ids[token] = len(self.ids)
                    self._appended.append(token)
        self.special = {"unk": self._model.id_to_piece(self._model.unk_id())}
        for role, last_resort in (("pad", ""), ("cls", "<s>"), ("sep", "</s>"), ("mask", "")):
            key = f"{role}_token"
            candidates = (saved.get(key), named.get(key), f"[{role.upper()}]", f"<{role}>", last_resort)
            if token := next((token for token in candidates if token in self.ids), None):
                self.special[role] = token

    def text_to_ids(self, text: str) -> list[int]:
        parts = re.split(f"({'|'.join(map(re.escape, self._appended))})", text) if self._appended else [text]
        return [i for part in parts for i in ([self.ids[part]] if part in self._appended else self._model.encode(part))]
