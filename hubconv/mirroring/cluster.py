"""Workers on a Dask cluster."""

import pickle
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from hubconv.errors import HubconvError
from hubconv.progress import log

_CONNECTING_SECONDS = 10


class Cluster:
    """Dask runs a lost worker's task again. No token is sent: each worker finds its own."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise HubconvError("--scheduler needs Dask. Run: pip install 'hubconv[dask]'") from None
        try:
            self._client = Client(address, timeout=_CONNECTING_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise HubconvError(f"Could not reach a Dask scheduler at {address}: {error}") from error
        self._executor = self._client.get_executor(pure=False)
        if not self._client.nthreads():
            log.warning("The cluster has no worker yet. Models wait until one joins.")

    def submit[Value](self, function: Callable[..., Value], /, *arguments: object) -> Future[Value]:
        # As one object, since Dask looks into tuples and lists for tasks of its own.
        future: Future[Value] = self._executor.submit(_call_pickled, pickle.dumps(partial(function, *arguments)))
        return future

    def on_each_machine(self, function: Callable[..., None], /, *arguments: object) -> None:
        function(*arguments)
        with suppress(OSError, RuntimeError):  # the scheduler is gone, as the outcomes say
            if self._client.status == "running":
                self._client.run(function, *arguments, on_error="ignore")

    def close(self) -> None:
        self._client.close()


def _call_pickled(call: bytes) -> Any:
    return pickle.loads(call)()
