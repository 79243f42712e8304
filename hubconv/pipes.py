"""A worker process's line to its parent: pickled calls come in on stdin, and replies go out on stdout."""

import os
import sys
from contextlib import suppress
from io import BufferedReader, BufferedWriter
from typing import IO


def calls_and_replies() -> tuple[BufferedReader, BufferedWriter]:
    calls, replies = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not end up among the replies
    return calls, replies


def widen(pipe: IO[bytes] | None) -> None:
    """Arrays pass through it, and the two sides take turns each time that it is full."""
    if sys.platform == "linux" and pipe:
        import fcntl

        with suppress(PermissionError):  # a user's pipes have a quota, past which Popen's `pipesize` would fail
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 2**20)
