"""BERT's tokenizer."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from hubconv.containers.blob import Blob
from hubconv.errors import HubconvError
from hubconv.tokenization.tokenizer import Json, Tokenizer

SPECIAL = {"pad": "[PAD]", "unk": "[UNK]", "cls": "[CLS]", "sep": "[SEP]", "mask": "[MASK]"}
# Python lower-cases a sigma that ends a word to its final form. The tokenizers library looks at one letter at a time.
_CASED, _SILENT = r"[\p{Cased}&&\P{Case_Ignorable}]", r"\p{Case_Ignorable}*"
FINAL_SIGMA: Json = {
    "type": "Replace",
    "pattern": {"Regex": rf"{_CASED}{_SILENT}\K\u03a3(?!{_SILENT}{_CASED})"},
    "content": "\u03c2",
}


@dataclass(frozen=True, kw_only=True)
class WordPiece(Tokenizer):
    lowercase: bool
    strip_accents: bool
    split_chinese: bool = True
    compose: bool = False  # NFC, which transformers' Python tokenizer applies and its Rust one does not
    final_sigma: bool = False  # see FINAL_SIGMA
    longest_word: int = 100  # a word with more characters is unknown

    @property
    def summary(self) -> str:
        return f"WordPiece, {'uncased' if self.lowercase else 'cased'}"

    def stages(self) -> Json:
        normalizer: Json = {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": self.split_chinese,
            "strip_accents": self.strip_accents,
            "lowercase": self.lowercase,
        }
        steps = [normalizer]
        if self.final_sigma and self.lowercase:  # a word's end is known only once control characters are gone
            cleaning = normalizer | dict.fromkeys(("handle_chinese_chars", "strip_accents", "lowercase"), False)
            steps[:0] = [cleaning, FINAL_SIGMA]
        if self.compose and not self.strip_accents:
            steps.append({"type": "NFC"})
        return {
            "normalizer": {"type": "Sequence", "normalizers": steps} if len(steps) > 1 else normalizer,
            "pre_tokenizer": {"type": "BertPreTokenizer"},
            "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
            "model": {
                "type": "WordPiece",
                "unk_token": self.special["unk"],
                "continuing_subword_prefix": "##",
                "max_input_chars_per_word": self.longest_word,
                "vocab": self.ids,
            },
        }


def read_vocabulary(blob: Blob) -> list[str]:
    """The lines of a vocab.txt that must have BERT's special tokens."""
    lines = blob.lines()
    if missing := sorted({*SPECIAL.values()}.difference(map(str.strip, lines))):
        raise HubconvError(f"{blob.name} is cut off, or not a vocabulary of BERT: it lacks {', '.join(missing)}.")
    return lines


def shows_lowercase(tokens: Sequence[str]) -> bool | None:
    """Whether a vocabulary was built from lower-cased text, or None if it does not show."""
    words = [token for token in tokens if len(token) < 3 or token[0] + token[-1] not in ("[]", "<>")]
    capitalised = sum(word != word.lower() for word in words)
    if capitalised >= len(words) / 100:
        return False
    # Lower-casing also strips accents. A vocabulary that has some was prepared in another way.
    accented = not unicodedata.is_normalized("NFD", " ".join(words))
    return None if capitalised or accented else True
