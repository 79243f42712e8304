"""Messages and progress. Both go to the `hubconv` logger; on a terminal the command line adds bars."""

import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], None]
Bar = Callable[[str, int | None], AbstractContextManager[Advance]]


def _encodable(record: logging.LogRecord) -> bool:
    """A file's name may be any bytes, on which a handler of the host's would fail."""
    record.msg, record.args = record.getMessage().encode(errors="backslashreplace").decode(), ()
    return True


log = logging.getLogger("hubconv")
log.addFilter(_encodable)


def _announce(title: str, total: int | None) -> AbstractContextManager[Advance]:
    log.info("%s ...", title)
    return nullcontext(lambda count: None)


bar: ContextVar[Bar] = ContextVar("bar", default=_announce)


@contextmanager
def step(title: str, total: int | None = None, is_shown: bool = True) -> Iterator[Advance]:
    """A piece of work of `total` bytes, or of unknown length. Yields the function that counts bytes as done."""
    if not is_shown:
        yield lambda count: None
        return
    started = time.perf_counter()
    with bar.get()(title, total) as advance:
        yield advance
    seconds = time.perf_counter() - started
    speed = f", {human_size(total)} at {human_size(total / seconds)}/s" if total else ""
    log.info("%s: %.1f s%s", title, seconds, speed)


@contextmanager
def censored_logs(censor: Callable[[str], str], applies: Callable[[logging.LogRecord], bool]) -> Iterator[None]:
    """Rewrites records as they are made, since libraries log through handlers of their own."""
    make = logging.getLogRecordFactory()

    def make_censored(*arguments: object, **keywords: object) -> logging.LogRecord:
        if applies(record := make(*arguments, **keywords)):
            record.msg, record.args = censor(record.getMessage()), ()
        return record

    logging.setLogRecordFactory(make_censored)
    try:
        yield
    finally:
        logging.setLogRecordFactory(make)


def human_size(count: float) -> str:
    for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count:.0f} B"


def scientific(number: float | None) -> str:
    if number is None:
        return "n/a"
    return re.sub(r"(\.0)?e([-+])0", r"e\2", f"{number:.1e}") if number else "0"
