"""The `outputs` check: both sides run the same batches, with ids matched by token."""

import math
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Executor, Future

import numpy as np

from hubconv.containers.tensor import Array, Tensor, rows_of
from hubconv.formats.runner import Batch, Output, Profile, Runner
from hubconv.formats.spill import Spill
from hubconv.verification import probes
from hubconv.verification.matching import Matching
from hubconv.verification.report import Check, Measurement

Errors = dict[str, float]  # by output, in the order of the forward pass
BY_TOKEN = ("logits", "mlm_logits")  # outputs with a column for each token
_VALUES_AT_ONCE = 2**17  # which stay in the processor's cache


def error(wanted: Array, found: Array | None, mask: Array | None = None, by_token: Matching | None = None) -> float:
    """The largest difference, divided by the larger of 1 and the largest value. Padding does not count."""
    if found is None or found.shape[:-1] != wanted.shape[:-1] or not (by_token or found.shape == wanted.shape):
        return math.inf
    real = np.flatnonzero(mask) if wanted.ndim == 3 and mask is not None else np.arange(math.prod(wanted.shape[:-1]))
    wanted, found = (array.reshape(-1, *array.shape[-1:] or [1]) for array in (wanted, found))
    difference, largest = np.float32(0), np.float32(1)
    with np.errstate(all="ignore"):
        for rows in np.array_split(real, min(len(real), wanted.size // _VALUES_AT_ONCE + 1)):
            ours, theirs = rows_of(wanted, rows), rows_of(found, rows)
            if by_token:
                ours, theirs = ours.take(by_token.our_ids, -1), theirs.take(by_token.their_ids, -1)
            difference = np.maximum(difference, np.abs(ours - theirs).max())
            largest = np.maximum(largest, np.abs(ours).max())
        ratio = float(difference / largest)
    return math.inf if math.isnan(ratio) else ratio


def unpadded(name: str, batch: Batch, source: Profile) -> Array:
    """The positions at which an output means something."""
    if source.decoder and batch.decoder_ids is not None and name.startswith(("decoder", "logits")):
        real: Array = batch.decoder_ids != source.decoder.ids[source.decoder.special["pad"]]
        return real
    return batch.mask


def judged(name: str, summary: str, errors: Errors, tolerance: float) -> Check:
    measurements = [Measurement(key, value if value < math.inf else None, tolerance) for key, value in errors.items()]
    problems = []
    if failed := [item for item in measurements if not item.passed]:
        first = failed[0]
        how = "missing, of another shape or not finite" if first.error is None else f"off by {first.error:.1e}"
        problems = [f"the first to differ is {first.name}: {how}, where the tolerance is {tolerance:g}"]
    return Check.of(name, summary, problems, measurements)


class Kept:
    """The outputs of one run, on disk."""

    def __init__(self, outputs: Iterable[Output]) -> None:
        spill = Spill()
        self._versions = [(item.name, item.without, spill.keep(item.values)) for item in outputs]

    def without(self, drift: Collection[str]) -> dict[str, Tensor]:
        """By name, with the given kinds of drift taken out."""
        return {name: values for name, without, values in self._versions if without is None or without in drift}


def chosen(outputs: Iterable[Output], without: Collection[str]) -> dict[str, Array]:
    """As arrays, which take memory only once they are looked at."""
    return {name: values.load() for name, values in Kept(outputs).without(without).items()}


class Comparison:
    """The source's results on some batches, to hold a target against."""

    def __init__(self, source: Runner, batches: list[Batch], left_out: Collection[str], drift: Collection[str]) -> None:
        self._source, self.batches, self._left_out, self._drift = source, batches, left_out, drift
        self._wanted: list[Kept] = []
        if "encoder" in drift:  # the target has none, and is given the source's output
            self.run_source()
            encoded = (np.array(outputs.without(())["encoder_last_hidden_state"].load()) for outputs in self._wanted)
            self.batches = [batch._replace(encoded=values) for batch, values in zip(batches, encoded, strict=True)]

    def run_source(self) -> None:
        self._wanted = self._wanted or [Kept(self._source.run(batch)) for batch in self.batches]

    def embedding_errors(self, target: Runner, matching: Matching, aside: Executor) -> Errors:
        errors = Errors()
        if "encoder" not in self._drift:
            errors["embeddings"] = max(self._embedding_errors(target, matching, aside, is_decoder=False))
        if matching.decoder:
            errors["decoder embeddings"] = max(self._embedding_errors(target, matching.decoder, aside, is_decoder=True))
        return errors

    def run(self, target: Runner, matching: Matching) -> list[Kept]:
        return [Kept(target.run(matching.batch(batch))) for batch in self.batches]

    def errors(self, found: list[Kept], matching: Matching, without: Collection[str]) -> Errors:
        errors = Errors()
        for batch, outputs, others in zip(self.batches, self._wanted, found, strict=True):
            ours, theirs = outputs.without(without), others.without(())
            for name in (name for name in ours if name not in self._left_out):
                mask, other = unpadded(name, batch, matching.ours), theirs[name].load() if name in theirs else None
                by_token = (matching.decoder or matching) if name in BY_TOKEN else None
                errors[name] = max(errors.get(name, 0), error(ours[name].load(), other, mask, by_token))
        return errors

    def _embedding_errors(
        self, target: Runner, matching: Matching, aside: Executor, is_decoder: bool
    ) -> Iterator[float]:
        if matching.theirs.positions < matching.ours.positions:
            yield math.inf
            return
        # Some models give the padding token a position of its own, and none lets it affect another token.
        real = matching.our_ids != (None if matching.ours.causal else matching.ours.id_of("pad"))
        extra = matching.extra[matching.extra < matching.theirs.rows]
        ours = np.concatenate([matching.our_ids[real], np.full(len(extra), matching.unknown)])
        theirs = np.concatenate([matching.their_ids[real], extra])

        def compare(wanted: Array, batch: Batch) -> float:
            return error(wanted, target.embed(batch))

        pending: list[Future[float]] = []  # one block is compared while the source computes the next
        for indices, types in probes.covering(len(ours), matching.ours, with_pairs="pairs" not in self._drift):
            mask = np.ones(indices.shape, bool)
            sides = ((ours[indices], types), (theirs[indices], matching.token_types(types)))
            mine, other = (Batch(ids, mask, kinds, ids if is_decoder else None) for ids, kinds in sides)
            pending.append(aside.submit(compare, self._source.embed(mine), other))
            if len(pending) > 1:
                yield pending.pop(0).result()
        yield from (last.result() for last in pending)
