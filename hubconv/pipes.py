"""A worker process's line to its parent: pickled calls come in on stdin, and replies go out on stdout."""

import os
from io import BufferedReader, BufferedWriter


def calls_and_replies() -> tuple[BufferedReader, BufferedWriter]:
    calls, replies = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not end up among the replies
    return calls, replies
