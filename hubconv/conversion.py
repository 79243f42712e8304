"""One source on its way to one target: read and planned at once, then written, verified and described on demand."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from hubconv.containers.blob import Blob
from hubconv.containers.stream import Stream
from hubconv.errors import HubconvError, listing
from hubconv.formats import recipes
from hubconv.formats.decoding import read_decoding
from hubconv.formats.worker import RunnerError
from hubconv.job import Job
from hubconv.progress import log, step
from hubconv.release.provenance import Description, Provenance, recorded_options
from hubconv.release.writing import write_plan
from hubconv.verification.gate import Gate, opened
from hubconv.verification.reference import Reference
from hubconv.verification.report import TOLERANCE, Drift, Report
from hubconv.verification.tensors import check_tensors
from hubconv.version import CONVERTER, VERSION


class Conversion:
    def __init__(self, job: Job) -> None:
        self._job, self.source, self._writer = job, job.source, recipes.writer(job.target)
        source, options, self.target = job.source, job.options, job.target
        self._reference = Reference.read(blob) if (blob := source.given("reference")) else None
        reader = recipes.reader(job.recipe.format)
        if (fitting := self._detect(reader)) != job.recipe.name:
            raise HubconvError(f"{source.path.name} needs the recipe {fitting}, not {job.recipe.name}.")
        model = reader.read(source)
        if model.architecture.decoder and (blob := source.given("generation_config")):
            settings = read_decoding(blob, model.architecture.decoder.positions)
            model = replace(model, generation={**model.generation, **settings})
        if "labels" in options and not model.architecture.classifier:
            raise HubconvError("This model has no classifier, and so no use for --labels.")
        source.check_all_used()
        self._model, self.inherited = model, dict(model.metadata)  # the second is for the card's front matter
        self._check_target()
        dtype = options.get("dtype")
        self.plan = self._writer.plan(model.cast(dtype) if dtype else model, options)
        if dtype and model.loses_precision_as(dtype):
            self.plan = replace(self.plan, drift={**self.plan.drift, "dtype": f"The weights were rounded to {dtype}."})
        if model.rowless:
            tokens = "token" if len(model.rowless) == 1 else f"{len(model.rowless)} tokens"
            sentence = f"The source has no embedding for its last {tokens}, which it cannot run and the result lacks."
            self.plan = replace(self.plan, drift={**self.plan.drift, "tokens-without-rows": sentence})
        with self._running_source():
            self._runner = recipes.runners(job.recipe.format).open_source(source) if job.worker else None
        log.info("Read %s: %s, %s parameters", source.path.name, model.origin, f"{model.parameters:,}")
        for note in self.plan.notes:
            log.info("%s", note)

    def write(self, folder: Path) -> dict[str, str]:
        """Returns each file's SHA-256."""
        digests, details = write_plan(folder, self.plan, "Writing", is_read_next=bool(self._job.worker))
        usage = replace(self.plan.usage, details={**self.plan.usage.details, **details})
        self.plan = replace(self.plan, usage=usage)
        return digests

    def verify(self, folder: Path, digests: dict[str, str], scratch: Path) -> Report:
        """The verdict on the files in a folder, or without a worker, the report that says there is none."""
        model, plan, worker = self._model, self.plan, self._job.worker
        dropped = [*model.ledger.dropped, *plan.dropped]
        if not worker or not self._runner:
            return Report(passed=None, drift=[Drift(*item) for item in plan.drift.items()], dropped=dropped)
        exact = self._write_unrounded(folder, scratch) if "dtype" in plan.drift else folder
        # The result is opened first, so that it loads while the source runs.
        with step("Verifying"), self._running_source(), opened(worker, exact, plan.constants) as target:
            tensors = check_tensors(model.ledger, plan.tensors, self._writer.stored(folder))
            gate = Gate(
                source=self._runner,
                worker=worker,
                plan=plan,
                tolerance=self._job.options.get("tolerance", TOLERANCE),
                left_out=model.left_out,
                reference=self._reference,
            )
            return replace(gate.judge(tensors, target, exact, folder), dropped=dropped, files=digests)

    def provenance(self) -> Provenance:
        inputs = self.source.inputs()
        return Provenance(
            converter=CONVERTER,
            recipe=self._job.recipe.name,
            target=self._job.target,
            source=self.source.name,
            address=self.source.address,
            inputs=inputs,
            options=recorded_options({**self._job.options, **self.source.implied}, inputs),
            versions={"hubconv": VERSION, "numpy": np.__version__},
            model=Description.of(self._model),
            usage=self.plan.usage,
            notes=list(self.plan.notes),
        )

    def _detect(self, reader: recipes.Reader) -> str:
        try:
            return reader.detect(self.source)
        except HubconvError:
            with suppress(HubconvError):  # if another recipe fits, that is the more useful thing to say
                return recipes.detect(self.source).name
            raise

    @contextmanager
    def _running_source(self) -> Iterator[None]:
        try:
            yield
        except RunnerError as error:  # the gate reports the target's own
            raise HubconvError(f"{self.source.path.name} does not run, so nothing can be verified: {error}") from error

    def _check_target(self) -> None:
        if reasons := self._writer.refusals(self._model, self._job.options):
            if not self._writer.refusals(self._model, {}):
                raise HubconvError(listing("These options do not fit the model", reasons))
            others = (name for name in recipes.TARGETS if name != self._job.target)
            able = [name for name in others if not recipes.writer(name).refusals(self._model, {})]
            advice = f"Use --to {able[0]}, which holds it exactly." if able else ""
            raise HubconvError(listing(f"{self._job.target} cannot hold this model", reasons, advice, most=20))

    def _write_unrounded(self, shipped: Path, scratch: Path) -> Path:
        """The weights as the source has them, with the shipped config and tokenizer."""
        plan = self._writer.plan(self._model, self._job.options)
        blobs = {name: Blob.of(path) for name in plan.other_files for path in _written_as(shipped / name)}
        files = {**plan.other_files, **{name: Stream(blob.size, blob.blocks) for name, blob in blobs.items()}}
        write_plan(scratch, replace(plan, other_files=files), "Writing unrounded weights to verify")
        return scratch


def _written_as(path: Path) -> list[Path]:
    """The file, under its own name or with a hash after the stem."""
    return [path] if path.exists() else sorted(path.parent.glob(f"{path.stem}-*{path.suffix}"))
