"""The failures that hubconv explains. A message says what was found, why it cannot go on, and what to do."""

import errno
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

_EXHAUSTED = {RecursionError: "it is nested too deep", MemoryError: "it claims more than memory holds"}


class HubconvError(Exception):
    """hubconv refused the job, or could not finish it."""

    exit_status = 1


class UsageError(HubconvError):
    """The arguments make no sense, whatever the files hold."""

    exit_status = 2


class NoRoomError(HubconvError):
    """A disk is full, which is no fault of any file."""


class VerificationError(HubconvError):
    """The result does not compute what the source computes. `report` holds every check."""

    exit_status = 3

    def __init__(self, message: str, report: Any = None) -> None:
        super().__init__(message)
        self.report = report


def listing(heading: str, items: Sequence[str], advice: str = "", most: int = 10) -> str:
    lines = [f"{heading}:", *(f"  - {item}" for item in items[:most])]
    if len(items) > most:
        lines.append(f"  - and {len(items) - most} more")
    return "\n".join([*lines, advice]).rstrip()


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message about a misspelt word, or nothing."""
    from difflib import get_close_matches

    return "".join(f" Did you mean {match}?" for match in get_close_matches(word, list(known), n=1))


@contextmanager
def parsing(name: str, kind: str, failure: type[HubconvError] = HubconvError) -> Iterator[None]:
    """Blame the file for whatever its parser raises: damaged bytes can provoke any exception."""
    try:
        yield
    except HubconvError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:  # the disk's fault, not the file's
            raise
        detail = " ".join(str(error).split())[:200] or type(error).__name__
        detail = f"an entry {detail} is missing" if isinstance(error, KeyError) else detail
        detail = _EXHAUSTED.get(type(error), detail)
        raise failure(f"{name} is damaged, cut off, or not {kind} ({detail}).") from error


@contextmanager
def needing_room(failure: str, advice: str) -> Iterator[None]:
    """A full disk says nothing of which file or folder was being written."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise NoRoomError(f"{failure}: {error.strerror}.\n{advice}") from error


def needing_temporary_room(what: str) -> AbstractContextManager[None]:
    return needing_room(f"The temporary folder cannot take {what}", "Set TMPDIR to a folder with more room.")


@contextmanager
def explaining_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        raise HubconvError(f"{where}{error.strerror or error}") from error
