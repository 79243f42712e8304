"""What `mirror` returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from hubconv.hub.pushed import Pushed
from hubconv.verification.report import Report

Status = Literal["published", "proposed", "up to date", "verified", "failed"]  # a dry run ends at `verified`


def status_of(pushed: Pushed) -> Status:
    if not pushed.changed:
        return "up to date"
    return "proposed" if pushed.pull_request else "published"


@dataclass(frozen=True)
class Outcome:
    repo: str
    revision: str
    status: Status
    error: str | None = None
    url: str | None = None  # of the repository, or of the pull request
    commit: str | None = None
    folder: Path | None = None  # after a dry run, or with `out`
    report: Report | None = None  # of a verification in this run, passed or not
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Mirrored:
    models: list[Outcome]  # in the manifest's order

    @property
    def failed(self) -> list[Outcome]:
        return [outcome for outcome in self.models if outcome.status == "failed"]


@dataclass(frozen=True)
class Due:
    repo: str
    revision: str
    reason: str


@dataclass(frozen=True)
class Plan:
    models: list[Due]

    @property
    def matrix(self) -> dict[str, list[dict[str, str]]]:
        """For `strategy.matrix` in a GitHub workflow."""
        return {"include": [{"repo": due.repo, "revision": due.revision} for due in self.models]}
