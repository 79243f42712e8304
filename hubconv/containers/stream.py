"""A file whose size is known before its bytes are made."""

import json
from collections.abc import Callable, Iterable
from typing import NamedTuple

from hubconv.errors import parsing


class Stream(NamedTuple):
    size: int
    blocks: Callable[[], Iterable[bytes | memoryview]]

    @classmethod
    def of(cls, content: bytes) -> "Stream":
        return cls(len(content), lambda: [content])


def json_bytes(value: object, indent: int | None = 2) -> bytes:
    with parsing("The source's config or tokenizer", "one that JSON can hold"):  # Python reads NaN, and others do not
        return (json.dumps(value, indent=indent, ensure_ascii=False, allow_nan=False) + "\n").encode()
