"""Compressed bytes cannot be read in place, so they go to a file that has no name and cannot be left behind."""

import os
import tempfile
import threading
from collections.abc import Iterable
from functools import cached_property
from typing import IO

from hubconv.containers.blob import Blob
from hubconv.containers.limits import FREE_EXPANSION, MAX_EXPANSION
from hubconv.errors import HubconvError, needing_room


class Unpacked:
    """What is unpacked from one archive. Its members share a file, since a process may have only so many open."""

    def __init__(self, archive: Blob) -> None:
        self._name, self._lock = archive.name, threading.Lock()
        self._packed_size = max(1, archive.size / archive.expansion)  # an archive in another gets no new allowance

    def check(self, size: int) -> None:
        if size > max(FREE_EXPANSION, MAX_EXPANSION * self._packed_size):
            raise HubconvError(f"{self._name} expands to more than {MAX_EXPANSION} times its size, which is the limit.")

    def add(self, name: str, blocks: Iterable[bytes], packed_size: float) -> Blob:
        advice = "Set TMPDIR to a folder with more room, or unpack it yourself and name the folder."
        with self._lock, needing_room(f"{name} cannot be unpacked to the temporary folder", advice):
            end = start = self._file.seek(0, os.SEEK_END)
            for block in blocks:
                self.check(end := end + len(block))
                while self._file.tell() < end:  # a write may stop short
                    self._file.write(block[self._file.tell() - end :])
        return Blob(name, self._file, start, end - start, expansion=max(1, (end - start) / max(1, packed_size)))

    @cached_property
    def _file(self) -> IO[bytes]:
        return tempfile.TemporaryFile(buffering=0)  # a buffer would fail on a full disk once more, when it is closed
