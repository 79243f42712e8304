"""The outcome of a push, and the check of a repository's name. Neither needs the Hub's client."""

import re
from dataclasses import dataclass, field

from hubconv.errors import UsageError


@dataclass(frozen=True, kw_only=True)
class Pushed:
    repo: str
    url: str
    commit: str  # the new one, or the one that already held the release
    license: str  # on the published card
    pull_request: str | None = None
    tag: str | None = None
    tagged_commit: str | None = None  # an existing tag stays on an earlier commit of the same model
    added: list[str] = field(default_factory=list)  # empty, like `deleted`, if the repository was up to date
    deleted: list[str] = field(default_factory=list)

    @property
    def changed(self) -> bool:
        return bool(self.added or self.deleted)

    @property
    def link(self) -> str:
        """Where the release can be seen."""
        return self.pull_request or self.url


def check_repo_name(repo: str) -> None:
    part = r"\w([\w.-]{0,94}\w)?"
    if not re.fullmatch(f"{part}/{part}", repo, re.ASCII) or re.search(r"--|\.\.|\.git$", repo):
        raise UsageError(f"{repo!r} is not the name of a repository, which is written as namespace/name.")
