"""Gives the bytes of streams to their consumers. Each consumer has a thread, and this one makes what comes next."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import zip_longest

from hubconv.containers.blob import BLOCK
from hubconv.containers.disk import cut
from hubconv.containers.stream import Stream
from hubconv.progress import Advance

Consumer = Callable[[memoryview], None]
_Addressed = tuple[memoryview, list[str]]  # a block, and the streams that it belongs to

_SMALLEST_LOAD = BLOCK // 2  # waking a thread for each bias or header would cost more than its work
_LOADS_IN_FLIGHT = 8


def feed(streams: Mapping[str, Stream], consumers: Mapping[str, list[Consumer]], advance: Advance) -> None:
    """Each consumer gets every block of the stream of its name, in order."""
    pending: deque[Future[None]] = deque()
    with ExitStack() as stack:
        threads = [
            (stack.enter_context(ThreadPoolExecutor(1)), name, consumer)
            for name in streams
            for consumer in consumers[name]
        ]
        for load in _loads(_in_step(streams)):
            pending += (thread.submit(_give, load, name, consumer) for thread, name, consumer in threads)
            advance(sum(len(block) * len(names) for block, names in load))
            while len(pending) > _LOADS_IN_FLIGHT * len(threads):
                pending.popleft().result()
        for future in pending:
            future.result()


def _in_step(streams: Mapping[str, Stream]) -> Iterator[_Addressed]:
    """A part that several streams have in the same place is made once."""
    for parts in zip_longest(*(stream.parts or [stream] for stream in streams.values()), fillvalue=Stream.of(b"")):
        owners = defaultdict[Stream, list[str]](list)
        for name, part in zip(streams, parts, strict=True):
            owners[part].append(name)
        for part, names in owners.items():
            yield from ((block, names) for piece in part.blocks() for block in cut(piece, BLOCK))


def _loads(blocks: Iterable[_Addressed]) -> Iterator[list[_Addressed]]:
    load, size = list[_Addressed](), 0
    for block, names in blocks:
        load.append((block, names))
        if (size := size + len(block)) >= _SMALLEST_LOAD:
            yield load
            load, size = [], 0
    yield load


def _give(load: list[_Addressed], name: str, consumer: Consumer) -> None:
    for block, names in load:
        if name in names:
            consumer(block)
