"""One run over a manifest: check every model, then publish those that are out of date."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing
from typing import Unpack

from hubconv.errors import HubconvError, explaining_os_errors
from hubconv.manifest import MANIFEST, Model, read, selected, title
from hubconv.mirroring.cluster import Cluster
from hubconv.mirroring.freshness import Stale
from hubconv.mirroring.outcomes import Due, Mirrored, Outcome, Plan
from hubconv.mirroring.scratch import Scratch, remove_downloads, remove_release
from hubconv.mirroring.task import Task, failure, look, publish
from hubconv.mirroring.workers import Processes, Workers
from hubconv.options import Location, MirrorOptions, checked
from hubconv.progress import log, step
from hubconv.pull.cache import in_use
from hubconv.pull.store import digest_of

_CHECKS_AT_ONCE = 8


@explaining_os_errors()
def mirror(manifest: Location = MANIFEST, **given: Unpack[MirrorOptions]) -> Mirrored | Plan:
    """Publish a manifest's models that are out of date, or with `plan` list them. A model's failure is not raised."""
    options = checked(MirrorOptions, given)
    models = selected(read(manifest), options.get("only", []))
    if options.get("dry_run"):
        models = [model._replace(options=model.options | {"dry_run": True}) for model in models]
    tasks = _tasks(models)
    with in_use(), ExitStack() as stack:
        is_remote = "scheduler" in options and not options.get("plan")
        workers: Workers = Cluster(options["scheduler"]) if is_remote else Processes(options.get("jobs", 1))
        names = sorted({name for task in tasks for name in (task.scratch.own, task.scratch.common)})
        stack.callback(remove_downloads, names)  # once more, when no worker can write there any longer
        stack.enter_context(closing(workers))
        stack.callback(workers.on_each_machine, remove_downloads, names)
        found = _look_at(tasks)
        due = {index: stale for index, stale in enumerate(found) if isinstance(stale, Stale)}
        if options.get("plan"):
            return Plan([Due(models[index].repo, models[index].revision, due[index].reason) for index in due])
        log.info("%d of %d to %s", len(due), len(models), "verify" if options.get("dry_run") else "publish")
        for count, (index, outcome) in enumerate(_publish(tasks, due, workers), 1):
            found[index], name = outcome, title(outcome.repo, outcome.revision)
            for warning in outcome.warnings:
                log.warning("%s: %s", name, warning)
            log.info("[%d/%d] %s: %s", count, len(due), name, outcome.status)
    return Mirrored([outcome for outcome in found if isinstance(outcome, Outcome)])


def _tasks(models: Sequence[Model]) -> list[Task]:
    run = os.urandom(16)
    uses = Counter(location for model in models for location in set(model.locations))
    return [
        Task(
            model,
            Scratch(
                own=digest_of(run, model.sources),
                common=digest_of(run),
                common_addresses=[location for location in model.locations if uses[location] > 1],
            ),
        )
        for model in models
    ]


def _look_at(tasks: Sequence[Task]) -> list[Outcome | Stale]:
    with step("Checking what is published"), ThreadPoolExecutor(_CHECKS_AT_ONCE, "check") as threads:
        return list(threads.map(look, tasks))


def _publish(tasks: Sequence[Task], due: dict[int, Stale], workers: Workers) -> Iterator[tuple[int, Outcome]]:
    """Models with one source follow each other, so that its download is soon removed."""
    users = Counter(tasks[index].scratch.own for index in due)
    order = sorted(due, key=lambda index: list(users).index(tasks[index].scratch.own))
    futures = {workers.submit(publish, tasks[index], not due[index].is_certain): index for index in order}
    for future in as_completed(futures):
        model, scratch = tasks[futures[future]]
        try:
            outcome = future.result()
        except CancelledError:
            outcome = failure(model, HubconvError("The scheduler was lost, or cancelled it."))
        except Exception as error:  # the worker was lost
            outcome = failure(model, error)
        if outcome.status == "failed" and "out" not in model.options:
            workers.on_each_machine(remove_release, model.repo, model.revision)
        users[scratch.own] -= 1
        if not users[scratch.own]:
            workers.on_each_machine(remove_downloads, [scratch.own])
        yield futures[future], outcome
