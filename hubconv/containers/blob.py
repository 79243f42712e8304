"""A range of bytes in a local file, read in place."""

import io
import json
import mmap
import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, cast

from isal.isal_zlib import crc32

from hubconv.containers.limits import MAX_TEXT, check_depth
from hubconv.errors import HubconvError, parsing
from hubconv.progress import human_size

BLOCK = 8 * 2**20


@dataclass
class Blob:
    name: str  # for messages, as in model.nemo/model_config.yaml
    file: Path | IO[bytes]  # an open file is a nameless temporary one, which lives as long as its blobs
    start: int
    size: int
    checksum: int | None = None  # a CRC-32 that is still to be checked
    expansion: float = 1  # how many times larger unpacking has made it
    _parsed: dict[object, object] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def of(cls, path: Path, name: str | None = None) -> Blob:
        if path.is_symlink() and not path.exists():
            raise HubconvError(f"{name or path.name} is a link to {path.readlink()}, where there is no file.")
        if not stat.S_ISREG((status := path.stat()).st_mode):  # a pipe or a device may never end
            raise HubconvError(f"{name or path.name} is not a regular file.")
        return cls(name or path.name, path, 0, status.st_size)

    def part(self, start: int, size: int, name: str | None = None, checksum: int | None = None) -> Blob:
        if not 0 <= start <= start + size <= self.size:
            raise HubconvError(f"{self.name} is cut off: it has {self.size} bytes, and needs {start + size}.")
        self._check()  # the part could not
        return Blob(name or self.name, self.file, self.start + start, size, checksum, self.expansion)

    def view(self) -> memoryview:
        """The bytes, mapped into memory. They leave it again with the last array that looks at them."""
        self._check()
        if not self.size:
            return memoryview(b"")
        lead = self.start % mmap.ALLOCATIONGRANULARITY
        with self.file.open("rb") if isinstance(self.file, Path) else os.fdopen(os.dup(self.file.fileno())) as file:
            pages = mmap.mmap(file.fileno(), lead + self.size, offset=self.start - lead, access=mmap.ACCESS_READ)
        return memoryview(pages)[lead:]

    def blocks(self, size: int = BLOCK) -> Iterator[memoryview]:
        for start in range(0, self.size, size):
            yield self.part(start, min(size, self.size - start)).view()

    def head(self, count: int) -> bytes:
        return bytes(Blob(self.name, self.file, self.start, min(count, self.size)).view())

    def open(self) -> IO[bytes]:
        self._check()
        return io.BufferedReader(_Reader(self))

    def read(self, limit: int = MAX_TEXT) -> bytes:
        if self.size > limit:
            raise HubconvError(f"{self.name} has {human_size(self.size)}; the limit for it is {human_size(limit)}.")
        return bytes(self.view())

    def text(self, limit: int = MAX_TEXT) -> str:
        with parsing(self.name, "UTF-8 text"):
            return self.read(limit).decode("utf-8-sig")

    def lines(self) -> list[str]:
        # Not splitlines(): a token may hold U+0085 or U+2028.
        return self.text().replace("\r\n", "\n").rstrip("\n").split("\n")

    def json(self) -> dict[str, Any]:
        with parsing(self.name, "a JSON object"):
            return {**self.any_json()}

    def any_json(self) -> Any:
        with parsing(self.name, "JSON"):
            check_depth(document := json.loads(text := self.text()))
            if "\\ud" in text or "\\uD" in text:  # half of a surrogate pair could not be written again
                json.dumps(document, ensure_ascii=False).encode()
            return document

    def once[Parsed](self, parser: Callable[[Blob], Parsed]) -> Parsed:
        """For a slow parser, whose result all callers share and none may change."""
        if parser not in self._parsed:
            self._parsed[parser] = parser(self)
        return cast(Parsed, self._parsed[parser])

    def check_is_no_placeholder(self) -> None:
        """What a download leaves when it goes wrong without saying so."""
        start = self.head(64).lstrip().lower()
        if start.startswith(b"version https://git-lfs"):
            raise HubconvError(f"{self.name} is a Git LFS pointer, and not the file itself. Run `git lfs pull`.")
        if start.startswith((b"<!doctype html", b"<html")):
            raise HubconvError(f"{self.name} is a web page, and not a checkpoint. Check the address, or sign in.")

    def _check(self) -> None:
        if self.checksum is None:
            return
        found = 0
        for block in Blob(self.name, self.file, self.start, self.size).blocks():
            found = crc32(block, found)
        if found != self.checksum:
            raise HubconvError(f"{self.name} is damaged: its checksum is wrong. Fetch the checkpoint again.")
        self.checksum = None


class _Reader(io.RawIOBase):
    """A blob as a file. It maps only what each call asks for, so reading through it holds no memory."""

    def __init__(self, blob: Blob) -> None:
        self._blob, self._position = blob, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._blob.size)[whence]
        if position < 0:
            raise OSError("seek before the start")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        count = max(0, min(len(buffer), self._blob.size - self._position))
        if count:
            buffer[:count] = self._blob.part(self._position, count).view()
        self._position += count
        return count
