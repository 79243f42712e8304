"""What became of each model, and the job summary that says so."""

from dataclasses import dataclass
from typing import Any

from hubconv.hub.pushed import Pushed
from hubconv.manifest import title
from hubconv.mirroring.outcomes import status_of
from hubconv.release.render import render

# The card's renderer escapes whatever is printed. Code spans also keep GitHub from making links and mentions.
_SUMMARY = """\
{% for outcome in outcomes %}
### {{ outcome.name | code }}: {{ outcome.status }}

{% if outcome.url %}
{{ outcome.url | link }} at {{ outcome.commit | code }}

{% endif %}
{% for line in outcome.error.splitlines()[:20] if line.strip() %}
> {{ line.strip()[:500] | code }}
>
{% endfor %}

{% if outcome.report %}
Verification {{ "passed" if outcome.report.passed else "FAILED" }}\
{% if outcome.report.evidence %} (evidence: {{ outcome.report.evidence }}){% endif %}.

| Check | Result | Largest error | Tolerance | Details |
| --- | --- | --- | --- | --- |
{% for check in outcome.report.checks %}
{% set worst = check.measurements | selectattr("error", "number") | sort(attribute="error") | last %}
| {{ check.name }} | {{ "passed" if check.passed else "FAILED" }} \
| {{ worst.error | scientific if worst is defined else "" }} \
| {{ worst.tolerance | scientific if worst is defined else "" }} \
| {{ (check.problems or [check.summary])[0][:500] | code }} |
{% endfor %}

{% for drift in outcome.report.drift %}
- Drift: {{ drift.description | code }}{% if drift.output %}, {{ drift.error | scientific }} in \
{{ drift.output | code }}{% endif %}

{% endfor %}

{% endif %}
{% else %}
Every model is up to date.

{% endfor %}
"""


@dataclass(frozen=True)
class Outcome:
    name: str
    status: str
    error: str = ""
    report: dict[str, Any] | None = None
    commit: str = ""
    url: str = ""

    @classmethod
    def of(cls, name: str, result: dict[str, Any]) -> Outcome:
        """From the JSON of `publish`, or of any command that failed."""
        if "error" in result:
            return cls(name, "failed", result["error"], result.get("report"))
        if not result["pushed"]:
            return cls(name, "verified", report=result["report"])
        pushed = Pushed(**result["pushed"])
        return cls(name, status_of(pushed), "", result["report"], pushed.commit, pushed.link)

    @classmethod
    def of_entry(cls, entry: dict[str, Any]) -> Outcome:
        """From one model in the JSON of `mirror`."""
        texts = {key: entry[key] or "" for key in ("status", "error", "commit", "url")}
        return cls(title(entry["repo"], entry["revision"]), report=entry["report"], **texts)


def summary(outcomes: list[Outcome]) -> str:
    return render(_SUMMARY, outcomes=sorted(outcomes, key=lambda outcome: not outcome.error))
