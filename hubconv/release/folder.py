"""Release folders on disk: reading them, finding damage, and writing their papers."""

from collections.abc import Iterable
from pathlib import Path

from hubconv.containers.archive import is_litter
from hubconv.containers.blob import Blob
from hubconv.errors import HubconvError, listing
from hubconv.release import sums
from hubconv.release.documents import NotAReleaseError
from hubconv.release.loadable import intruders
from hubconv.release.release import LICENSE, README, SUMS, Release


def read_release(folder: Path) -> Release:
    if not folder.is_dir():
        raise NotAReleaseError(f"{folder} is not a folder.")
    return Release.read(str(folder), lambda name: Blob.of(folder / name).read() if (folder / name).is_file() else None)


def listed(folder: Path) -> dict[str, str]:
    return sums.parse((folder / SUMS).read_bytes())


def unlisted(folder: Path, names: Iterable[str]) -> list[str]:
    found = (
        path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir() or path.is_symlink()
    )
    return sorted({name for name in found if not is_litter(name)} - {*names, README, SUMS})


def damage(folder: Path) -> list[str]:
    """How a release differs from its SHA256SUMS. Other files count only if they could be loaded with it."""
    digests = listed(folder)
    return sums.mismatches(digests, sums.of_files(folder, digests)) + intruders(unlisted(folder, digests))


def intact_release(folder: Path) -> Release:
    release = read_release(folder)
    if problems := damage(folder):
        raise HubconvError(
            listing(
                f"{folder} has changed since hubconv wrote it", problems, "Undo that, or convert into a new folder."
            )
        )
    return release


def write_papers(folder: Path, release: Release) -> None:
    """Each file changes whole, so that a kill cannot cut hand-written text short."""
    papers = release.papers()
    had_license = (folder / SUMS).exists() and LICENSE in listed(folder)
    for name, content in papers.items():
        (folder / f".{name}.new").write_bytes(content)
    for name in papers:
        (folder / f".{name}.new").replace(folder / name)
    if had_license and LICENSE not in papers:
        (folder / LICENSE).unlink(missing_ok=True)
