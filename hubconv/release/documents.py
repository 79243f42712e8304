"""provenance.json and verification.json, to and from their classes."""

import json
from collections.abc import Callable
from dataclasses import asdict
from functools import cache
from typing import Any, cast

from hubconv.errors import HubconvError, parsing
from hubconv.release.provenance import Provenance
from hubconv.verification.report import Report


class NotAReleaseError(HubconvError):
    """The papers of a release are missing or damaged."""


def dump(document: Provenance | Report) -> bytes:
    """A byte of a file's name that is not UTF-8 becomes the escape that reads back as that byte."""
    text = json.dumps(asdict(document), indent=2, ensure_ascii=False, allow_nan=False)
    return f"{text}\n".encode(errors="backslashreplace")


def parse[Document: (Provenance, Report)](kind: type[Document], name: str, content: bytes) -> Document:
    from pydantic import ValidationError

    with parsing(name, "one of hubconv's", NotAReleaseError):
        document = json.loads(content)
        if document["format_version"] > kind.format_version:
            raise HubconvError(f"{name} was written by a later version of hubconv. Upgrade to read it.")
        try:
            return cast(Document, _validator(cast(type, kind))(document))
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from error


@cache
def _validator(kind: type) -> Callable[[object], Any]:
    from pydantic import TypeAdapter

    return TypeAdapter(kind).validate_python
