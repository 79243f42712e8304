"""The command line that repeats a conversion."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from hubconv.options import BuildOptions, declared, flag
from hubconv.options.parsers import settings
from hubconv.release.addresses import address_of_option, source_addresses
from hubconv.release.escaping import shell_word
from hubconv.release.provenance import Provenance


def command(provenance: Provenance) -> str:
    known = declared(BuildOptions)
    words = [
        f"{flag(key)} {shell_word(str(value))}" if known[key].metavar else flag(key)
        for key, value in _arguments(provenance)
    ]
    return " \\\n    ".join([f"hubconv convert {shell_word(provenance.recipe)} --out release", *words])


def setting(pair: tuple[str, object]) -> str:
    """As --set takes it. Text that would be read as something else is quoted."""
    key, value = pair
    if not isinstance(value, str):
        return f"{key}=" + re.sub(r"^(-?\d)e", r"\1.0e", json.dumps(value))  # YAML takes 1e-5 for text
    with suppress(ValueError):
        if settings(f"{key}={value}") == {key: value}:
            return f"{key}={value}"
    return f"{key}={json.dumps(value, ensure_ascii=not value.isprintable())}"


def _arguments(provenance: Provenance) -> Iterator[tuple[str, object]]:
    yield from (("source", location) for location in source_addresses(provenance) or [provenance.source])
    options = dict(provenance.options)
    for item in provenance.inputs:
        if (item.role, item.name) == ("checkpoint", provenance.source):
            options = {"sha256": item.sha256} | options
        elif item.address and item.role in options:  # pinned to a commit, which the option may not have been
            options[item.role] = address_of_option(item)
    for key, value in options.items():
        if isinstance(value, dict):
            yield from ((key, setting(pair)) for pair in value.items())
        else:
            yield from ((key, item) for item in (value if isinstance(value, list) else [value]))
