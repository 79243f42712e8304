"""A worker of `--jobs`: makes the calls that its parent pickles, until its input closes."""

import pickle
import signal

from hubconv.pipes import calls_and_replies


def serve() -> None:
    calls, replies = calls_and_replies()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the parent answers Ctrl-C
    while calls.peek(1):
        pickle.dump(pickle.load(calls)(), replies)
        replies.flush()


if __name__ == "__main__":
    serve()
