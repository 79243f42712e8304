"""The worker process: answers pickled calls from its parent until its input closes."""

import gc
import pickle
import signal
import sys
from collections.abc import Callable, Iterator
from importlib import import_module
from types import ModuleType

from hubconv.errors import NoRoomError
from hubconv.pipes import calls_and_replies

Reply = tuple[str | NoRoomError | None, object]  # a failure, or the result


class Session:
    """The runner of one folder. Opening has no reply, so a failure is the answer to the first call."""

    def __init__(self, module: ModuleType, arguments: tuple[object, ...]) -> None:
        self._failure, self._runner = _attempt(lambda: module.open_release(*arguments))
        self._outputs: Iterator[object] = iter(())

    def answer(self, method: str, arguments: tuple[object, ...]) -> Reply:
        return (self._failure, None) if self._failure else _attempt(lambda: self._call(method, arguments))

    def _call(self, method: str, arguments: tuple[object, ...]) -> object:
        if method == "next":
            return next(self._outputs, None)
        result = getattr(self._runner, method)(*arguments)
        if method == "run":
            self._outputs, result = iter(result), None
        return result


def _attempt(work: Callable[[], object]) -> Reply:
    try:
        return None, work()
    except NoRoomError as error:
        return error, None
    except Exception as error:
        return " ".join(f"{type(error).__name__}: {error}".split())[:400], None


def serve(name: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends it here too, but the parent decides when this ends
    calls, replies = calls_and_replies()
    gc.disable()  # a framework's import makes millions of objects, and no garbage
    module, sessions = import_module(f"hubconv.formats.{name}"), dict[int, Session]()
    gc.freeze()
    gc.enable()
    while calls.peek(1):
        number, method, arguments = pickle.load(calls)
        if method == "open":
            sessions[number] = Session(module, arguments)
            continue
        if method == "close":
            del sessions[number]
            gc.collect()
        pickle.dump(sessions[number].answer(method, arguments) if number in sessions else (None, None), replies, 5)
        replies.flush()


if __name__ == "__main__":
    serve(sys.argv[1])
