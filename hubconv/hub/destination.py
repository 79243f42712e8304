"""The repository and branch that a release is meant for, and whatever can refuse it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import yaml
from huggingface_hub import ModelCard, get_token
from huggingface_hub.errors import HfHubHTTPError, RepositoryNotFoundError

from hubconv.errors import HubconvError, listing
from hubconv.hub.client import connect, reason, talking
from hubconv.hub.session import is_trusted_publisher
from hubconv.hub.snapshot import Snapshot
from hubconv.options import PushOptions
from hubconv.release.card import Card
from hubconv.release.provenance import Provenance


@dataclass(frozen=True)
class State:
    is_private: bool
    head: Snapshot  # of the branch, or if that is missing, of the first commit, where it will start
    has_branch: bool
    tagged: Snapshot | None


class Destination:
    def __init__(self, repo: str, options: PushOptions, renews: bool = False) -> None:
        self.repo, self.options, self.renews = repo, options, renews
        self.branch = options.get("revision", "main")
        self.api = connect(options.get("token"))
        self._snapshots: dict[str, Snapshot] = {}

    def at(self, commit: str) -> Snapshot:
        """A commit never changes, so it is read only once."""
        if commit not in self._snapshots:
            self._snapshots[commit] = Snapshot(self.api, self.repo, commit)
        return self._snapshots[commit]

    def refs(self) -> tuple[dict[str, str], dict[str, str]]:
        """The commit of each branch, and of each tag. Pull requests count as branches if the destination is one."""
        refs = self.api.list_repo_refs(self.repo, include_pull_requests=self.branch.startswith("refs/"))
        heads = {ref.name: ref.target_commit for ref in refs.branches}
        heads |= {ref.ref: ref.target_commit for ref in refs.pull_requests or []}
        return heads, {ref.name: ref.target_commit for ref in refs.tags}

    def survey(self, card: Card | None = None) -> State | None:
        """The repository as it is now, or None if it is yet to be created. Raises if it would refuse any release."""
        with talking(self.api, f"prepare a push to {self.repo}"):
            return self.look(card)

    def look(self, card: Card | None = None) -> State | None:
        """`survey`, for a caller that is already talking to the Hub and explains a failure itself."""
        if not (self.options.get("token") or get_token()):
            raise HubconvError("Pushing needs a token. Set HF_TOKEN, or run `hf auth login`; --dry-run needs none.")
        if card and card.metadata:  # only the Hub knows which licences and languages it takes
            ModelCard(f"---\n{yaml.safe_dump(card.metadata)}---\n").validate()
        is_private = None
        with suppress(RepositoryNotFoundError):
            is_private = bool(self.api.repo_info(self.repo).private)
        if is_private is None:
            self._check_may_create()
            return None
        if self.options.get("private") and not is_private:
            raise HubconvError(f"{self.repo} is public, and --private does not change that. Use its settings page.")
        if not self.options.get("create_pr"):
            self._check_may_write(f"get write access to {self.repo}")
        state = self._state(is_private)
        if self.options.get("create_pr") and not state.has_branch:
            self._check_may_write(f"create the branch {self.branch}, which the pull request needs")
        state.head.card  # noqa: B018 - a card that cannot be merged is a refusal too
        if state.head.foreign and not (self.options.get("replace") or self.options.get("create_pr")):
            advice = "Propose the change with --create-pr, or overwrite the model with --replace."
            heading = f"{self.repo} holds a model that hubconv did not put there, or that was changed since"
            raise HubconvError(listing(heading, state.head.foreign, advice, most=5))
        return state

    def check_origin(self, state: State | None, provenance: Callable[[], Provenance], needed_credentials: bool) -> None:
        """What can be told from a release's inputs, before it exists. The provenance waits for their hashes."""
        is_private = state.is_private if state else self.options.get("private", False)
        if needed_credentials and not is_private and not self.options.get("public"):
            raise HubconvError("An input needed credentials. Say --private, or --public if it may go to everyone.")
        if state and state.tagged:
            with talking(self.api, f"read the tag in {self.repo}"):
                releases = (state.tagged.release, state.head.release)
            if not all(release and release.provenance.makes_same_files_as(provenance()) for release in releases):
                raise self.tag_is_taken()

    def tag_is_taken(self) -> HubconvError:
        return HubconvError(f"{self.repo} already has the tag {self.options['tag']}, and a tag is never moved.")

    def _state(self, is_private: bool) -> State:
        heads, tags = self.refs()
        if self.branch not in heads and (self.branch in tags or self.branch.startswith("refs/")):
            raise HubconvError(f"--revision {self.branch} is neither a branch nor a pull request of {self.repo}.")
        if (tag := self.options.get("tag")) and (tag in heads or tag == self.branch):
            raise HubconvError(f"--tag {tag} is the name of a branch.")
        commit = heads.get(self.branch) or self.api.list_repo_commits(self.repo)[-1].commit_id
        tagged = self.at(tags[tag]) if tag in tags else None
        return State(is_private, self.at(commit), self.branch in heads, tagged)

    def _check_may_write(self, action: str) -> None:
        try:
            self.api.auth_check(self.repo, write=True)
        except HfHubHTTPError as error:
            refusal = reason(self.api, error)
        else:
            return
        raise HubconvError(f"Could not {action}: {refusal}")

    def _check_may_create(self) -> None:
        if is_trusted_publisher(self.api):
            raise HubconvError(
                f"{self.repo} does not exist, or HF_OIDC_RESOURCE names another repository. Trusted publishing "
                "cannot create one: do that on the Hub, and enter the publisher in its settings."
            )
        user, namespace = self.api.whoami(), self.repo.partition("/")[0].lower()
        if user.get("auth", {}).get("accessToken", {}).get("role") == "read":
            raise HubconvError(f"The token can only read, so it cannot create {self.repo}.")
        organisations = (org["name"] for org in user.get("orgs", []) if org.get("roleInOrg") != "read")
        if namespace not in (name.lower() for name in (user["name"], *organisations)):
            raise HubconvError(f"The token can neither see {self.repo} nor create repositories under {namespace}.")
