"""A GluonNLP folder as a source. What GluonNLP leaves to its caller is done here."""

import unicodedata
from typing import Any

from hubconv.containers.archive import Tree
from hubconv.errors import parsing
from hubconv.formats.gluonnlp.files import locate_files
from hubconv.formats.gluonnlp.run.bert import Bert
from hubconv.formats.runner import Encoding, Runner
from hubconv.source import Source


class _Unaccented(Bert):
    def encode(self, texts: list[tuple[str, str | None]]) -> list[Encoding]:
        return super().encode([(_stripped(text), pair and _stripped(pair)) for text, pair in texts])


def open_source(source: Source) -> Runner:
    files = locate_files(source)
    with parsing(files.name, "a model that GluonNLP loads"):
        casing = _casing(files, dict(source.options.get("set", {})))
        return (_Unaccented if "spm.model" in files and casing["strip_accents"] else Bert)(files, casing)


def _casing(files: Tree, given: dict[str, Any]) -> dict[str, bool]:
    stated = (files["casing.json"].json() if "casing.json" in files else {}) | given
    words = [token for token in files["vocab.json"].json()["all_tokens"] if token[:1] + token[-1:] not in ("[]", "<>")]
    lowercase = stated.get("lowercase", all(word == word.lower() for word in words))
    usual = {"lowercase": lowercase, "strip_accents": lowercase or "spm.model" in files, "handle_chinese_chars": True}
    return {key: bool(stated.get(key, value)) for key, value in usual.items()}


def _stripped(text: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", " ".join(text.split())) if not unicodedata.combining(c))
