"""Where tasks run, and the processes that run them on this machine. A worker keeps its runners between models."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

from hubconv.errors import HubconvError


class Workers(Protocol):
    def submit[Value](self, function: Callable[..., Value], /, *arguments: object) -> Future[Value]: ...

    def on_each_machine(self, function: Callable[..., None], /, *arguments: object) -> None: ...

    def close(self) -> None:
        """Whatever has not finished is abandoned."""


class Processes:
    """Each thread has one process, which starts with its first call, and again after a crash."""

    def __init__(self, count: int) -> None:
        self._threads = ThreadPoolExecutor(count, "mirror")
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._lock, self._is_closed = threading.Lock(), False
        share = {"OMP_NUM_THREADS": str(max(1, (os.process_cpu_count() or 1) // count))} if count > 1 else {}
        self._environment = share | dict(os.environ) | {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}

    def submit[Value](self, function: Callable[..., Value], /, *arguments: object) -> Future[Value]:
        return self._threads.submit(self._call, partial(function, *arguments))

    def on_each_machine(self, function: Callable[..., None], /, *arguments: object) -> None:
        function(*arguments)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for process in self._processes.values():
            process.kill()  # its runners end when their input closes
        self._threads.shutdown(cancel_futures=True)
        for process in self._processes.values():
            _reap(process)

    def _call(self, call: Callable[[], Any]) -> Any:
        process = self._process()
        assert process.stdin and process.stdout
        try:
            pickle.dump(call, process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            _reap(process)
            why = " It was killed, perhaps for lack of memory." if process.returncode == -9 else ""
            raise HubconvError(f"Its worker ended with status {process.returncode}.{why}") from error

    def _process(self) -> subprocess.Popen[bytes]:
        thread, command = threading.get_ident(), [sys.executable, "-P", "-m", "hubconv.mirroring.serve"]
        with self._lock:
            if self._is_closed:
                raise HubconvError("The run was stopped.")
            if thread not in self._processes or self._processes[thread].poll() is not None:
                pipe = subprocess.PIPE
                self._processes[thread] = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=self._environment)
            return self._processes[thread]


def _reap(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:
        pass
    process.wait()
