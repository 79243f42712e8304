"""A file whose size is known before its bytes are made."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from hubconv.errors import parsing


class Stream(NamedTuple):
    size: int
    blocks: Callable[[], Iterable[bytes | memoryview]]
    parts: tuple[Stream, ...] = ()  # for files that may share some, which are then made once

    @classmethod
    def of(cls, content: bytes) -> Stream:
        return cls(len(content), lambda: [content])

    @classmethod
    def joined(cls, parts: Sequence[Stream]) -> Stream:
        size = sum(part.size for part in parts)
        return cls(size, lambda: (block for part in parts for block in part.blocks()), tuple(parts))


def json_bytes(value: object, indent: int | None = 2) -> bytes:
    with parsing("The source's config or tokenizer", "one that JSON can hold"):  # Python reads NaN, and others do not
        return (json.dumps(value, indent=indent, ensure_ascii=False, allow_nan=False) + "\n").encode()
