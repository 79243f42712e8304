"""The commands, as the Python API. Each imports its steps late, so that hashing and a worker can start first."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from hubconv.errors import HubconvError, UsageError, explaining_os_errors
from hubconv.formats import recipes
from hubconv.job import start_worker, started
from hubconv.options import (
    VISIBILITY,
    CacheOptions,
    CardOptions,
    ConvertOptions,
    Location,
    PublishOptions,
    PushOptions,
    SourceOptions,
    VerifyOptions,
    checked,
)
from hubconv.progress import log
from hubconv.pull.address import is_address
from hubconv.pull.cache import in_use, release_folder
from hubconv.source import Source

if TYPE_CHECKING:
    from hubconv.prefetch import Pulled
    from hubconv.pull.kept import Cache
    from hubconv.results import Inspection, Result
    from hubconv.verification.report import Report


@explaining_os_errors()
def publish(recipe: str, repo: str, **given: Unpack[PublishOptions]) -> "Result":
    """Convert a checkpoint, verify the result, write its card, and push it to the Hub as one commit."""
    from hubconv.manifest import completed

    options, chosen = checked(PublishOptions, given), recipes.recipe_named(recipe)
    options = completed(recipe, repo, options)
    start_worker(chosen, options)
    return publish_checked(chosen.name, repo, options)


@explaining_os_errors()
@in_use()
def publish_checked(recipe: str, repo: str, options: PublishOptions, renews: bool = False) -> "Result":
    """With `renews`, an equal release that was made from something else replaces the published provenance."""
    from hubconv import steps
    from hubconv.conversion import Conversion
    from hubconv.release.release import Place, Statement

    chosen = recipes.recipe_named(recipe)
    statement, destination = Statement.of(options), steps.destination(repo, options, renews)
    place = Place.of(repo, options)
    state = destination.survey(statement.card) if destination else None
    is_ours = "out" not in options
    out = release_folder(repo, options.get("revision", "main")) if is_ours else Path(options["out"]).expanduser()
    with started(chosen, options) as job:
        conversion = Conversion(job)
        if destination:
            destination.check_origin(state, conversion.provenance, job.source.needed_credentials)
        release = steps.resume(conversion, out, statement, place) if is_ours else None
        release = release or steps.build(conversion, out, statement, place)
    result = steps.deliver(out, release, destination, stated=statement.card.metadata)
    if destination and is_ours:
        shutil.rmtree(out)
        return replace(result, folder=None)
    return result


@explaining_os_errors()
def convert(recipe: str, **given: Unpack[ConvertOptions]) -> "Result":
    """Convert a checkpoint into the release folder `out`, and verify the result."""
    options = checked(ConvertOptions, given)
    with started(recipes.recipe_named(recipe), options, verifying=not options.get("no_verify")) as job:
        from hubconv import steps
        from hubconv.conversion import Conversion
        from hubconv.release.release import Statement

        statement, out = Statement.of(options), Path(options["out"]).expanduser()
        return steps.deliver(out, steps.build(Conversion(job), out, statement))


@explaining_os_errors()
def push(folder: Location, repo: str, **given: Unpack[PushOptions]) -> "Result":
    """Push a release folder that has passed verification to the Hub, as one commit."""
    from hubconv import steps
    from hubconv.release.folder import intact_release
    from hubconv.release.published import local_copy

    options = checked(PushOptions, given)
    destination = steps.destination(repo, options)
    with local_copy(folder, options.get("token")) as copy:
        release, path = intact_release(copy.folder), copy.folder
        if not release.is_proven:
            raise HubconvError(f"{path} has not passed verification. Run: hubconv verify {path} --from SOURCE")
        if copy.needed_credentials and destination and not options.keys() & VISIBILITY:
            raise HubconvError("The release needed credentials. Say --private, or --public if it may go to everyone.")
        return steps.deliver(path, release, destination)


@explaining_os_errors()
def verify(folder: Location, **given: Unpack[VerifyOptions]) -> "Report":
    """Check a folder or hf://REPO: its hashes, that it runs, and every check against `source` or its recorded one."""
    from hubconv.audit import audit
    from hubconv.release.published import local_copy

    options = checked(VerifyOptions, given)
    with local_copy(folder) as copy:
        report = audit(copy, options)
    report.raise_if_failed()
    return report


@explaining_os_errors()
def pull(source: Location, **given: Unpack[SourceOptions]) -> "Pulled":
    """Fetch into the cache all that converting a checkpoint needs, with any tokenizer that it only names."""
    from hubconv.prefetch import prefetch

    with Source(source, checked(VerifyOptions, checked(SourceOptions, given)), hub_names=True) as opened:
        return prefetch(opened)


@explaining_os_errors()
def cache(**given: Unpack[CacheOptions]) -> "Cache":
    """List what hubconv keeps between runs. With `clear`, remove it."""
    from hubconv.pull.kept import survey

    options = checked(CacheOptions, given)
    return survey(options.get("only"), options.get("clear", False))


@explaining_os_errors()
def inspect(source: Location, **given: Unpack[SourceOptions]) -> "Inspection":
    """Say what a checkpoint is, and which targets can hold it. No weight is read."""
    from hubconv.release.provenance import Description
    from hubconv.results import Inspection

    with Source(source, checked(VerifyOptions, checked(SourceOptions, given)), hashing=False, hub_names=True) as opened:
        recipe = recipes.detect(opened)
        model = recipes.reader(recipe.format).read(opened)
    targets = {target: recipes.writer(target).refusals(model, {}) for target in recipes.TARGETS}
    return Inspection(recipe.name, Description.of(model), targets)


@explaining_os_errors()
def card(folder: Location, **given: Unpack[CardOptions]) -> "Result":
    """Write a release's card again, with other metadata. Hand-written text is kept."""
    from hubconv import steps
    from hubconv.release.folder import intact_release, write_papers
    from hubconv.release.release import Statement

    if is_address(folder):
        raise UsageError("`card` changes a local folder. Download the release, change its card, and push it.")
    statement, path = Statement.of(checked(CardOptions, given)), Path(folder).expanduser()
    release = intact_release(path).amended(statement)
    write_papers(path, release)
    log.info("Wrote the card. The verdict below is the one that the folder records.")
    return steps.deliver(path, release)
