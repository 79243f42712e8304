"""A worker process's line to its parent: pickled calls come in on stdin, and replies go out on stdout."""

import os
import sys
from io import BufferedReader, BufferedWriter


def calls_and_replies() -> tuple[BufferedReader, BufferedWriter]:
    calls, replies = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not end up among the replies
    return calls, replies


def wide_pipe() -> tuple[int, int]:
    """The ends to read and to write arrays through. Linux's pipe lets one side copy at a time, and its sockets both."""
    if sys.platform != "linux":
        return os.pipe()
    import socket

    reading, writing = socket.socketpair()
    writing.setblocking(True)  # whatever default timeout the program has set
    reading.setblocking(True)
    writing.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**22)
    return reading.detach(), writing.detach()
