"""Runs the contenders of one input in turns, so that a slow minute of the machine falls on all alike."""

import os
import shutil
from statistics import median

from benchmarks.process import FailedError, Usage, measure
from benchmarks.results import Result


def schedule(rows, rounds):
    """Each contender with its number of runs. One that several rows share runs once a round."""
    return {each: min(rounds, row.rounds or rounds) for row in rows for each in (*row.beside, row.ours)}


def in_turns(rows, rounds, folder, hub, about):
    wanted = schedule(rows, rounds)
    runs, failures = {contender: [] for contender in wanted}, {}
    for _ in range(rounds):
        for contender, own in runs.items():
            if len(own) < wanted[contender] and contender not in failures:
                try:
                    own.append(_run(contender, folder, hub))
                except FailedError as error:
                    failures[contender] = str(error)
    return [_result(row, runs, failures, about) for row in rows]


def _run(contender, folder, hub):
    environment = hub.environment(folder / "home")
    try:
        for command in contender.before:
            measure(command, folder, environment)
        os.sync()  # what was written earlier must not be flushed on this one's time
        seconds, cpu, memory = zip(*(measure(each, folder, environment) for each in contender.commands), strict=True)
        return Usage(sum(seconds), sum(cpu), max(memory))
    finally:
        hub.reset()
        for name in ("out", "home"):
            shutil.rmtree(folder / name, ignore_errors=True)


def _result(row, runs, failures, about):
    names = {"group": row.group, "size": row.size, "source": row.case.name, "target": row.target, "via": row.via}
    if failure := next((failures[each] for each in (row.ours, *row.beside) if each in failures), None):
        return Result(name=row.name, **names, failure=failure)
    ours, theirs = _summary(runs[row.ours]), max((_summary(runs[each]) for each in row.beside), default=None)
    return Result(
        name=row.name,
        **names,
        source_bytes=about["source_bytes"],
        rounds=len(runs[row.ours]),
        **ours._asdict(),
        beside=theirs and theirs.seconds,
        beside_cpu=theirs and theirs.cpu,
        limit=row.limit,
        memory_limit=row.memory and row.memory[0] + row.memory[1] * about["largest_tensor"],
    )


def _summary(runs):
    seconds, cpu, memory = zip(*runs, strict=True)
    return Usage(median(seconds), median(cpu), max(memory))
