"""Finds the open pull request that already proposes a model."""

import re
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import Discussion
from huggingface_hub.errors import HfHubHTTPError

from hubconv.hub.changes import model_files
from hubconv.hub.destination import Destination
from hubconv.hub.snapshot import SIGNATURE, Snapshot
from hubconv.release.release import README, SUMS, Release


class Pull(NamedTuple):
    ref: str
    url: str
    head: Snapshot


def open_pull(to: Destination, base: Snapshot, folder: Path, release: Release, skip: Container[str]) -> Pull | None:
    """Titles can be edited, so each one's list of files decides. Nothing is downloaded from one that differs there."""
    files = model_files(folder, release)
    found = proposals(to, base, lambda head: all(head.holds(name, *file) for name, file in files.items()), skip)
    return next(found, None)


def proposals(
    to: Destination, base: Snapshot, fits: Callable[[Snapshot], bool] = lambda head: True, skip: Container[str] = ()
) -> Iterator[Pull]:
    """The open pull requests that hubconv made for this branch."""
    api = to.api
    found = list(api.get_repo_discussions(to.repo, discussion_type="pull_request", discussion_status="open"))
    refs = api.list_repo_refs(to.repo, include_pull_requests=True).pull_requests if found else None
    heads = {ref.ref: ref.target_commit for ref in refs or []}
    for pull in sorted(found, key=lambda pull: ("hubconv" not in pull.title, -pull.num)):  # the likeliest first
        if (ref := f"refs/pr/{pull.num}") in skip or ref not in heads:
            continue
        head = to.at(heads[ref])
        if SUMS not in head.files or not fits(head):
            continue
        if _is_proposal(to, pull, head, base):
            yield Pull(ref, pull.url, head)


def _is_proposal(to: Destination, pull: Discussion, head: Snapshot, base: Snapshot) -> bool:
    """Whether hubconv made it, and for this branch. One that somebody started from a release holds the model too."""
    shared = {commit.commit_id for commit in to.api.list_repo_commits(to.repo, revision=base.commit)}
    history = to.api.list_repo_commits(to.repo, revision=head.commit)
    own = [commit for commit in history if commit.commit_id not in shared]
    has_our_title = "hubconv" in pull.title or pull.title == to.options.get("commit_message")
    if SUMS in base.files and not has_our_title and not any(SIGNATURE in commit.message for commit in own):
        return False
    try:
        target = to.api.get_discussion_details(to.repo, pull.num).target_branch
    except HfHubHTTPError as error:
        if error.response.status_code != 404:
            raise
        # A Hub that does not say. The card's example names any branch but main.
        named = re.search(rb'revision="([^"]+)"', head.read(README) or b"")
        target = named[1].decode(errors="replace") if named else "main"
    return target in (to.branch, f"refs/heads/{to.branch}")
