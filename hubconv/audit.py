"""Checks a release again: against its source if that is to be had, and else on its own."""

import hashlib
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from hubconv.conversion import Conversion
from hubconv.errors import HubconvError, UsageError
from hubconv.formats import recipes
from hubconv.formats.plan import Plan
from hubconv.formats.worker import worker_for
from hubconv.job import started
from hubconv.options import BuildOptions, VerifyOptions, checked, flag
from hubconv.progress import log
from hubconv.pull.address import DownloadError, WebPageError
from hubconv.release import folder as folders
from hubconv.release.provenance import Provenance
from hubconv.release.published import Copy
from hubconv.release.recorded import recorded_inputs
from hubconv.release.release import Release
from hubconv.verification.gate import check_runs
from hubconv.verification.report import TOLERANCE, Check, Report

_HAS_FAILED = "the last comparison with its source failed, as verification.json says; --from repeats it"


def audit(copy: Copy, options: VerifyOptions) -> Report:
    release = folders.read_release(copy.folder)
    hashes = Check.of("hashes", "every file is as SHA256SUMS says", copy.damage())
    if not hashes.passed:
        return Report(passed=False, checks=[hashes])
    report = _against_source(copy, release, options) or _alone(copy.folder, release)
    return replace(report, checks=[hashes, *report.checks])


def _alone(folder: Path, release: Release) -> Report:
    if release.report.passed is False:  # that it runs does not undo that
        return Report(passed=False, checks=[Check.of("recorded", "not run", [_HAS_FAILED])])
    with worker_for(f"{recipes.target_named(release.provenance.target)}.run") as worker:
        runs = check_runs(worker, folder)
    return Report(passed=runs.passed, checks=[runs])


def _against_source(copy: Copy, release: Release, given: VerifyOptions) -> Report | None:
    """None if the inputs are not to be had."""
    earlier = release.provenance
    wanted = {key: found for key, found in recorded_inputs(earlier).items() if not _is_replaced(key, given)}
    lacking = [key for key, found in wanted.items() if not found and key not in ("reference", "named_tokenizer")]
    if lacking and "source" not in given:
        needs = " and ".join(f"{flag(key)} {_name_of(key, earlier)}" for key in lacking)
        if given:
            raise UsageError(f"{flag(next(iter(given)))} needs {needs}: provenance.json has no public address.")
        say = log.warning if copy.is_download or "source" not in lacking else log.info
        say("The release is not compared with its source, for lack of a public address. To do that, pass %s.", needs)
        return None
    if not wanted.get("reference", True):
        log.warning("The recorded outputs have no public address. To compare with them too, pass --reference.")
    addresses: dict[str, Any] = {key: found for key, found in wanted.items() if found}
    for key, found in addresses.items():
        what = "the source" if key == "source" else f"the file of {flag(key.removeprefix('named_'))}"
        for address in found:
            log.info("Fetching %s from %s", what, address, extra={"is_notice": True})
    fetched = {key: found if key == "source" else found[0] for key, found in addresses.items()}
    if "source" in fetched:  # a stranger's checkpoint does not get to name a tokenizer either
        fetched.setdefault("named_tokenizer", None)
    try:
        return _verify_again(copy, release, cast(BuildOptions, {**_repeated(earlier, given), **fetched}))
    except DownloadError as error:
        if not fetched:
            raise
        if isinstance(error, WebPageError) and not given and not any(item.address for item in earlier.inputs):
            log.warning("The origin is a web page, so the release is not compared with it. To do that, pass --from.")
            return None
        flags = " or ".join(flag(key.removeprefix("named_")) for key in addresses)
        raise DownloadError(f"{error}\nTo check against a copy that you have or trust, pass {flags}.") from error


def _is_replaced(key: str, given: VerifyOptions) -> bool:
    rivals = {"tokenizer": ["vocab", "spm"], "vocab": ["tokenizer"], "spm": ["tokenizer"], "merges": ["tokenizer"]}
    key = key.removeprefix("named_")
    return any(option in given for option in [key, *rivals.get(key, [])])


def _name_of(key: str, provenance: Provenance) -> str:
    names = (item.name for item in provenance.inputs if item.role == key)
    return provenance.source if key == "source" else str(provenance.options.get(key) or next(names))


def _repeated(earlier: Provenance, given: VerifyOptions) -> BuildOptions:
    """The recorded options that name no file, under those that the user gave."""
    recorded = earlier.shaping_options | {key: earlier.options.get(key) for key in ("tolerance", "member")}
    recorded["to"] = earlier.target
    try:
        options = checked(BuildOptions, recorded)
    except UsageError as error:
        raise HubconvError(f"provenance.json records an option that cannot be used. {error}") from error
    if "tolerance" not in given and options.get("tolerance", 0) > TOLERANCE:
        log.warning("The publisher loosened the tolerance to %g. --tolerance sets your own.", options["tolerance"])
    return cast(BuildOptions, {**options, **given})


def _verify_again(copy: Copy, release: Release, options: BuildOptions) -> Report:
    earlier = release.provenance
    with started(recipes.recipe_named(earlier.recipe), options) as job, tempfile.TemporaryDirectory() as scratch:
        conversion = Conversion(job)
        report = conversion.verify(copy.folder, release.model_files, Path(scratch))
        provenance = conversion.provenance()
        if not provenance.makes_same_files_as(earlier):
            log.warning("These are not the input files and options that provenance.json records.")
        elif provenance.converter != earlier.converter:
            log.warning("Another revision of hubconv made the release, so its files are not compared byte for byte.")
        elif report.passed and not (repeat := _check_repeats(conversion.plan, release)).passed:
            report = replace(report, passed=False, checks=[*report.checks, repeat])
    if not release.is_proven and not copy.is_download:  # a verdict that stands is left alone
        is_same = provenance.checkpoint_hashes == earlier.checkpoint_hashes
        address = earlier.address if earlier.address and is_same else provenance.address
        provenance = replace(provenance, address=address, card_template=earlier.card_template, usage=earlier.usage)
        judged = replace(release, report=report, provenance=provenance if report.passed else earlier)
        folders.write_papers(copy.folder, judged)
    return report


def _check_repeats(plan: Plan, release: Release) -> Check:
    """Finds edits that no probe feels, such as to the settings for generation. A target may rename files by hash."""
    problems = []
    for name, stream in plan.files.items():
        digest = hashlib.sha256()
        for block in stream.blocks():
            digest.update(block)
        found = release.model_files.values() if plan.finish else [release.model_files.get(name)]
        if digest.hexdigest() not in found:
            problems.append(f"{name} is not what the recorded source and options give")
    return Check.of("repeat", "the conversion gives the same bytes again", problems)
