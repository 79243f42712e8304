"""Has TensorFlow run a saved graph, in a worker process, on a checked copy of the model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from hubconv.containers.stream import Stream
from hubconv.errors import HubconvError
from hubconv.formats.runner import Batch, Output, Profile
from hubconv.formats.scratch import scratch_folder
from hubconv.formats.tfhub.run import harmless
from hubconv.formats.tfhub.run.reference import Reference
from hubconv.formats.tfhub.run.saved import Saved
from hubconv.formats.worker import RunnerError, worker_for
from hubconv.source import Source


class Supervised(Reference):
    """What the graph does not offer is still computed in numpy: the embeddings alone, and a head with no signature."""

    def __init__(self, source: Source, saved: Saved) -> None:
        self._name = saved.files.tree.name
        graph = harmless.checked(saved.meta, f"The graph of {self._name}")
        if not find_spec("tensorflow"):
            raise HubconvError(
                f"Verifying {self._name} needs TensorFlow, which runs its graph.\n"
                "Install it with: pip install 'hubconv[tf]'\n"
                "`hubconv convert --no-verify` works without it, but its result cannot be pushed."
            )
        worker = source.closing.enter_context(worker_for("tfhub.run.framework"))
        super().__init__(source, saved)
        self._loaded = source.closing.enter_context(worker.opened(_copy(source, saved, graph)))

    def profile(self) -> Profile:
        with self._explaining():
            return replace(super().profile(), versions=self._loaded.profile().versions)

    def run(self, batch: Batch) -> Iterator[Output]:
        with self._explaining():
            return self.with_heads({output.name: output.values for output in self._loaded.run(batch)})

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except RunnerError as error:
            raise HubconvError(f"TensorFlow cannot run {self._name} as a TF Hub encoder: {error}") from error


def _copy(source: Source, saved: Saved, graph: bytes) -> Path:
    """Only what loading needs, under names that the source has no say in."""
    bundle = saved.files.bundle
    shards = {f"data-{at:05}-of-{len(bundle.shards):05}": blob for at, blob in enumerate(bundle.shards)}
    variables = {f"variables/variables.{suffix}": blob for suffix, blob in {"index": bundle.index, **shards}.items()}
    return scratch_folder(source, {"saved_model.pb": Stream.of(graph), **variables})
