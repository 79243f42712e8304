"""How much a file may ask for. docs/limits.md states these numbers."""

import gc
import math
from collections.abc import Callable, Collection, Iterable
from itertools import chain
from typing import Any

MAX_TEXT = 256 * 2**20  # vocabularies, JSON and indexes, which are read whole
MAX_YAML = 4 * 2**20
MAX_GRAPH = 2**30
MAX_MEMBERS = 1_000_000
MAX_FOLDERS = 100_000
MAX_EXPANSION = 100  # weights barely compress
FREE_EXPANSION = 64 * 2**20  # up to this size, any ratio is allowed
MAX_DEPTH = 100
MAX_RANK = 32
MAX_NAME = 4096
MAX_NUMBER = 255  # bytes or digits
MAX_TORCH_STEPS = 10_000_000  # a tensor takes about 40
MAX_INDEX_STEPS = 1_000_000_000
MAX_SETTINGS = 2_000_000
MAX_GLOBALS = 10_000
FREE_REPEATS = 2**24  # values that a tensor may have beyond those of its storage
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} deep, which is the limit"


def max_values(size: int) -> int:
    """How many values a document of this many bytes may stand for, with every reference written out."""
    return 2**20 + 8 * size


def check_shape(shape: Collection[Any]) -> tuple[int, ...]:
    if len(shape) > MAX_RANK:
        raise ValueError(f"a tensor has more than {MAX_RANK} axes, which is the limit")
    if not all(type(length) is int and length >= 0 for length in shape):
        raise ValueError("a tensor has a size that is negative, or no whole number")
    if math.prod(filter(None, shape)) >= 2**56:  # numpy cannot even make an empty array of such a shape
        raise ValueError("a tensor claims more values than any disk holds")
    return tuple(shape)


def _plain_parts(values: Iterable[Any]) -> list[Collection[Any]]:
    kept = [
        value for value in values if (kind := type(value)) is not int and (kind is not str or len(value) > MAX_NAME)
    ]
    parts: list[Collection[Any]] = [value for value in kept if isinstance(value, (list, tuple))]
    parts += [range(len(value) // 8) for value in kept if type(value) is str]  # a long text counts as many values
    return parts + [part for value in kept if type(value) is dict for part in (value, value.values())]


def check_nesting(
    document: object, most: int, parts: Callable[[Iterable[Any]], list[Collection[Any]]] = _plain_parts
) -> None:
    """References let a few bytes stand for a tree that no walk would finish, or that holds itself."""
    level: Iterable[Any] = [document]
    for _ in range(MAX_DEPTH + 1):
        if not (found := parts(level)):
            return
        if (most := most - sum(map(len, found))) < 0:
            raise ValueError("its references repeat more values than the limit allows")
        level = chain.from_iterable(found)
    raise ValueError(_TOO_DEEP)


def check_depth(tree: object) -> None:
    """For lists and dicts without references, as JSON has them. The collector lists a whole level in one call."""
    level = [tree]
    for _ in range(MAX_DEPTH):
        level = gc.get_referents(*level)
    if any(isinstance(value, list | dict) for value in level):
        raise ValueError(_TOO_DEEP)
