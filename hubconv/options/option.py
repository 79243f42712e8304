"""What is known of one option. It is declared as the annotation of a key in a TypedDict."""

import os
import re
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, get_type_hints

from hubconv.options import parsers

Location = str | os.PathLike[str]


class Option(NamedTuple):
    group: str
    metavar: str  # empty for a switch
    help: str
    parse: Callable[[Any], object] = parsers.text
    repeats: bool = False
    is_file: bool = False  # a local path, which is recorded by its last part alone
    choices: tuple[str, ...] = ()  # what a shell offers


def switch(group: str, help: str) -> Option:
    return Option(group, "", help, parsers.switch)


def file(group: str, help: str, metavar: str = "FILE") -> Option:
    return Option(group, metavar, help, is_file=True)


def choice(group: str, help: str, *words: str, metavar: str = "", wanted: str = "") -> Option:
    wanted = wanted or f"{', '.join(words[:-1])} or {words[-1]}"
    parse = parsers.matching("|".join(map(re.escape, words)), wanted)
    return Option(group, metavar or "|".join(words), help, parse, choices=words)


@cache
def declared(kind: type) -> dict[str, Option]:
    hints = get_type_hints(kind, include_extras=True)
    bare = {key: hint if hasattr(hint, "__metadata__") else hint.__args__[0] for key, hint in hints.items()}
    return {key: hint.__metadata__[0] for key, hint in bare.items()}


def flag(key: str) -> str:
    """An option's spelling on the command line. `from` is a keyword, so Python calls it `source`."""
    return "--from" if key == "source" else "--" + key.replace("_", "-")
