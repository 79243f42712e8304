"""What the cache holds. It may share its folder with other files, so only what has hubconv's own names counts."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from filelock import FileLock, Timeout

from hubconv.errors import HubconvError
from hubconv.pull.cache import GATE, cache_folder
from hubconv.pull.store import Entry

_NAMES = {
    "downloads": r"[0-9a-f]{32}",
    "releases": r"\.?[\w.-]+--[\w.-]+@[\w.%~-]+",
    "cards": r"[0-9a-f]{64}",
}


@dataclass(frozen=True)
class Item:
    kind: str  # downloads, releases or cards
    name: str
    path: Path
    size: int


@dataclass(frozen=True)
class Cache:
    folder: Path
    items: list[Item]
    cleared: bool  # whether the items have just been removed


def survey(only: str | None, clear: bool) -> Cache:
    folder = cache_folder()
    if not clear or not folder.is_dir():
        return Cache(folder, _items(folder, only), clear)
    with _unused(folder):
        items = _items(folder, only)
        for item in items:
            if item.path.is_dir():
                shutil.rmtree(item.path)
            else:
                item.path.unlink()
        for kind in {item.kind for item in items}:
            with suppress(OSError):
                (folder / kind).rmdir()
    return Cache(folder, items, clear)


@contextmanager
def _unused(folder: Path) -> Iterator[None]:
    with FileLock(folder / GATE):
        for claim in folder.glob(".hubconv-*.claim"):
            try:
                with FileLock(claim, blocking=False):
                    pass
            except Timeout:
                raise HubconvError("Another hubconv is using the cache. Clear it when that one has ended.") from None
            claim.unlink(missing_ok=True)
        yield


def _items(folder: Path, only: str | None) -> list[Item]:
    items, counted = [], set[int]()
    for kind in [only] if only else _NAMES:
        for path in sorted((folder / kind).glob("*")):
            if re.fullmatch(_NAMES[kind], path.name) and not path.is_symlink():
                sizes = dict(_sizes(path))
                size = sum(sizes[inode] for inode in sizes.keys() - counted)
                counted |= sizes.keys()
                items.append(Item(kind, _title(kind, path), path, size))
    return sorted(items, key=lambda item: (list(_NAMES).index(item.kind), -item.size))


def _sizes(path: Path) -> Iterator[tuple[int, int]]:
    """By inode, since a file can have two names."""
    for file in (path, *path.rglob("*")):
        with suppress(OSError):  # another process may be at work
            if not file.is_dir():
                yield file.lstat().st_ino, file.lstat().st_size


def _title(kind: str, path: Path) -> str:
    if kind == "releases":
        return unquote(path.name.replace("--", "/", 1))
    if kind == "cards":
        return "the card of an earlier push"
    names = sorted({file.name for file in path.glob("*/files/*")})
    return str(Entry(path).read("title").get("title") or ", ".join(names) or "nothing whole yet")
