"""The `outputs` check: both sides run the same batches, with ids matched by token."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping

import numpy as np

from hubconv.containers.tensor import Array
from hubconv.formats.runner import Batch, Output, Profile, Runner
from hubconv.verification import probes
from hubconv.verification.matching import Matching
from hubconv.verification.report import Check, Measurement

Errors = dict[str, float]  # by output, in the order of the forward pass
BY_TOKEN = ("logits", "mlm_logits")  # outputs with a column for each token


def error(wanted: Array, found: Array | None, mask: Array | None = None) -> float:
    """The largest difference, divided by the larger of 1 and the largest value. Padding does not count."""
    if found is None or found.shape != wanted.shape:
        return math.inf
    if wanted.ndim == 3 and mask is not None:
        wanted, found = wanted[mask], found[mask]
    with np.errstate(all="ignore"):
        ratio = float(np.abs(wanted - found).max() / max(1, np.abs(wanted).max()))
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


def chosen(outputs: Iterable[Output], without: Collection[str]) -> dict[str, Array]:
    """The outputs by name, with the given kinds of drift taken out."""
    return {item.name: item.values for item in outputs if item.without is None or item.without in without}


class Comparison:
    """The source's results on some batches, to hold a target against."""

    def __init__(self, source: Runner, batches: list[Batch], left_out: Collection[str], drift: Collection[str]) -> None:
        self._source, self._left_out, self._drift = source, left_out, drift
        self.results = [(batch, list(source.run(batch))) for batch in batches]
        if "encoder" in drift:  # the target has none, and is given the source's output
            self.results = [
                (batch._replace(encoded=chosen(outputs, ())["encoder_last_hidden_state"]), outputs)
                for batch, outputs in self.results
            ]

    def embedding_errors(self, target: Runner, matching: Matching) -> Errors:
        errors = Errors()
        if "encoder" not in self._drift:
            errors["embeddings"] = max(self._embedding_errors(target, matching, is_decoder=False))
        if matching.decoder:
            errors["decoder embeddings"] = max(self._embedding_errors(target, matching.decoder, is_decoder=True))
        return errors

    def run(self, target: Runner, matching: Matching) -> list[dict[str, Array]]:
        return [chosen(target.run(matching.batch(batch)), ()) for batch, _ in self.results]

    def errors(self, found: list[dict[str, Array]], matching: Matching, without: Collection[str]) -> Errors:
        columns, errors = matching.decoder or matching, Errors()
        for (batch, outputs), theirs in zip(self.results, found, strict=True):
            ours, theirs = _by_token(chosen(outputs, without), columns.our_ids), _by_token(theirs, columns.their_ids)
            for name in (name for name in ours if name not in self._left_out):
                mask = unpadded(name, batch, matching.ours)
                errors[name] = max(errors.get(name, 0), error(ours[name], theirs.get(name), mask))
        return errors

    def _embedding_errors(self, target: Runner, matching: Matching, is_decoder: bool) -> Iterator[float]:
        if matching.theirs.positions < matching.ours.positions:
            yield math.inf
            return
        # Some models give the padding token a position of its own, and none lets it affect another token.
        real = matching.our_ids != (None if matching.ours.causal else matching.ours.id_of("pad"))
        extra = matching.extra[matching.extra < matching.theirs.rows]
        ours = np.concatenate([matching.our_ids[real], np.full(len(extra), matching.unknown)])
        theirs = np.concatenate([matching.their_ids[real], extra])
        for indices, types in probes.covering(len(ours), matching.ours, with_pairs="pairs" not in self._drift):
            mask = np.ones(indices.shape, bool)
            sides = ((ours[indices], types), (theirs[indices], matching.token_types(types)))
            mine, other = (Batch(ids, mask, kinds, ids if is_decoder else None) for ids, kinds in sides)
            yield error(self._source.embed(mine), target.embed(other))


def _by_token(outputs: Mapping[str, Array], columns: Array) -> dict[str, Array]:
    return {name: array.take(columns, -1) if name in BY_TOKEN else array for name, array in outputs.items()}
