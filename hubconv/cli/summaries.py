"""Results as text for people."""

import shlex

import click

from hubconv.cli.privacy import harmless
from hubconv.hub.pushed import Pushed
from hubconv.progress import human_size, scientific
from hubconv.results import Inspection, Result
from hubconv.verification.report import Drift, Report


def brief(result: Result | Report | Inspection) -> str:
    if isinstance(result, Result):
        return result.pushed.link if result.pushed else str(result.folder)
    return result.recipe if isinstance(result, Inspection) else ""


def full(result: Result | Report | Inspection) -> str:
    if isinstance(result, Inspection):
        return harmless(_table(_inspection(result)))
    if isinstance(result, Report):
        return _report(result)
    files = _table([(name, human_size(size)) for name, size in result.files.items()], indent="  ")
    outcome = _pushed(result.pushed) if result.pushed else f"The release is in {result.folder}\n{files}"
    verdict = _skipped(result) if result.report.passed is None else _report(result.report)
    return f"{verdict}\n\n{outcome}"


def _skipped(result: Result) -> str:
    command = f"hubconv verify {shlex.quote(str(result.folder))} --from SOURCE"
    return harmless(f"Verification skipped. Before a push, run `{command}`, naming the same files as now.")


def _drift(drift: Drift) -> str:
    if drift.output:
        return f"{drift.kind}: {scientific(drift.error)} in {drift.output}"
    return f"{drift.kind}: as in {drift.example!r}" if drift.example else f"{drift.kind}: {drift.description}"


def _report(report: Report) -> str:
    rows = []
    for check in report.checks:
        verdict = click.style("passed", fg="green") if check.passed else click.style("FAILED", fg="red", bold=True)
        if worst := check.worst:
            text = f"largest error {scientific(worst.error)} in {worst.name}, tolerance {scientific(worst.tolerance)}"
        else:
            text = harmless((check.problems or [check.summary])[0])
        rows.append((check.name, f"{verdict}  {text}"))
    rows += [("drift", harmless(_drift(drift))) for drift in report.drift]
    evidence = f" (evidence: {report.evidence})" if report.evidence else ""
    return f"Verification {'passed' if report.passed else 'failed'}{evidence}\n{_table(rows, indent='  ')}"


def _pushed(pushed: Pushed) -> str:
    tag = f"; the tag {pushed.tag} is at {pushed.tagged_commit[:8]}" if pushed.tagged_commit else ""
    if pushed.pull_request:
        return f"The release is proposed in {pushed.pull_request}"
    if not pushed.changed:
        return f"{pushed.url} is up to date at {pushed.commit[:8]}{tag}. No commit was made, and its report stays."
    deleted = f"; deleted {', '.join(pushed.deleted)}" if pushed.deleted else ""
    return f"Published {pushed.url} at {pushed.commit[:8]}{tag}\n  wrote {', '.join(pushed.added)}{deleted}"


def _inspection(inspection: Inspection) -> list[tuple[str, str]]:
    model = inspection.model
    rows = [("format", f"{model.origin}; {model.layout}"), ("recipe", inspection.recipe)]
    for name, stack in model.architecture.stacks.items():
        noun = "layer" if stack.layers == 1 else "layers"
        layers = f"{stack.layers} {'pre' if stack.norm_first else 'post'}-LN {noun} of width {stack.width}"
        rows.append((name, f"{layers}, {stack.heads} heads, {stack.activation}, {stack.positions} positions"))
    return [
        *rows,
        ("heads", ", ".join(model.architecture.heads.values()) or "none"),
        ("size", f"{model.parameters:,} parameters, {model.dtype}"),
        ("tokenizer", f"{model.tokenizer}, {model.architecture.last.vocabulary:,} tokens"),
        *((f"to {target}", f"no: {'; '.join(why)}" if why else "yes") for target, why in inspection.targets.items()),
    ]


def _table(rows: list[tuple[str, str]], indent: str = "") -> str:
    width = max(len(label) for label, _ in rows)
    return "\n".join(f"{indent}{label:{width}}  {text}" for label, text in rows)
