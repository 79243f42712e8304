"""Puts a release into its destination as one commit, and checks what arrived.

A request that changes the repository is never simply repeated, since it may have taken effect although its reply was
lost. The Hub is read again, and what is left to do follows from what it holds.
"""

from dataclasses import dataclass, replace
from json import JSONDecodeError
from pathlib import Path

from huggingface_hub import CommitOperationDelete
from huggingface_hub.errors import HfHubHTTPError

from hubconv.errors import HubconvError, listing
from hubconv.hub.changes import Changes, changes, holds_model
from hubconv.hub.client import talking
from hubconv.hub.destination import Destination, State
from hubconv.hub.pulls import Pull, open_pull
from hubconv.hub.pushed import Pushed
from hubconv.hub.snapshot import SIGNATURE, Snapshot, Stamp, stamp
from hubconv.hub.upload import Uploads
from hubconv.network import TransientError, settled
from hubconv.progress import log, step
from hubconv.release.release import Place, Release


def push_release(destination: Destination, folder: Path, release: Release) -> Pushed:
    return _Push(destination, folder, replace(release, place=Place.of(destination.repo, destination.options))).run()


@dataclass(frozen=True)
class _Plan:
    state: State
    pull: Pull | None  # an open one that takes the commit, in place of a new one
    needed: Changes

    @property
    def parent(self) -> Snapshot:
        return self.pull.head if self.pull else self.state.head


class _Push:
    def __init__(self, destination: Destination, folder: Path, release: Release) -> None:
        self.to, self.folder, self.release = destination, folder, release
        self.api, self.repo, self.options = destination.api, destination.repo, destination.options
        self.uploads = Uploads(destination)
        self.stamps = self._stamps()
        self.outcome = "Nothing was committed."  # what a failure at this point leaves behind
        self.closed_to_us: set[str] = set()  # pull requests that the token may not add to

    def run(self) -> Pushed:
        with talking(self.api, f"push to {self.repo}", lambda: self.outcome):
            state = self._look(first=True) or settled(self._create_repo, self._look)
            if self.options.get("public") and state.is_private:
                log.warning("%s is private, and stays so.", self.repo)
            pushed = self._deliver(state)
        if not (tag := self.options.get("tag")):
            return pushed
        self.outcome = f"The commit {pushed.commit} holds the whole release. Run the command again for the tag."
        with talking(self.api, f"make the tag {tag} in {self.repo}", lambda: self.outcome):
            return replace(pushed, tag=tag, tagged_commit=state.tagged.commit if state.tagged else self._tag(pushed))

    def _look(self, first: bool = False) -> State | None:
        """Somebody else may have changed anything meanwhile, so every refusal is considered again."""
        state, provenance = self.to.look(self.release.card if first else None), self.release.provenance
        if state or first:
            self.to.check_origin(state, lambda: provenance, provenance.needed_credentials)
        if state and state.tagged and not (self._is_in(state.tagged) and self._is_in(state.head)):
            raise self.to.tag_is_taken()
        return state

    def _stamps(self) -> dict[str, Stamp]:
        return {name: stamp(self.folder / name) for name in self.release.model_files}

    def _is_in(self, snapshot: Snapshot) -> bool:
        return holds_model(snapshot, self.folder, self.release)

    def _state(self) -> State:
        if not (state := self._look()):
            raise HubconvError(f"The token cannot see {self.repo}.")
        return state

    def _create_repo(self) -> State:
        private = True if self.options.get("private") else False if self.options.get("public") else None
        self.api.create_repo(self.repo, private=private)
        return self._state()

    def _create_branch(self, state: State) -> State:
        def create() -> State:
            self.api.create_branch(self.repo, branch=self.to.branch, revision=state.head.commit)
            return replace(state, has_branch=True)

        return settled(create, lambda: now if (now := self._state()).has_branch else None)

    def _plan(self, state: State) -> _Plan:
        state = state if state.has_branch else self._create_branch(state)
        needed, pull = changes(state.head, self.folder, self.release, self.to.renews), None
        if needed and self.options.get("create_pr"):
            pull = open_pull(self.to, state.head, self.folder, self.release, self.closed_to_us)
        return _Plan(state, pull, changes(pull.head, self.folder, self.release, self.to.renews) if pull else needed)

    def _deliver(self, state: State) -> Pushed:
        plan = self._plan(state)

        def find() -> Pushed | None:
            nonlocal plan
            self.outcome = "The commit may have been made, whole. Running the command again makes no second one."
            sent, plan = plan.needed, self._plan(self._state())
            if not plan.needed or not sent.missing_from(plan.parent):
                return self._result(plan, sent)
            self.outcome = "Nothing was committed."
            return None

        return settled(lambda: self._commit(plan), find) if plan.needed else self._result(plan, plan.needed)

    def _commit(self, plan: _Plan) -> Pushed:
        needed, revision = plan.needed, plan.pull.ref if plan.pull else self.to.branch
        create_pr = self.options.get("create_pr", False) and not plan.pull
        title = (
            "Update the model card" if needed.card_only else f"Convert {self.release.provenance.source} with hubconv"
        )
        try:
            additions = self.uploads.additions(needed.added, revision, create_pr)
            # The files were hashed before, and Xet takes those hashes on trust.
            if changed := [name for name, now in self._stamps().items() if now != self.stamps[name]]:
                raise HubconvError(listing("Files changed during the upload", changed, "Nothing was committed."))
            with step("Committing"):
                info = self.api.create_commit(
                    self.repo,
                    [*additions, *(CommitOperationDelete(name) for name in needed.deleted)],
                    commit_message=self.options.get("commit_message", title),
                    commit_description=SIGNATURE,
                    revision=revision,
                    create_pr=create_pr,
                    parent_commit=plan.parent.commit,
                )
        except JSONDecodeError as error:
            raise TransientError("the Hub's answer was garbled") from error
        except HfHubHTTPError as error:
            if not plan.pull or error.response.status_code != 403:
                raise
            self.closed_to_us.add(plan.pull.ref)
            raise TransientError(f"{plan.pull.url} is somebody else's") from error
        self.outcome = f"The commit {info.oid} was made, but not checked. Run the command again to check it."
        if problems := needed.missing_from(self.to.at(info.oid)):
            heading = f"The Hub's commit {info.oid} does not hold what was sent"
            raise HubconvError(listing(heading, problems, "Run the command again, with --replace."))
        pushed = self._result(plan, needed)
        return replace(pushed, commit=info.oid, pull_request=info.pr_url or pushed.pull_request)

    def _tag(self, pushed: Pushed) -> str:
        def create() -> str:
            self.api.create_tag(self.repo, tag=self.options["tag"], revision=pushed.commit)
            return pushed.commit

        def find() -> str | None:
            _, tags = self.to.refs()
            commit = tags.get(self.options["tag"])
            if commit and commit != pushed.commit and not self._is_in(self.to.at(commit)):
                raise HubconvError(f"{self.to.tag_is_taken()} The release is in the commit {pushed.commit}.")
            return commit

        return settled(create, find)

    def _result(self, plan: _Plan, sent: Changes) -> Pushed:
        return Pushed(
            repo=self.repo,
            url=f"{self.api.endpoint}/{self.repo}",
            commit=plan.parent.commit,
            license=plan.needed.license,
            pull_request=plan.pull.url if plan.pull else None,
            added=sorted(sent.added),
            deleted=sent.deleted,
        )
