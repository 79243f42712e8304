"""Runners with a heavy import live in another process, which starts at once and is kept for the next conversion.

It is started with subprocess: multiprocessing would run a user's unguarded script a second time.
"""

from __future__ import annotations

import atexit
import os
import pickle
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, cast

from hubconv.errors import HubconvError

if TYPE_CHECKING:  # a worker starts before numpy is imported
    from hubconv.containers.tensor import Array
    from hubconv.formats.runner import Batch, Decoder, Encoding, Output, Profile

# It reads one local folder, and has no business on the network.
_ENVIRONMENT = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1", "TRANSFORMERS_VERBOSITY": "error"}
# Its idle threads sleep. By default they spin, on the cores that the other side needs.
_ENVIRONMENT |= {"OMP_WAIT_POLICY": "passive"}


class RunnerError(Exception):
    """The runner could not load or run the files."""


class Worker:
    """A `Runner` whose calls are answered by `hubconv.formats.serve`."""

    def __init__(self, module: str) -> None:
        """`module` lies in `hubconv.formats`, and has the function `open_release`, which returns a runner."""
        self._module = module
        self._noise = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `stop`
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "hubconv.formats.serve", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._noise,
            env=os.environ | _ENVIRONMENT,
        )
        atexit.register(self.stop)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        self._process.kill()
        with suppress(OSError), self._process, self._noise:
            atexit.unregister(self.stop)

    @contextmanager
    def opened(self, *arguments: object) -> Iterator[Decoder]:
        try:
            self._call("open", *arguments)
            yield self
        finally:
            if self.is_alive:
                self._call("close")

    def profile(self) -> Profile:
        return cast("Profile", self._call("profile"))

    def encode(self, texts: list[tuple[str, str | None]]) -> list[Encoding]:
        return cast("list[Encoding]", self._call("encode", texts))

    def embed(self, batch: Batch) -> Array:
        return cast("Array", self._call("embed", batch))

    def run(self, batch: Batch) -> Iterator[Output]:
        """One output at a time, until any other call."""
        self._call("run", batch)
        while output := self._call("next"):
            yield output

    def generate(self, ids: list[int], steps: int) -> list[int]:
        return cast("list[int]", self._call("generate", ids, steps))

    def generate_from(self, encoded: Array, steps: int) -> list[int]:
        return cast("list[int]", self._call("generate_from", encoded, steps))

    def _call(self, method: str, *arguments: object) -> Any:
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump((method, arguments), self._process.stdin)
            self._process.stdin.flush()
            failure, result = pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            status = self._process.wait()
            self._noise.seek(0)
            last_words = self._noise.read().decode(errors="replace").strip().rpartition("\n")[2]
            why = "It was killed, perhaps for lack of memory." if status == -9 else last_words
            raise HubconvError(f"The process that runs {self._module} ended with status {status}. {why}") from error
        except BaseException:  # an interrupted call leaves the two sides out of step
            self.stop()
            raise
        if failure:
            raise RunnerError(failure)
        return result


_idle: dict[str, list[Worker]] = defaultdict(list)


@contextmanager
def worker_for(module: str) -> Iterator[Worker]:
    try:
        worker = _idle[module].pop()
    except IndexError:
        worker = Worker(module)
    if not worker.is_alive:
        worker.stop()
        worker = Worker(module)
    try:
        yield worker
    finally:
        _idle[module].append(worker)
