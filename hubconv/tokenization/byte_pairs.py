"""GPT-2's byte-level BPE."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from hubconv.containers.blob import Blob
from hubconv.containers.limits import MAX_NAME
from hubconv.errors import HubconvError
from hubconv.tokenization.tokenizer import Json, Tokenizer

Merge = tuple[str, str]
_LINE = re.compile(r"^([^ \n]+) ([^ \n]+)(?: \d+)? *$", re.MULTILINE)
_SPECIAL = re.compile(r"<\|?/?\w+\|?>|\[\w+\]|__\w+__|madeupword\d+")


def read_merges(blob: Blob) -> list[Merge]:
    """One pair a line, after an optional line with the version. fastBPE adds a count."""
    lines = blob.lines()
    del lines[: lines[0].startswith("#version")]
    if len(merges := _LINE.findall("\n".join(lines))) != len(lines):
        line = next(line for line in lines if not _LINE.match(line))
        raise HubconvError(f"{blob.name} is not a list of BPE merges: it has the line {line[:40]!r}.")
    return merges


def read_merges_of(
    tokens: Collection[str], blob: Blob, added: Collection[str] = (), name: str = "vocab.json"
) -> list[Merge]:
    """Those of a byte-level BPE with this vocabulary. Nothing else shows that a file of merges was cut off."""
    merges, known = read_merges(blob), set(tokens)
    made = {left + right for left, right in merges}
    if not made <= known or not known.issuperset(chain.from_iterable(merges)):
        left, right = next(merge for merge in merges if not known.issuperset((*merge, "".join(merge))))
        raise HubconvError(f"{blob.name} does not fit {name}, which lacks a token of {left} {right}.")
    unmade = [token for token in known.difference(made, added) if len(token) > 1 and not _SPECIAL.fullmatch(token)]
    # Tokens that somebody has put in by hand are unmade too, but not each of those is two others joined.
    if unmade and all(
        any(t[:at] in known and t[at:] in known for at in range(1, min(len(t), MAX_NAME))) for t in unmade
    ):
        raise HubconvError(
            f"{blob.name} is cut off, or of a smaller BPE: it lacks the merges for {len(unmade)} of the tokens."
        )
    return merges


@dataclass(frozen=True, kw_only=True)
class BytePairs(Tokenizer):
    pieces: Sequence[str]  # all that the merges start from or make, which `tokens` may lack some of
    merges: Sequence[Merge]
    prefix_space: bool = False

    @property
    def summary(self) -> str:
        return "byte-level BPE"

    @cached_property
    def missing(self) -> list[str]:
        return [piece for piece in self.pieces if piece not in self.ids]

    def stages(self) -> Json:
        byte_level = {
            "type": "ByteLevel",
            "add_prefix_space": self.prefix_space,
            "trim_offsets": True,
            "use_regex": True,
        }
        model = {"type": "BPE", "vocab": self.ids, "merges": self.merges}
        return {"normalizer": None, "pre_tokenizer": byte_level, "decoder": byte_level, "model": model}
