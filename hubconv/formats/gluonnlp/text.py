"""A tokenizer as GluonNLP's two classes take it: a vocabulary, a SentencePiece model, and arguments."""

import json
from collections import Counter

from hubconv.containers.stream import json_bytes
from hubconv.formats.plan import DriftKind
from hubconv.tokenization.albert import AlbertPieces
from hubconv.tokenization.classes import ClassPieces
from hubconv.tokenization.drift import TEXT_DRIFT, TextDrift
from hubconv.tokenization.sentencepiece import SentencePiece
from hubconv.tokenization.tokenizer import Tokenizer
from hubconv.tokenization.wordpiece import WordPiece

_UNKNOWN, _CONTROL = 2, 3  # kinds of SentencePiece's pieces
_LONGEST_WORD = 100


def refusals(tokenizer: Tokenizer) -> list[str]:
    if not isinstance(tokenizer, WordPiece | SentencePiece):
        return ["its tokenizer is neither WordPiece from a vocab.txt nor a SentencePiece model"]
    special = tokenizer.special
    counts = Counter(tokenizer.tokens if len(tokenizer.ids) < len(tokenizer.tokens) else ())
    repeated = [token for token, count in counts.items() if count > 1]
    ordinary = [token["content"] for token in tokenizer.added if not token["special"]]
    reasons = {
        f"its vocabulary repeats {_some(repeated)}": repeated,
        f"its tokenizer has added tokens, which GluonNLP would split: {_some(ordinary)}": ordinary,
        "one of its special tokens has two roles": len(set(special.values())) < len(special),
        "its texts are not framed as BERT's are": tokenizer.own_frame,
    }
    if isinstance(tokenizer, SentencePiece):
        rules = tokenizer.model.normalizer_spec
        kinds = {piece.piece: piece.type for piece in tokenizer.model.pieces}
        plain = [token for token in special.values() if kinds.get(token, _CONTROL) not in (_UNKNOWN, _CONTROL)]
        reasons |= {
            "its ids are not those of its SentencePiece model": list(tokenizer.tokens[: len(kinds)]) != list(kinds),
            f"its SentencePiece model has special tokens that are no control pieces: {_some(plain)}": plain,
            "its SentencePiece model leaves it to the caller to tidy white space": (
                isinstance(tokenizer, AlbertPieces)
                and not (rules.precompiled_charsmap and rules.remove_extra_whitespaces)
            ),
        }
    return [reason for reason, holds in reasons.items() if holds]


def files(tokenizer: Tokenizer) -> dict[str, bytes]:
    vocabulary = {"all_tokens": list(tokenizer.tokens), "special_token_key_value": special_tokens(tokenizer)}
    content = {
        "vocab.json": json.dumps(vocabulary, ensure_ascii=False).encode(),
        "casing.json": json_bytes(casing(tokenizer)),
    }
    if isinstance(tokenizer, SentencePiece):
        content["spm.model"] = tokenizer.model.SerializeToString()
    return content


def special_tokens(tokenizer: Tokenizer) -> dict[str, str]:
    by_id = sorted(tokenizer.special.items(), key=lambda item: tokenizer.ids[item[1]])
    return {f"{role}_token": token for role, token in by_id}


def casing(tokenizer: Tokenizer) -> dict[str, bool]:
    """What no file of GluonNLP's records, under the names of its tokenizers' arguments."""
    if isinstance(tokenizer, WordPiece):
        return {
            "lowercase": tokenizer.lowercase,
            "strip_accents": tokenizer.strip_accents,
            "handle_chinese_chars": tokenizer.split_chinese,
        }
    if isinstance(tokenizer, AlbertPieces):
        return {"lowercase": tokenizer.lowercase, "strip_accents": True}  # the caller's job
    return {"lowercase": False, "strip_accents": False}


def drift(tokenizer: Tokenizer) -> dict[DriftKind, str]:
    """WordPiece runs in the tokenizers library, with its usual steps. SentencePiece runs with nothing around it."""
    added = {token["content"] for token in tokenizer.added}
    kinds: dict[TextDrift, object]
    if isinstance(tokenizer, WordPiece):
        kinds = dict.fromkeys(tokenizer.drift, True) | {
            "composition": tokenizer.compose and not tokenizer.strip_accents,
            "final-sigma": tokenizer.final_sigma and tokenizer.lowercase,
            "long-words": tokenizer.longest_word != _LONGEST_WORD,
        }
        added -= set(tokenizer.special.values())
    else:
        kinds = {"accents": casing(tokenizer)["strip_accents"], "digit-comma": "digit-comma" in tokenizer.drift}
        kinds["quotes"] = isinstance(tokenizer, ClassPieces)
    kinds |= {"special-tokens-in-text": True} if added else {}
    return {kind: TEXT_DRIFT[kind].description for kind, differs in kinds.items() if differs}


def _some(tokens: list[str]) -> str:
    return ", ".join(map(repr, tokens[:3])) + (f" and {len(tokens) - 3} more" if len(tokens) > 3 else "")
