"""The output of `mirror`."""

import json
from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from hubconv.cli.output import Output
from hubconv.cli.privacy import discreet, harmless
from hubconv.errors import HubconvError

if TYPE_CHECKING:
    from hubconv.mirroring.outcomes import Mirrored, Outcome, Plan

Row = tuple[str, str, str, str]  # the repository, the revision, the state, and more about it


def show(output: Output, result: Mirrored | Plan) -> None:
    from hubconv.mirroring.outcomes import Plan

    if isinstance(result, Plan):
        _show_plan(output, result)
    else:
        _show_outcomes(output, result)


def _show_plan(output: Output, plan: Plan) -> None:
    rows = [(due.repo, due.revision, "", "" if output.quiet else due.reason) for due in plan.models]
    if output.json:
        print(json.dumps(plan.matrix))
    elif rows or not output.quiet:
        click.echo(_table(rows) if rows else "Every model is up to date.")


def _show_outcomes(output: Output, result: Mirrored) -> None:
    if output.json:
        print(json.dumps({"models": [_as_json(outcome) for outcome in result.models]}, default=str))
    elif output.quiet:
        for outcome in result.models:
            if outcome.status not in ("failed", "up to date"):
                click.echo(outcome.url or outcome.folder)
    else:
        counts = Counter(outcome.status for outcome in result.models)
        totals = ", ".join(f"{count} {status}" for status, count in counts.items())
        click.echo(f"{_table([_row(outcome) for outcome in result.models])}\n\n{totals}")
    if result.failed:
        if any(" --" in (outcome.error or "") for outcome in result.failed):
            click.echo("In the manifest, an option such as --create-pr is written create-pr = true.", err=True)
        why = "\n" + _table([_row(outcome) for outcome in result.failed]) if output.json or output.quiet else ""
        click.echo(f"Error: {len(result.failed)} of {len(result.models)} failed.{why}", err=True)
        raise click.exceptions.Exit(HubconvError.exit_status)


def _as_json(outcome: Outcome) -> dict[str, object]:
    texts = {"error": outcome.error and discreet(outcome.error), "warnings": list(map(discreet, outcome.warnings))}
    return asdict(outcome) | texts


def _row(outcome: Outcome) -> Row:
    return outcome.repo, outcome.revision, outcome.status, outcome.error or outcome.url or str(outcome.folder)


def _table(rows: list[Row]) -> str:
    from hubconv.manifest import title

    names = [title(repo, revision) for repo, revision, _, _ in rows]
    width, lines = max(map(len, names)), []
    for name, (_, _, status, text) in zip(names, rows, strict=True):
        start = f"{name:{width}}  " + (f"{status:10}  " if status else "")
        lines.append(harmless(start + discreet(text).replace("\n", "\n" + " " * len(start))).rstrip())
    return "\n".join(lines)
