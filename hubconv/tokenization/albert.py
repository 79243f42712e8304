"""ALBERT's tokenizer: SentencePiece, on text that Google's code prepares first."""

from dataclasses import dataclass
from typing import Any, Self

from hubconv.tokenization.drift import TextDrift
from hubconv.tokenization.marks import COMBINING
from hubconv.tokenization.sentencepiece import SentencePiece
from hubconv.tokenization.tokenizer import Json
from hubconv.tokenization.wordpiece import FINAL_SIGMA

_SPACES = r"[\s\x1c-\x1f]+"  # where Python splits a text


@dataclass(frozen=True, kw_only=True)
class AlbertPieces(SentencePiece):
    lowercase: bool

    @classmethod
    def of(cls, model: Any, lowercase: bool) -> Self:
        tokens = [piece.piece for piece in model.pieces]
        special = {"unk": tokens[model.trainer_spec.unk_id], "cls": "[CLS]", "sep": "[SEP]", "mask": "[MASK]"}
        special["pad"] = next((token for token in ("<pad>", "[PAD]") if token in tokens), tokens[0])
        drift: tuple[TextDrift, ...] = ("special-tokens-in-text",)
        # Google's code cuts such a piece again, and an unknown comma can be the end of one.
        if "," not in tokens or any(token[-1:] == "," and token[-2:-1].isdigit() for token in tokens):
            drift += ("digit-comma",)
        return cls(tokens=tokens, special=special, model=model, lowercase=lowercase, drift=drift)

    @property
    def summary(self) -> str:
        return f"{super().summary}, {'uncased' if self.lowercase else 'cased'}"

    @property
    def is_usual(self) -> bool:
        return False

    def stages(self) -> Json:
        stages = super().stages()
        stages["normalizer"]["normalizers"][:0] = [
            _replace(rf"\A{_SPACES}|{_SPACES}\z", ""),
            _replace(_SPACES, " "),
            {"type": "NFKD"},
            _replace(COMBINING, ""),  # StripAccents would take more, such as the vowel signs of Devanagari
            *([FINAL_SIGMA, {"type": "Lowercase"}] if self.lowercase else []),
            # SentencePiece puts Hangul together again. The library's version of its table does not.
            *([{"type": "NFC"}] if "nfkc" in self.model.normalizer_spec.name else []),
        ]
        return stages


def _replace(pattern: str, content: str) -> Json:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}
