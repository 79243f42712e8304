"""What all tokenizers share: tokens in id order, special tokens by meaning, and the frame around a text."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

from hubconv.errors import HubconvError
from hubconv.tokenization.drift import TextDrift

Json = dict[str, Any]


class Frame(NamedTuple):
    """The tokens around a text, as in ("<s>", "$A", "</s>")."""

    single: tuple[str, ...]
    pair: tuple[str, ...] | None = None  # None if the model takes no pairs
    typed: bool = False  # whether the second text, from $B on, has token type 1


@dataclass(frozen=True, kw_only=True)
class Languages:
    """Tokens that name the language of a text. The frame has that of `source`."""

    tokens: tuple[str, ...]
    source: str
    target: str
    names_output: bool = False  # the token in the frame says which language is wanted, so `source` is `target`


@dataclass(frozen=True, kw_only=True)
class Tokenizer(ABC):
    tokens: Sequence[str]
    special: Mapping[str, str]  # by role: any of cls, sep, mask, bos, eos; pad and unk, but in language models
    added: Sequence[Json] = ()  # further tokens that are cut out of a text whole, as tokenizer.json describes them
    own_frame: Frame | None = None  # if it is not BERT's
    languages: Languages | None = None
    chat_templates: Mapping[str, str] = field(default_factory=dict)  # by name; the usual one is `default`
    stand_ins: int = 0  # how many of the last tokens the source takes for unknown
    drift: tuple[TextDrift, ...] = ()  # how its form in transformers differs from the source

    def __post_init__(self) -> None:
        if missing := sorted({token for token in self.special.values() if token not in self.ids}):
            raise HubconvError(f"The vocabulary lacks {', '.join(missing)}. Is it this model's?")

    @cached_property
    def ids(self) -> dict[str, int]:
        """Of a repeated token the last counts, as in the frameworks."""
        return dict(zip(self.tokens, count()))

    @property
    def frame(self) -> Frame:
        if self.own_frame:
            return self.own_frame
        cls, sep = self.special["cls"], self.special["sep"]
        return Frame((cls, "$A", sep), (cls, "$A", sep, "$B", sep), typed=True)

    @cached_property
    def missing(self) -> list[str]:
        """Tokens that its algorithm needs and `tokens` lacks. See `with_stand_ins`."""
        return []

    @property
    @abstractmethod
    def summary(self) -> str: ...

    @abstractmethod
    def stages(self) -> Json:
        """The normalizer, pre-tokenizer, model and decoder."""

    def pipeline(self) -> Json:
        named = [*self.special.values(), *(self.languages.tokens if self.languages else ())]
        whole = {token: added_token(token, special=True) for token in named}
        whole |= {token["content"]: token for token in self.added}
        added = [{**whole[token], "id": self.ids[token]} for token in sorted(whole, key=self.ids.__getitem__)]
        start = {"version": "1.0", "truncation": None, "padding": None, "added_tokens": added}
        return start | {"post_processor": self._post_processor()} | self.stages()

    def _post_processor(self) -> Json:
        def template(parts: Sequence[str]) -> list[Json]:
            second = parts.index("$B") if self.frame.typed and "$B" in parts else len(parts)
            kinds = ["Sequence" if part in ("$A", "$B") else "SpecialToken" for part in parts]
            return [
                {kind: {"id": part[1] if kind == "Sequence" else part, "type_id": int(index >= second)}}
                for index, (kind, part) in enumerate(zip(kinds, parts, strict=True))
            ]

        single = self.frame.single
        pair = self.frame.pair or (*single, "$B", *single[single.index("$A") + 1 :])  # the format insists on one
        names = [part for part in pair if part not in ("$A", "$B")]
        return {
            "type": "TemplateProcessing",
            "single": template(single),
            "pair": template(pair),
            "special_tokens": {name: {"id": name, "ids": [self.ids[name]], "tokens": [name]} for name in names},
        }


def added_token(content: str, special: bool) -> Json:
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": not special, "special": special}
    return {"content": content} | flags
