"""Writes a plan's files. Making their bytes, writing them and hashing them run side by side."""

import hashlib
import shutil
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO

from hubconv.containers.blob import BLOCK
from hubconv.containers.stream import Stream
from hubconv.errors import HubconvError
from hubconv.formats.plan import Plan, Written
from hubconv.progress import Advance, human_size, step

_BLOCKS_IN_FLIGHT = 16
_WRITE_SIZE = 2**18  # larger writes make Linux look for huge pages, which in a virtual machine can be ten times slower
_ROOM_FOR_PAPERS = 2**20

_Consumer = Callable[[memoryview], None]


def write_plan(folder: Path, plan: Plan, title: str) -> tuple[dict[str, str], Mapping[str, str]]:
    """Returns each file's SHA-256, and what the card must know of their names."""
    files = plan.files
    total, free = sum(file.size for file in files.values()), shutil.disk_usage(folder).free
    if (needed := total + _ROOM_FOR_PAPERS) > free:
        raise HubconvError(f"The files need {human_size(needed)}, and the disk has {human_size(free)} free.")
    sha256, sha1 = ({name: hashlib.new(algorithm) for name in files} for algorithm in ("sha256", "sha1"))
    with step(title, total) as advance:
        for name, stream in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("xb") as file:
                consumers: list[_Consumer] = [sha256[name].update, partial(_write, file, advance)]
                _feed(stream, [*consumers, sha1[name].update] if plan.finish else consumers)
    digests = {name: digest.hexdigest() for name, digest in sha256.items()}
    if not plan.finish:
        return digests, {}
    finish = plan.finish({name: Written(files[name].size, sha1[name].hexdigest()) for name in files})
    for old, new in finish.names.items():
        (folder / old).rename(folder / new)
        digests[new] = digests.pop(old)
    for name, content in finish.added.items():
        (folder / name).write_bytes(content)
        digests[name] = hashlib.sha256(content).hexdigest()
    return digests, finish.details


def _feed(stream: Stream, consumers: list[_Consumer]) -> None:
    """Each consumer gets every block in order, on a thread of its own, while this one makes the next."""
    pending: deque[Future[None]] = deque()
    with ExitStack() as stack:
        threads = [stack.enter_context(ThreadPoolExecutor(1)) for _ in consumers]
        for block in (block for piece in stream.blocks() for block in _cut(memoryview(piece), BLOCK)):
            pending += (thread.submit(consumer, block) for thread, consumer in zip(threads, consumers, strict=True))
            while len(pending) > _BLOCKS_IN_FLIGHT * len(consumers):
                pending.popleft().result()
        for future in pending:
            future.result()


def _write(file: IO[bytes], advance: Advance, block: memoryview) -> None:
    file.writelines(_cut(block, _WRITE_SIZE))
    advance(len(block))


def _cut(content: memoryview, size: int) -> Iterator[memoryview]:
    return (content[start : start + size] for start in range(0, len(content), size))
