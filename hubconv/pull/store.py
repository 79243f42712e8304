"""One download's folder in the cache: its files, what is known of them, and its lock."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from hubconv.progress import human_size, log
from hubconv.pull.address import DownloadError
from hubconv.pull.cache import cache_folder, download_folder

Note = dict[str, Any]
# Gives another folder to a download that the cache does not hold yet, and is not to keep.
lodging: ContextVar[Callable[[str], Path] | None] = ContextVar("lodging", default=None)


def digest_of(*key: object) -> str:
    return hashlib.sha256(repr(key).encode()).hexdigest()[:32]


class Entry:
    """It is named by a hash, so that no private address is written to disk or shown in a path."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def of(cls, *key: object) -> Entry:
        folder, lodge = download_folder(digest_of(*key)), lodging.get()
        return cls(lodge(folder.name) if lodge and not folder.exists() else folder)

    @classmethod
    def holding(cls, path: Path) -> Entry | None:
        # Looked at first, since finding the cache can take an import that a local conversion has no other use for.
        folders = [folder for folder in path.resolve().parents if folder.parent.name == "downloads"]
        return next((cls(folder) for folder in folders if folder.parent.parent == cache_folder()), None)

    def mark_private(self) -> None:
        self._own("", "private").touch()

    @property
    def is_private(self) -> bool:
        return self._own("", "private").exists()

    def read(self, topic: str) -> Note:
        try:
            return {**json.loads(self._own(topic, "json").read_bytes())}
        except OSError, ValueError, TypeError:
            return {}

    def write(self, topic: str, note: Note) -> None:
        self._own(topic, "new").write_text(json.dumps(note))
        self._own(topic, "new").replace(self._own(topic, "json"))

    def partial(self, topic: str) -> Path:
        return self._own(topic, "part")

    @contextmanager
    def locked(self, topic: str, name: str) -> Iterator[None]:
        from filelock import FileLock, Timeout

        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        lock = FileLock(self._own(topic, "lock"))
        try:
            lock.acquire(timeout=1)
        except Timeout:
            log.info("Waiting for another hubconv, which is fetching %s", name)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def keep(self, topic: str, path: Path, note: Note) -> Note:
        """Give the partial file its name. The note comes last, so a kill leaves nothing that passes for whole."""
        path.parent.mkdir(parents=True, exist_ok=True)
        self.partial(topic).replace(path)
        note = note | {"path": str(path.relative_to(self.folder)), "stamp": stamp(path)}
        self.write(topic, note)
        return note

    def kept(self, topic: str) -> Note:
        """The note on a whole file that nobody has touched since, or an empty one."""
        note = self.read(topic)
        path = self.folder / note.get("path", "")
        return note if path.is_file() and stamp(path) == note.get("stamp") else {}

    def assemble(self, topic: str, pieces: Sequence[Path], path: Path) -> Note:
        """Keep local files, joined, as one."""
        with self.locked(topic, path.name):
            if note := self.kept(topic):
                return note
            self.partial(topic).unlink(missing_ok=True)
            self.check_room(path.name, sum(piece.stat().st_size for piece in pieces))
            digest = hashlib.sha256()
            with self.partial(topic).open("wb") as file:
                for block in (block for piece in pieces for block in blocks(piece)):
                    digest.update(block)
                    file.write(block)
            return self.keep(topic, path, {"sha256": digest.hexdigest()})

    def link(self, original: Path, path: Path) -> None:
        """A second name for another entry's file."""
        with self.locked(path.name, path.name):
            if path.exists() and stamp(path) == stamp(original):
                return
            path.parent.mkdir(parents=True, exist_ok=True)
            (partial := self.partial(path.name)).unlink(missing_ok=True)
            try:
                os.link(original, partial)
            except OSError:  # a file system without hard links
                shutil.copy2(original, partial)
            partial.replace(path)

    def check_room(self, name: str, size: int) -> None:
        if size > (free := shutil.disk_usage(self.folder).free):
            raise DownloadError(
                f"{name} needs {human_size(size)}, and the cache's disk has {human_size(free)} free.\n"
                "Run `hubconv cache --clear`, or set HUBCONV_CACHE to a folder on another disk."
            )

    def _own(self, topic: str, suffix: str) -> Path:
        return self.folder / f".{digest_of(topic)}.{suffix}"


def stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


def blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(2**20):
            yield block
