"""SHA256SUMS, as `sha256sum -c` reads it."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hubconv.progress import step

_LINE = re.compile(r"([0-9a-f]{64}) [ *]((?:\w[\w.+-]*/)*\w[\w.+-]*)")


def dump(digests: Mapping[str, str]) -> bytes:
    return "".join(f"{digests[name]}  {name}\n" for name in sorted(digests)).encode()


def parse(content: bytes) -> dict[str, str]:
    """The names decide what is uploaded and deleted, so only plain ones that stay inside the folder pass."""
    digests = {}
    for line in filter(None, content.decode("utf-8-sig").splitlines()):
        if not (match := _LINE.fullmatch(line)):
            raise ValueError(f"the line {line[:100]!r}")
        digests[match[2]] = match[1]
    return digests


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def of_files(folder: Path, names: Iterable[str]) -> dict[str, str]:
    """The SHA-256 of each that exists."""
    sizes = {name: path.stat().st_size for name in names if (path := folder / name).is_file()}
    found = {}
    with step("Hashing the release", sum(sizes.values())) as advance, ThreadPoolExecutor(4) as pool:
        for name, digest in zip(sizes, pool.map(sha256, (folder / name for name in sizes)), strict=True):
            advance(sizes[name])
            found[name] = digest
    return found


def mismatches(listed: Mapping[str, str], found: Mapping[str, str | None]) -> list[str]:
    missing = [f"{name} is missing" for name in listed if name not in found]
    return missing + [f"{name} has changed" for name in found if found[name] != listed[name]]
