"""Whether the Hub already holds what publishing a model would put there. This only reads, and needs no token."""

from collections.abc import Iterator
from typing import NamedTuple

from huggingface_hub.errors import RepositoryNotFoundError

from hubconv.formats import recipes
from hubconv.hub.client import talking
from hubconv.hub.destination import Destination
from hubconv.hub.pulls import proposals
from hubconv.hub.snapshot import Snapshot
from hubconv.manifest import Model
from hubconv.mirroring.inputs import read_the_same, surely_the_same
from hubconv.mirroring.outcomes import Outcome
from hubconv.options import BuildOptions, declared
from hubconv.pull.address import is_address
from hubconv.release.provenance import Provenance, recorded_options
from hubconv.release.release import PLOT, README, Release, Statement
from hubconv.version import CONVERTER

_FILE_KEYS = {key for key, option in declared(BuildOptions).items() if option.is_file}


class Stale(NamedTuple):
    reason: str
    is_certain: bool = True  # if not, a worker looks again, with its credentials and leave to download


def check(model: Model, may_download: bool) -> Outcome | Stale:
    to = Destination(model.repo, model.options)
    with talking(to.api, f"read {model.repo}"):
        try:
            heads, tags = to.refs()
        except RepositoryNotFoundError:
            return Stale("the repository is missing, or not visible", is_certain=False)
        if not (commit := heads.get(model.revision)):
            return Stale("the branch is missing")
        if model.options.get("private") and not to.api.repo_info(model.repo).private:
            return Stale("the repository is not private")
        head = to.at(commit)
        if tag := model.options.get("tag"):
            tagged = to.at(tags[tag]).release if tag in tags else None
            if not (tagged and head.release and tagged.model_files == head.release.model_files):
                return Stale(f"the tag {tag} is missing, or on another model")
        places = {f"{to.api.endpoint}/{model.repo}": head}
        if model.options.get("create_pr"):
            places |= {pull.url: pull.head for pull in proposals(to, head)}
        releases = {url: snapshot.release for url, snapshot in places.items() if _is_whole(snapshot)}
    stale = Stale("published files are missing or changed" if head.release else "it is not published")
    for url, release in releases.items():
        assert release
        if not (found := _staleness(model, release, may_download)):
            return Outcome(model.repo, model.revision, "up to date", url=url, commit=places[url].commit)
        stale = found if stale.is_certain else stale
    return stale


def _is_whole(snapshot: Snapshot) -> bool:
    if not (release := snapshot.release) or not release.is_proven:
        return False
    return {*release.model_files, README, PLOT} <= snapshot.files.keys() and not snapshot.foreign


def _staleness(model: Model, release: Release, may_download: bool) -> Stale | None:
    provenance = release.provenance
    if provenance.converter != CONVERTER:
        return Stale("another revision of the converter made it")
    if changed := [*_changed_options(model, provenance), *_changed_card(Statement.of(model.options), release)]:
        return Stale(f"{', '.join(key.replace('_', '-') for key in changed)} changed")
    if surely_the_same(model, provenance):
        return None
    if any(map(is_address, model.sources)) and not may_download:
        return Stale("an input may have changed", is_certain=False)
    return None if read_the_same(model, provenance) else Stale("an input changed")


def _changed_options(model: Model, provenance: Provenance) -> Iterator[str]:
    if provenance.recipe not in recipes.RECIPES or model.recipe not in (recipes.AUTO, provenance.recipe):
        yield "recipe"
    elif model.options.get("to", recipes.RECIPES[provenance.recipe].target) != provenance.target:
        yield "to"
    now, then = recorded_options(model.options, []), provenance.options
    for key in sorted({*now, *then} - {"to", "sha256"}):
        # Files are compared by their hashes, wherever they now lie.
        if (key in now) != (key in then) or (key not in _FILE_KEYS and now[key] != then[key]):
            yield key


def _changed_card(stated: Statement, release: Release) -> Iterator[str]:
    """Only what is stated counts, since a push keeps the rest of a card."""
    front, provenance = release.card.front_matter(release.provenance.usage), release.provenance
    pairs = {key: (value, front.get(key)) for key, value in stated.card.metadata.items()} | {
        "license_file": (stated.license_text, release.license_text),
        "origin": (stated.address, provenance.address),
        "card_template": (stated.template, provenance.card_template),
    }
    return (key for key, (wanted, published) in pairs.items() if wanted and wanted != published)
