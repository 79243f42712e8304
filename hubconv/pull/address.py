"""What can be told from an address without asking anyone."""

import os
import re
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from hubconv.errors import HubconvError

# Signatures go by many names, so a query is taken for one unless each of its keys is known to be harmless.
_HARMLESS_KEYS = {"dl", "download", "file", "filename", "format", "inline", "name", "path", "raw", "redirect", "ref"}
_HARMLESS_KEYS |= {"ref_type", "rev", "revision", "tf-hub-format", "v", "version"}


class DownloadError(HubconvError):
    """A file could not be fetched."""


class MissingError(DownloadError):
    """The server has no such file, or will not show it."""


class UnreachableError(DownloadError):
    """The server could not be asked."""


class WebPageError(DownloadError):
    """The address leads to a page, and not to a file."""


class Located(NamedTuple):
    path: Path
    address: str | None = None  # where anyone can fetch it
    needed_credentials: bool = False
    sha256: str | None = None  # known for a download, which is hashed as it arrives
    version: str | None = None  # a hash of where a download came from, and of what its server said of it


class Recorded(str):
    """An address from a provenance, which anybody may have written. It gets no credentials, and is held to hashes."""

    hashes: frozenset[str]
    size: int  # of all those files together

    @classmethod
    def of(cls, address: str, hashes: frozenset[str], size: int) -> Self:
        recorded = cls(address)
        recorded.hashes, recorded.size = hashes, size
        return recorded


def is_address(location: object) -> bool:
    return bool(re.match(r"(?i)[a-z][a-z0-9+]+://", str(location)))


def is_secret(address: str) -> bool:
    """Whether it holds a password or a signature."""
    url = _split(address)
    keys = {key.lower() for key, _ in parse_qsl(url.query, keep_blank_values=True)}
    return url.scheme in ("http", "https") and ("@" in url.netloc or not keys <= _HARMLESS_KEYS)


def without_fragment(address: str) -> str:
    """What follows a # is never sent to a server."""
    return address.partition("#")[0]


def file_name(location: str | os.PathLike[str]) -> str:
    """The last part of a path or an address, which is all that may be said of a private one."""
    if not is_address(location):
        return Path(os.path.abspath(location)).name  # noqa: PTH100
    url = _split(str(location))
    query = dict(parse_qsl(url.query))
    return plain_name(query.get("path") or query.get("file") or unquote(url.path))


def _split(address: str) -> SplitResult:
    try:
        return urlsplit(address)
    except ValueError:  # whose text can quote a password
        raise DownloadError("An address is malformed.") from None


def plain_name(path: str) -> str:
    """A name that came from outside, made fit for a file in the cache."""
    return re.sub(r"[^\w.+=@ -]", "_", path.rstrip("/").rpartition("/")[2])[-120:].lstrip(". ") or "download"
