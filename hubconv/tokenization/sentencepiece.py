"""A SentencePiece model, restated for the tokenizers library."""

import base64
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hubconv.containers.blob import Blob
from hubconv.errors import HubconvError, parsing
from hubconv.tokenization.tokenizer import Json, Tokenizer

SPACE = "▁"
_UNIGRAM, _BPE = 1, 2
_NORMAL, _USER_DEFINED, _BYTE = 1, 4, 6


def read_model(blob: Blob) -> Any:
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    with parsing(blob.name, "a SentencePiece model"):
        model = ModelProto.FromString(blob.read())
        if not 0 <= model.trainer_spec.unk_id < len(model.pieces):
            raise ValueError("it has no unknown piece")
        if not model.HasField("normalizer_spec"):  # a message that is cut between two fields still parses
            raise ValueError("it ends before its normalizer")
    if model.trainer_spec.model_type not in (_UNIGRAM, _BPE) or model.trainer_spec.treat_whitespace_as_suffix:
        raise HubconvError(
            f"{blob.name} is not a unigram or BPE model with leading spaces, which tokenizer.json needs."
        )
    return model


@dataclass(frozen=True, kw_only=True)
class SentencePiece(Tokenizer):
    model: Any  # the ModelProto

    @property
    def summary(self) -> str:
        return f"SentencePiece {'BPE' if self.is_bpe else 'unigram'}"

    @property
    def is_bpe(self) -> bool:
        return bool(self.model.trainer_spec.model_type == _BPE)

    @cached_property
    def is_usual(self) -> bool:
        """Whether it was trained with the defaults that transformers' own classes assume."""
        spec, kinds = self.model.normalizer_spec, {piece.type for piece in self.model.pieces}
        normalises = spec.precompiled_charsmap and spec.add_dummy_prefix and spec.remove_extra_whitespaces
        return bool(normalises) and not kinds & {_USER_DEFINED, _BYTE}

    @cached_property
    def missing(self) -> list[str]:
        absent = [piece for piece in self.model.pieces if piece.piece not in self.ids]
        return [piece.piece for piece in absent if piece.type in (_NORMAL, _USER_DEFINED, _BYTE)]

    def stages(self) -> Json:
        whole = [piece.piece for piece in self.model.pieces if piece.type == _USER_DEFINED]
        pattern = "|".join(map(re.escape, sorted(whole, key=len, reverse=True)))
        isolate = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
        decoders = [_replace(SPACE, " "), {"type": "ByteFallback"}, {"type": "Fuse"}]
        if self.model.normalizer_spec.add_dummy_prefix:
            decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
        model = self._bpe() | {"ignore_merges": bool(whole)} if self.is_bpe else self._unigram()
        return {
            "normalizer": {"type": "Sequence", "normalizers": self._normalizers()},
            "pre_tokenizer": isolate if whole else None,
            "decoder": {"type": "Sequence", "decoders": decoders},
            "model": model | {"byte_fallback": self.model.trainer_spec.byte_fallback},
        }

    def _normalizers(self) -> list[Json]:
        spec, steps = self.model.normalizer_spec, list[Json]()
        if spec.precompiled_charsmap:
            table = base64.b64encode(spec.precompiled_charsmap).decode()
            steps.append({"type": "Precompiled", "precompiled_charsmap": table})
        if spec.remove_extra_whitespaces:
            steps.append({"type": "Replace", "pattern": {"Regex": r"\A +| +\z|(?<= ) +"}, "content": ""})
        if spec.add_dummy_prefix:
            steps.append({"type": "Prepend", "prepend": SPACE})
        return [*steps, _replace(" ", SPACE)]

    def _unigram(self) -> Json:
        scores = {piece.piece: piece.score for piece in self.model.pieces}
        lowest = min(scores.values()) - 100  # a token that is no piece is chosen only where nothing else fits
        vocabulary = [(token, scores.get(token, lowest)) for token in self.tokens]
        return {"type": "Unigram", "unk_id": self.ids[self.special["unk"]], "vocab": vocabulary}

    def _bpe(self) -> Json:
        # SentencePiece joins whichever two neighbours make the best piece, so every cut of a piece is a merge.
        pieces = [piece for piece in self.model.pieces if piece.type == _NORMAL]
        words = [piece.piece for piece in sorted(pieces, key=lambda piece: -piece.score)]
        known = set(words)
        cuts = ((word[:at], word[at:]) for word in words for at in range(1, len(word)))
        merges = [cut for cut in cuts if cut[0] in known and cut[1] in known]
        return {"type": "BPE", "unk_token": self.special["unk"], "fuse_unk": True, "vocab": self.ids, "merges": merges}


def _replace(old: str, new: str) -> Json:
    return {"type": "Replace", "pattern": {"String": old}, "content": new}
