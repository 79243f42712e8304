"""Pickles as data. No global that a pickle names is imported or called: each becomes an inert record."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import IO, Any

from hubconv.containers.limits import MAX_GLOBALS, MAX_INDEX_STEPS, MAX_NAME, MAX_SETTINGS
from hubconv.containers.unpickling import Machine
from hubconv.containers.unpickling import Record as Record
from hubconv.errors import HubconvError, parsing

# Safety does not rest on this list. It tells the user that the file would attack whoever opens it with torch.load.
_HOSTILE = re.compile(
    r"(os|posix|nt|sys|subprocess|shutil|socket|pty|runpy|importlib|ctypes|webbrowser|marshal|_?pickle|urllib)\..*"
    r"|(builtins|__builtin__)\.(eval|exec|execfile|compile|open|__import__)|_?io\.(open|FileIO)"
)


def load(
    file: IO[bytes],
    name: str,
    builders: Mapping[str, Callable[..., Any]] | None = None,
    persistent: Callable[[Any], Any] | None = None,
    steps: int = MAX_INDEX_STEPS,
) -> Any:
    """Read one pickle. `builders` stand in for globals by their full names, and `persistent` resolves outside ids."""

    @cache
    def named(full_name: str) -> Record:
        if len(full_name) > MAX_NAME or named.cache_info().currsize == MAX_GLOBALS:
            raise ValueError("its pickle names more classes, or longer ones, than the limit allows")
        if _HOSTILE.fullmatch(full_name):
            raise HubconvError(
                f"{name} holds a pickle that tries to call {full_name}. Nothing was run.\n"
                "No checkpoint needs that: do not open this file with torch.load."
            )
        return Record(full_name)

    return Machine(file, named, builders or {}, persistent).run(steps)


def plain(settings: Any, depth: int = 8) -> Any:
    """Settings as dicts, lists and scalars, whether they were pickled as such, by argparse or by omegaconf."""
    left = MAX_SETTINGS

    def convert(value: Any, depth: int) -> Any:
        nonlocal left
        if (left := left - 1) < 0:  # records refer to each other, so only a walk can tell
            raise ValueError(f"its settings have more than {MAX_SETTINGS:,} values, which is the limit")
        if isinstance(value, Record):
            state = value.state if isinstance(value.state, dict) else {}
            if value.name.startswith("omegaconf.") and depth > 0:
                return convert(state.get("_content", state.get("_val")), depth - 1)
            value = state if value.name == "argparse.Namespace" else value.arguments[0] if value.arguments else None
        if depth > 0 and isinstance(value, dict):
            return {str(key): convert(item, depth - 1) for key, item in value.items()}
        if depth > 0 and isinstance(value, list | tuple):
            return [convert(item, depth - 1) for item in value]
        is_unresolved = isinstance(value, str) and (value.startswith("${") or value == "???")
        return value if isinstance(value, str | int | float) and not is_unresolved else None

    with parsing("The checkpoint", "one whose settings can be read"):
        return convert(settings, depth)
