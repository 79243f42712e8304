"""Measures hubconv. A row is named GROUP/SIZE/SOURCE/TARGET/VIA, as in convert/base/nemo-bert/lightseq/api."""

import argparse
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import ROOT, page, results
from benchmarks.loopback import Loopback
from benchmarks.prepared import prepared
from benchmarks.rows import every_row
from benchmarks.sizes import SIZES
from benchmarks.turns import in_turns, schedule


def run(rows, options):
    """Fails if a command did. A missed target is a result."""
    hub, failed = Loopback(), False
    with TemporaryDirectory(prefix="hubconv-bench-") as scratch:
        for (case, size), own in _by_input(rows):
            with prepared(case, size, (options.keep or Path(scratch)).resolve(), options.keep) as (folder, about):
                measured = in_turns(own, options.rounds, folder, hub, about)
            results.append(options.results, measured)
            print(*measured, sep="\n", flush=True)
            failed |= any(result.failure for result in measured)
    return int(failed)


def plan(rows, options):
    counts, seconds = Counter((row.size, row.group) for row in rows), Counter()
    for (_, size), own in _by_input(rows):
        seconds[size, "inputs"] += 1 + 4 * SIZES[size].gigabytes
        groups = {each: row.group for row in reversed(own) for each in (*row.beside, row.ours)}
        for contender, runs in schedule(own, options.rounds).items():
            seconds[size, groups[contender]] += runs * contender.estimate
    for (size, group), estimate in seconds.items():
        print(f"{size:<9} {group:<13} {counts[size, group]:3} rows {estimate / 60:5.1f} min")
    print(f"{'in all':<23} {len(rows):3} rows {seconds.total() / 60:5.1f} min")


def render(rows, options):
    measured = results.read(options.results)
    page.write(options.page, [measured[row.name] for row in rows if row.name in measured])


def _by_input(rows):
    sharing = defaultdict(list)
    for row in rows:
        sharing[row.size, row.case.input].append(row)
    return [((own[0].case, own[0].size), own) for own in sharing.values()]


def main():
    commands = {command.__name__: command for command in (run, plan, render)}
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("command", nargs="?", default="run", choices=commands, help="measure, estimate the time, or write the page")
    add("--only", action="append", metavar="REGEX", help="the rows with this in their name; repeatable")
    add("--size", action="append", choices=SIZES, help="repeatable")
    add("--rounds", type=int, default=5)
    add("--keep", type=Path, metavar="DIR", help="keep the inputs here, and use those that are")
    add("--results", type=Path, default=ROOT / "build/benchmarks.jsonl", metavar="FILE", help="`run` appends to it")
    add(
        "--page",
        type=Path,
        default=ROOT / "docs/performance.md",
        metavar="FILE",
        help="for `render`, which needs its markers",
    )
    options = parser.parse_args()
    rows = [row for row in every_row() if row.size in (options.size or SIZES)]
    rows = [row for row in rows if any(re.search(pattern, row.name) for pattern in options.only or [""])]
    if not rows or options.rounds < 1:
        parser.error("that leaves nothing to measure")
    if options.command == "render" and not (options.page.exists() and options.results.exists()):
        parser.error("render needs the results of a run, and a copy of docs/performance.md")
    return commands[options.command](rows, options)


if __name__ == "__main__":
    sys.exit(main())
