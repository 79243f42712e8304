"""Writes large files at the least cost to the system. Beside hashing, that is most of a conversion's work."""

import ctypes
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import IO

WRITE_SIZE = 2**18  # larger writes make Linux look for huge pages, which in a virtual machine can be ten times slower
_LARGEST_CACHED = 2**30  # up to here, sending a file to the disk early costs more than it saves
_UNCACHED_AT_ONCE = 2**26


def cut(content: bytes | memoryview, size: int = WRITE_SIZE) -> Iterator[memoryview]:
    return (memoryview(content)[start : start + size] for start in range(0, len(content), size))


@contextmanager
def new_file(path: Path, size: int, is_read_next: bool) -> Iterator[Callable[[memoryview], None]]:
    """A large file that nobody reads next leaves the page cache as it grows, so that the same memory serves again."""
    with path.open("xb") as file, ThreadPoolExecutor(1) as behind:
        _reserve(file, size)
        end = size if is_read_next or size <= _LARGEST_CACHED else _UNCACHED_AT_ONCE

        def write(block: memoryview) -> None:
            nonlocal end
            file.writelines(cut(block))
            if file.tell() > end:
                behind.submit(_uncache, file, end)
                end += _UNCACHED_AT_ONCE

        try:
            yield write
            file.truncate()
        finally:
            behind.shutdown(cancel_futures=True)  # a slow disk is not waited for


def _reserve(file: IO[bytes], size: int) -> None:
    """Else Linux finds room a page at a time. Where a file system cannot, `os.posix_fallocate` would write it twice."""
    if sys.platform == "linux":
        ctypes.CDLL(None).fallocate(file.fileno(), 0, ctypes.c_long(0), ctypes.c_long(size))


def _uncache(file: IO[bytes], end: int) -> None:
    """Sends the pages before `end` to the disk, and frees those that have arrived."""
    if sys.platform == "linux":
        os.posix_fadvise(file.fileno(), 0, end, os.POSIX_FADV_DONTNEED)
