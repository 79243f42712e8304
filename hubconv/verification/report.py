"""What verification found: the content of verification.json."""

from dataclasses import dataclass, field
from typing import Literal

from hubconv.errors import VerificationError, listing
from hubconv.model.ledger import Dropped

TOLERANCE = 5e-5


@dataclass(frozen=True)
class Measurement:
    name: str
    error: float | None  # None if one side has no such output, another shape, or values that are not finite
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.error is not None and self.error <= self.tolerance


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    summary: str
    problems: list[str]
    measurements: list[Measurement]

    @classmethod
    def of(cls, name: str, summary: str, problems: list[str], measurements: list[Measurement] | None = None) -> Check:
        return cls(name, not problems, summary, problems, measurements or [])

    @property
    def worst(self) -> Measurement | None:
        return max(self.measurements, key=lambda item: item.error or 0, default=None)


@dataclass(frozen=True)
class Drift:
    kind: str
    description: str
    output: str | None = None  # the one that it changes most
    error: float | None = None
    example: str | None = None  # a text that it changes


@dataclass(frozen=True, kw_only=True)
class Report:
    format_version: int = 1
    passed: bool | None  # None if verification was skipped
    evidence: Literal["framework", "reference"] | None = None
    tolerance: float = TOLERANCE
    checks: list[Check] = field(default_factory=list)
    drift: list[Drift] = field(default_factory=list)
    dropped: list[Dropped] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)  # the SHA-256 of each file that the verdict is about
    versions: dict[str, str] = field(default_factory=dict)  # of the framework that ran them, if one did
    source_versions: dict[str, str] = field(default_factory=dict)  # likewise for the source

    def raise_if_failed(self, advice: str = "") -> None:
        if self.passed is False:
            problems = [f"{check.name}: {problem}" for check in self.checks for problem in check.problems[:4]]
            raise VerificationError(listing("Verification failed", problems, advice, most=16), self)
