"""Runs the checks, measures the drift, and gives the verdict."""

from concurrent.futures import Executor, Future
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hubconv.formats.plan import DriftKind, Plan
from hubconv.formats.runner import Constants, Generator, Profile, Runner
from hubconv.formats.worker import RunnerError, Worker
from hubconv.tokenization.drift import TEXT_DRIFT
from hubconv.verification import probes
from hubconv.verification.generation import Generated, check_generation, generate, rehearse
from hubconv.verification.matching import Matching
from hubconv.verification.outputs import Comparison, Errors, Kept, chosen, judged
from hubconv.verification.positions import check_positions
from hubconv.verification.reference import Reference
from hubconv.verification.report import TOLERANCE, Check, Drift, Report
from hubconv.verification.tokens import check_tokenizer


class _Trial(NamedTuple):
    """What is asked of the target before the source has any results."""

    matching: Future[Matching]
    generated: Future[Generated | None]
    outputs: Future[list[Kept]]


@dataclass(kw_only=True)
class Gate:
    source: Runner
    worker: Worker
    plan: Plan
    tolerance: float
    left_out: frozenset[str]
    reference: Reference | None

    @cached_property
    def _whole(self) -> Profile:
        return self.source.profile()

    @cached_property
    def _profile(self) -> Profile:
        return _shortened(self._whole, self.plan.positions) if self.plan.positions else self._whole

    @cached_property
    def _comparison(self) -> Comparison:
        batches = [probes.sentences(self.source, self._profile, with_pairs="pairs" not in self.plan.drift)]
        batches += [probes.long_text(self.source, self._whole)] if self._whole.causal else []
        return Comparison(self.source, batches, self.left_out | self.plan.left_out, self.plan.drift)

    def judge(self, tensors: Check, target: Generator, exact: Path, shipped: Path) -> Report:
        """`target` runs `exact`: the shipped folder, or if that has a narrower dtype, the same with the source's."""
        constants = self.plan.constants
        with self.worker.aside() as aside:
            trial = self._start(target, aside)
            self._comparison.run_source()
            recorded = self._reproduce()
            try:
                again = partial(self._run_again, trial.matching.result())
                first = [aside.submit(again, "engine-constants", exact, None)] if constants else []
                last = [aside.submit(again, "dtype", shipped, constants)] if shipped != exact else []
                report = self._compare(target, trial, aside)
                before, after = ([drift.result() for drift in runs] for runs in (first, last))
                report = replace(report, drift=[*before, *report.drift, *after])
            except RunnerError as error:
                report = Report(passed=False, checks=[Check.of("outputs", "the result does not run", [str(error)])])
        checks = [tensors, *report.checks, *recorded]
        is_reproduced = any(
            check.passed and check.worst and (check.worst.error or 0) <= TOLERANCE for check in recorded
        )
        return replace(
            report,
            passed=all(check.passed for check in checks),
            evidence="framework" if is_reproduced or self._profile.versions else "reference",
            tolerance=self.tolerance,
            checks=checks,
            source_versions=self._profile.versions,
        )

    def _start(self, target: Generator, aside: Executor) -> _Trial:
        """Either side may take long to import its framework, and the other does what it can meanwhile."""
        theirs = aside.submit(target.profile)
        rehearsal = aside.submit(lambda: rehearse(target, theirs.result()))
        ours, comparison, drift = self._profile, self._comparison, self.plan.drift
        matching = aside.submit(lambda: Matching(ours, theirs.result()))
        return _Trial(
            matching,
            aside.submit(lambda: generate(target, matching.result(), comparison.batches[0], drift, rehearsal)),
            aside.submit(lambda: comparison.run(target, matching.result())),
        )

    def _compare(self, target: Generator, trial: _Trial, aside: Executor) -> Report:
        comparison, declared, matching = self._comparison, self.plan.drift, trial.matching.result()
        further = [check_positions(matching.ours, matching.theirs)] if self._profile.causal else []
        if self._profile.causal or self._profile.decoder:
            further.append(check_generation(self.source, trial.generated.result(), matching, self.tolerance, declared))
        tokenizer, examples = check_tokenizer(self.source, target, matching, self.plan)
        errors = comparison.errors(found := trial.outputs.result(), matching, declared)
        errors = comparison.embedding_errors(target, matching, aside) | errors
        which = "each" if any(name.endswith("layer 0") for name in errors) else "the last"
        summary = f"the embedding of every token, then {which} layer and each head on text"
        checks = [judged("outputs", summary, errors, self.tolerance), tokenizer, *further]
        drift = []
        for kind, description in declared.items():
            if kind == "second-gelu":
                drift.append(self._measured(kind, comparison.errors(found, matching, without=())))
            elif kind not in ("dtype", "engine-constants") and (kind in examples or kind not in TEXT_DRIFT):
                drift.append(Drift(kind, description, example=examples.get(kind)))
        return Report(passed=None, checks=checks, drift=drift, versions=matching.theirs.versions)

    def _run_again(self, matching: Matching, kind: DriftKind, folder: Path, constants: Constants | None) -> Drift:
        """With one kind of drift put back in. None of those touches the tokens."""
        with opened(self.worker, folder, constants) as target:
            errors = self._comparison.errors(self._comparison.run(target, matching), matching, self.plan.drift)
        if not np.isfinite(list(errors.values())).all():
            raise RunnerError(f"with the drift {kind}, the outputs are missing or not finite")
        return self._measured(kind, errors)

    def _measured(self, kind: DriftKind, errors: Errors) -> Drift:
        worst = max(errors, key=errors.__getitem__)
        return Drift(kind, self.plan.drift[kind], worst, errors[worst] if np.isfinite(errors[worst]) else None)

    def _reproduce(self) -> list[Check]:
        if not self.reference:
            return []
        if not self.reference.fits(self._whole):
            return [Check.of("reference", "not run", ["its ids or its length do not fit this model"])]
        outputs = chosen(self.source.run(self.reference.batch), ())
        return [self.reference.check(outputs, self._profile, self.tolerance)]


def opened(worker: Worker, folder: Path, constants: Constants | None = None) -> AbstractContextManager[Generator]:
    return worker.opened(folder.absolute(), *([constants] if constants else []))


def _shortened(profile: Profile, positions: int) -> Profile:
    decoder = _shortened(profile.decoder, positions) if profile.decoder else None
    return replace(profile, positions=min(profile.positions, positions), decoder=decoder)


def check_runs(worker: Worker, folder: Path) -> Check:
    """All that can be known without the source: the result loads, and gives finite values."""
    try:
        with opened(worker, folder) as target:
            profile = target.profile()
            batch = probes.sentences(target, profile)
            if width := profile.encoded_width:
                batch = batch._replace(encoded=np.sin(batch.ids[..., None] + np.arange(width), dtype=np.float32))
            outputs = target.run(batch)
            problems = [f"{item.name} is not finite" for item in outputs if not np.isfinite(item.values).all()]
            problems += profile.contradictions
    except RunnerError as error:
        problems = [str(error)]
    return Check.of("runs", "the model loads, and its outputs on text are finite", problems)
