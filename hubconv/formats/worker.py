"""Runners with a heavy import live in another process, which starts at once and is kept for the next conversion.

It is started with subprocess: multiprocessing would run a user's unguarded script a second time.
"""

import atexit
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any, cast

from hubconv.errors import HubconvError
from hubconv.pipes import wide_pipe

if TYPE_CHECKING:  # a worker starts before numpy is imported
    from hubconv.containers.tensor import Array
    from hubconv.formats.runner import Batch, Encoding, Generator, Output, Profile

# It reads one local folder, and has no business on the network.
_ENVIRONMENT = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1", "TRANSFORMERS_VERBOSITY": "error"}
# Its idle threads sleep. By default they spin, on the cores that the other side needs.
_ENVIRONMENT |= {"OMP_WAIT_POLICY": "passive"}
# glibc keeps freed memory for the next array. By default it gives it back, and each new array faults its pages in.
_ENVIRONMENT |= {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**27)}


class RunnerError(Exception):
    """The runner could not load or run the files."""


class Worker:
    """A process of `hubconv.formats.serve`, in which folders can be opened."""

    def __init__(self, module: str) -> None:
        """`module` lies in `hubconv.formats`, and has the function `open_release`, which returns a runner."""
        self._module, self._numbers, self._turn = module, count(), threading.Lock()
        self._has_answered = False
        self._noise = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `stop`
        ours, theirs = wide_pipe()
        self._replies = os.fdopen(ours, "rb")
        with os.fdopen(theirs, "wb") as replies:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "hubconv.formats.serve", module],
                stdin=subprocess.PIPE,
                stdout=replies,
                stderr=self._noise,
                env=os.environ | _ENVIRONMENT,
            )
        atexit.register(self.stop)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        """May be called again, as each folder that was open closes."""
        self._process.kill()
        self._replies.close()
        self._noise.close()
        with suppress(OSError), self._process:
            atexit.unregister(self.stop)

    @contextmanager
    def opened(self, *arguments: object) -> Iterator[Generator]:
        """Does not wait for the folder to load. If it cannot, the first call raises the `RunnerError`."""
        number = next(self._numbers)
        self._call(number, "open", *arguments)
        try:
            yield Remote(partial(self._call, number))
        finally:
            if self._has_answered and self.is_alive:
                self._call(number, "close")
            else:  # it may still be importing, which is not worth waiting for
                self.stop()

    @contextmanager
    def aside(self) -> Iterator[Executor]:
        """A thread to wait for this worker on. A failure or an interrupt does not wait for the thread."""
        with ThreadPoolExecutor(1) as thread:
            try:
                yield thread
            except BaseException:
                self._process.kill()
                self._process.wait()
                raise

    def _call(self, number: int, method: str, *arguments: object) -> Any:
        assert self._process.stdin
        try:
            with self._turn:
                pickle.dump((number, method, arguments), self._process.stdin)
                self._process.stdin.flush()
                if method == "open":
                    return None
                failure, result = pickle.load(self._replies)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            status = self._process.wait()
            self._noise.seek(0)
            last_words = self._noise.read().decode(errors="replace").strip().rpartition("\n")[2]
            why = "It was killed, perhaps for lack of memory." if status == -9 else last_words
            raise HubconvError(f"The process that runs {self._module} ended with status {status}. {why}") from error
        except BaseException:  # an interrupted call leaves the two sides out of step
            self.stop()
            raise
        self._has_answered = True
        if failure:
            raise RunnerError(failure) if isinstance(failure, str) else failure
        return result


class Remote:
    """A `Runner` in a worker."""

    def __init__(self, call: Callable[..., Any]) -> None:
        self._call = call

    def profile(self) -> Profile:
        return cast("Profile", self._call("profile"))

    def encode(self, texts: list[tuple[str, str | None]]) -> list[Encoding]:
        return cast("list[Encoding]", self._call("encode", texts))

    def embed(self, batch: Batch) -> Array:
        return cast("Array", self._call("embed", batch))

    def run(self, batch: Batch) -> Iterator[Output]:
        """One output at a time, until the next run."""
        self._call("run", batch)
        while output := self._call("next"):
            yield output

    def generate(self, batch: Batch, steps: int) -> list[list[int]]:
        return cast("list[list[int]]", self._call("generate", batch, steps))


_idle: dict[str, list[Worker]] = defaultdict(list)
_in_use: dict[tuple[int, str], Worker] = {}


@contextmanager
def worker_for(module: str) -> Iterator[Worker]:
    """A thread that has one already gets the same, so that a source and its result share the import."""
    if (key := (threading.get_ident(), module)) in _in_use:
        yield _in_use[key]
        return
    try:
        worker = _idle[module].pop()
    except IndexError:
        worker = Worker(module)
    if not worker.is_alive:
        worker.stop()
        worker = Worker(module)
    _in_use[key] = worker
    try:
        yield worker
    finally:
        _idle[module].append(_in_use.pop(key))


def stop_idle_workers() -> None:
    for workers in list(_idle.values()):
        with suppress(IndexError):  # none is left; another thread may take the last at any moment
            while True:
                workers.pop().stop()
