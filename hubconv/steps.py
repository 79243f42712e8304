"""The steps that the commands are made of."""

import shutil
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from hubconv.conversion import Conversion
from hubconv.errors import HubconvError, needing_room
from hubconv.formats.worker import stop_idle_workers
from hubconv.hub.pushed import Pushed, check_repo_name
from hubconv.options import PushOptions
from hubconv.progress import log
from hubconv.pull.cache import pushed_card
from hubconv.release import folder as folders
from hubconv.release.card import Card
from hubconv.release.release import README, SUMS, Place, Release, Statement
from hubconv.release.staging import Staging
from hubconv.results import Result

if TYPE_CHECKING:
    from hubconv.hub.destination import Destination

_LONG_UPLOAD = 2**29  # beside which a worker's next start is short, so it need not hold its memory meanwhile


def destination(repo: str, options: PushOptions, renews: bool = False) -> Destination | None:
    check_repo_name(repo)
    if options.get("dry_run"):
        log.info("A dry run does not look at %s, whose own card text and licence a push would keep.", repo)
        return None
    from hubconv.hub.destination import Destination

    return Destination(repo, options, renews)


def build(conversion: Conversion, out: Path, statement: Statement, place: Place | None = None) -> Release:
    staging = Staging(out, conversion.source.paths())
    with needing_room(f"{out} cannot be written", "Make room, or name another --out."), staging.locked():
        staging.earlier_release()  # refuses before the work, and is read again after it
        with ThreadPoolExecutor(1) as aside:
            aside.submit(_load_templates, conversion.target)
            digests = conversion.write(staging.release)
        report = conversion.verify(staging.release, digests, staging.scratch)
        report.raise_if_failed("Nothing was written or pushed.")
        release = Release(digests, conversion.provenance(), report, Card(conversion.inherited), place=place)
        release = release.amended(statement)
        if earlier := staging.earlier_release():
            release = release.succeeding(earlier)
        folders.write_papers(staging.release, release)
        staging.put_in_place()
    return release


def _load_templates(target: str) -> None:
    """Copying leaves the interpreter idle. A failure here comes again when the card is written."""
    from hubconv.release.render import compile_templates

    compile_templates(target)


def resume(conversion: Conversion, kept: Path, statement: Statement, place: Place) -> Release | None:
    """The release that a dry run or a failed push left in the cache, if this conversion would make it again."""
    if not kept.exists():
        return None
    with suppress(HubconvError):
        earlier, provenance = folders.intact_release(kept), conversion.provenance()
        provenance = replace(provenance, usage=earlier.provenance.usage)  # part of it is known only after writing
        as_made = replace(earlier.provenance, address=provenance.address, card_template=None)
        if earlier.is_proven and as_made == provenance:
            log.info("Using the verified release in %s", kept)
            # The earlier options do not count; hand-written text does.
            card = replace(earlier.card, metadata=conversion.inherited)
            release = Release(earlier.model_files, provenance, earlier.report, card, place=place).amended(statement)
            folders.write_papers(kept, release)
            return release
    shutil.rmtree(kept)
    return None


def deliver(folder: Path, release: Release, to: Destination | None = None, stated: Collection[str] = ()) -> Result:
    """`stated` are the keys of the front matter that options have just set."""
    pushed = _push(folder, release, to, stated) if to else None
    if (pushed.license if pushed else release.card.license) == "unknown":
        log.warning("The card says that the licence is unknown. State it with --license.")
    files = {name: (folder / name).stat().st_size for name in sorted([*folders.listed(folder), README, SUMS])}
    return Result(folder, files, release.report, pushed)


def _push(folder: Path, release: Release, to: Destination, stated: Collection[str]) -> Pushed:
    from hubconv.hub.commit import push_release

    if others := [name for name in folders.unlisted(folder, folders.listed(folder)) if not name.startswith(".")]:
        log.warning("Not part of the release, and so not pushed: %s", ", ".join(others))
    if sum((folder / name).stat().st_size for name in release.model_files) > _LONG_UPLOAD:
        stop_idle_workers()
    last_pushed = pushed_card(folder, to.repo, to.branch)
    if last_pushed.exists():
        base = Card.parse(last_pushed.read_bytes(), release.provenance.usage)
        base = replace(base, metadata={key: value for key, value in base.metadata.items() if key not in stated})
        release = replace(release, card=replace(release.card, base=base))
    pushed = push_release(to, folder, release)
    if not pushed.pull_request:
        with suppress(OSError):  # the push has succeeded, whether or not the cache can be written
            last_pushed.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(folder / README, last_pushed)
    return pushed
