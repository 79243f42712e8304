"""Each takes what a user gave for an option, and returns its one canonical form or raises a ValueError."""

import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from urllib.parse import urlsplit


def text(value: object) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ValueError("it must be text, and not empty")
    return str(os.fspath(value))


def texts(value: object) -> list[str]:
    return [text(item) for item in (value if isinstance(value, list | tuple) else [value])]


def switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("it must be true or false")
    return value


def matching(pattern: str, wanted: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        if not re.fullmatch(pattern, word := text(value).lower()):
            raise ValueError(f"{value!r} is not {wanted}")
        return word

    return parse


def languages(value: object) -> list[str]:
    parse = matching(r"[a-z]{2,3}|code|multilingual", "an ISO 639 code such as en")
    return [parse(code.strip()) for codes in texts(value) for code in codes.split(",")]


def names(value: object) -> list[str]:
    found = [name.strip() for listed in texts(value) for name in listed.split(",")]
    if not all(found) or len(set(found)) < len(found):
        raise ValueError("a name is empty or repeated")
    return found


def truth(value: object) -> bool:
    if (word := str(value).lower()) not in ("true", "false"):
        raise ValueError("it must be true or false")
    return word == "true"


def settings(value: object) -> dict[str, object]:
    import yaml

    if not isinstance(value, Mapping):
        pairs = [re.fullmatch(r"([\w.-]+)=(.*)", item) for item in texts(value)]
        if not all(pairs):
            raise ValueError("write it as KEY=VALUE")
        try:
            value = {pair[1]: yaml.safe_load(pair[2]) for pair in pairs if pair}
        except yaml.YAMLError as error:
            raise ValueError("a value with punctuation needs quotes around it") from error
    if not all(isinstance(item, str | int | float | None) for item in value.values()):
        raise ValueError("a value must be a word, a number, true, false or null")
    return {key: {"true": True, "false": False}.get(item, item) for key, item in value.items()}


def byte_count(value: object) -> int:
    units = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]i?|)b?", str(value).lower())
    if not match or not (count := int(float(match[1]) * units[match[2]])):
        raise ValueError(f"{value!r} is not a size such as 500MB or 2GiB")
    return count


def between(low: float, high: float, wanted: str) -> Callable[[object], float]:
    def parse(value: object) -> float:
        if not low < (number := float(str(value))) < high:
            raise ValueError(f"it must be {wanted}")
        return number

    return parse


def whole(allowed: Sequence[int]) -> Callable[[object], int]:
    def parse(value: object) -> int:
        if not re.fullmatch("[0-9]{1,10}", str(value)) or int(str(value)) not in allowed:
            if isinstance(allowed, range):
                raise ValueError(f"it must be a whole number from {allowed[0]} to {allowed[-1]}")
            raise ValueError(f"it must be one of {', '.join(map(str, allowed))}")
        return int(str(value))

    return parse


tolerance = between(0, math.inf, "a positive number")


def public_url(value: object) -> str:
    url = urlsplit(word := text(value))
    if url.scheme not in ("http", "https") or not url.hostname or re.search(r"[\s<>]", word):
        raise ValueError("it must be an http or https address")
    if "@" in url.netloc or re.search(r"(?i)(sig|token|key|credential|auth|password|secret)[\w-]*=", url.query):
        raise ValueError("it holds credentials or a signature, and would be published; give the public address")
    return word


def git_name(value: object) -> str:
    if re.search(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^[-/.]|[/.]$|\.lock$", word := text(value)):
        raise ValueError(f"git does not allow the name {word!r}")
    return word
