"""The worker process: answers pickled calls from its parent until its input closes."""

import gc
import os
import pickle
import sys
from collections.abc import Iterator
from importlib import import_module


def serve(name: str) -> None:
    calls, replies = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not end up among the replies
    gc.disable()  # a framework's import makes millions of objects, and no garbage
    module, runner = import_module(f"hubconv.formats.{name}"), None
    gc.freeze()
    gc.enable()
    outputs: Iterator[object] = iter(())
    while calls.peek(1):
        method, arguments = pickle.load(calls)
        failure = result = None
        outputs = outputs if method == "next" else iter(())
        try:
            if method == "open":
                runner = module.open_release(*arguments)
            elif method == "close":
                runner = None
                gc.collect()
            elif method == "run" and runner:
                outputs = iter(runner.run(*arguments))
            elif method == "next":
                result = next(outputs, None)
            else:
                result = getattr(runner, method)(*arguments)
        except Exception as error:
            failure, result = " ".join(f"{type(error).__name__}: {error}".split())[:400], None
        pickle.dump((failure, result), replies, protocol=5)
        replies.flush()


if __name__ == "__main__":
    serve(sys.argv[1])
