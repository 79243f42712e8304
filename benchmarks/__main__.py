"""Measures hubconv. A row's name is GROUP/SIZE/SOURCE[/TARGET]/VIA, as in convert/base/nemo-bert/lightseq/api."""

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

_RESULTS, _PAGE = "build/benchmarks.jsonl", "docs/performance.md"


def run(rows, options):
    """Fails if a command did. A missed target is a result."""
    hub, failed = Loopback(), False
    print(f"Each row: hubconv's time / the baseline's = their ratio. Adding to {options.results}.", file=sys.stderr)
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
        print(f"{size:<9} {group:<13} {_rows(counts[size, group])} {estimate / 60:5.1f} min")
    print(f"{'in all':<23} {_rows(len(rows))} {seconds.total() / 60:5.1f} min")


def render(rows, options):
    measured = results.read(options.results)
    page.write(options.page, shown := [measured[row.name] for row in rows if row.name in measured])
    print(f"{options.page} and its chart now show {len(shown)} of {len(list(every_row()))} rows.")


def _rows(count):
    return f"{count:3} {'row ' if count == 1 else 'rows'}"


def _by_input(rows):
    sharing = defaultdict(list)
    for row in rows:
        sharing[row.size, row.case.input].append(row)
    return [((own[0].case, own[0].size), own) for own in sharing.values()]


def _pattern(text):
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(error) from error


def main():
    commands = {command.__name__: command for command in (run, plan, render)}
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("command", nargs="?", default="run", choices=commands, help="measure, estimate the time, or write the page")
    add("--only", action="append", type=_pattern, metavar="REGEX", help="the rows with this in their name; repeatable")
    add("--size", action="append", choices=SIZES, help="repeatable")
    add("--rounds", type=int, default=5, metavar="N", help="how often each command runs; default: 5")
    add("--keep", type=Path, metavar="DIR", help="keep the inputs here, and use those that are")
    add("--results", type=Path, default=ROOT / _RESULTS, metavar="FILE", help=f"`run` adds to it; default: {_RESULTS}")
    add("--page", type=Path, default=ROOT / _PAGE, metavar="FILE", help=f"`render` rewrites it; default: {_PAGE}")
    options = parser.parse_args()
    rows = [row for row in every_row() if row.size in (options.size or SIZES)]
    rows = [row for row in rows if any(re.search(pattern, row.name) for pattern in options.only or [""])]
    if not rows:
        parser.error("no row has such a name and size")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.command == "render" and not options.results.is_file():
        parser.error(f"there are no results in {options.results}")
    if options.command == "render" and not page.has_markers(options.page):
        parser.error(f"{options.page} is no copy of {_PAGE}, with its markers around the results")
    return commands[options.command](rows, options)


if __name__ == "__main__":
    sys.exit(main())
