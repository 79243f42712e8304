"""The work on one model, wherever it runs. A failure becomes an outcome, and stops nothing else."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import NamedTuple

from hubconv.errors import HubconvError, VerificationError, explaining_os_errors
from hubconv.manifest import Model
from hubconv.mirroring.freshness import Stale, check
from hubconv.mirroring.outcomes import Outcome, status_of
from hubconv.mirroring.scratch import Scratch
from hubconv.network import without_secrets
from hubconv.pipeline import publish_checked
from hubconv.progress import log

_warnings: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


class Task(NamedTuple):
    model: Model
    scratch: Scratch


def look(task: Task, may_download: bool = False) -> Outcome | Stale:
    if task.model.options.get("dry_run"):
        return Stale("it is a dry run")
    with _collecting_warnings(), task.scratch.used_by(task.model):
        try:
            with explaining_os_errors():
                return check(task.model, may_download)
        except Exception as error:  # publishing meets the same fault, if it lasts, and reports it
            return Stale(f"it could not be checked: {_explained(error)}", is_certain=False)


def publish(task: Task, look_first: bool) -> Outcome:
    if look_first and isinstance(found := look(task, may_download=True), Outcome):
        return found
    with _collecting_warnings() as warnings, task.scratch.used_by(task.model):
        try:
            outcome = _published(task.model)
        except Exception as error:
            outcome = failure(task.model, error)
    return replace(outcome, warnings=warnings)


def failure(model: Model, error: BaseException) -> Outcome:
    report = error.report if isinstance(error, VerificationError) else None
    return Outcome(model.repo, model.revision, "failed", _explained(error), report=report)


def _published(model: Model) -> Outcome:
    result = publish_checked(model.recipe, model.repo, model.options, renews=True)
    outcome = Outcome(model.repo, model.revision, "verified", folder=result.folder, report=result.report)
    if not (pushed := result.pushed):
        return outcome
    return replace(outcome, status=status_of(pushed), url=pushed.link, commit=pushed.commit)


def _explained(error: BaseException) -> str:
    return str(error) if isinstance(error, HubconvError) else without_secrets(f"{type(error).__name__}: {error}")


@contextmanager
def _collecting_warnings() -> Iterator[list[str]]:
    """The messages of models that run side by side would not say which model they are about."""
    warnings: list[str] = []
    log.addFilter(_divert)
    earlier = _warnings.set(warnings)
    try:
        yield warnings
    finally:
        _warnings.reset(earlier)


def _divert(record: logging.LogRecord) -> bool:
    if (warnings := _warnings.get()) is None:
        return True
    if record.levelno >= logging.WARNING and record.getMessage() not in warnings:
        warnings.append(record.getMessage())
    return False
