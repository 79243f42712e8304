"""Release folders on disk: read, replaced whole or not at all, and hashed as they are written."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from hubconv.containers.archive import is_litter
from hubconv.containers.blob import BLOCK, Blob
from hubconv.errors import HubconvError, listing
from hubconv.release import sums
from hubconv.release.loadable import intruders
from hubconv.release.release import LICENSE, README, SUMS, NotAReleaseError, Release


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
    return sums.mismatches(folder, digests) + intruders(unlisted(folder, digests))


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


class Staging:
    """The hidden folder beside `out` in which its next content is built."""

    def __init__(self, out: Path, inputs: Iterable[Path]) -> None:
        self.out = out.expanduser().resolve()
        if Path.cwd().is_relative_to(self.out) or os.path.ismount(self.out):
            raise HubconvError(f"--out {out} cannot be replaced while it is in use. Name a folder inside it.")
        for path in inputs:
            if path.resolve().is_relative_to(self.out):
                raise HubconvError(f"--out {out} holds {path.name}, which is an input. Name another folder.")
        self._root = self.out.with_name(f".{self.out.name}.hubconv")
        self.release, self.scratch, self._earlier = (self._root / name for name in ("release", "scratch", "earlier"))

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.out.parent.mkdir(parents=True, exist_ok=True)
        self._root.mkdir(exist_ok=True)
        try:
            with FileLock(self._root / "lock", blocking=False):
                self._clear()
                try:
                    self.release.mkdir()
                    self.scratch.mkdir()
                    yield
                finally:
                    self._clear()
                    with suppress(OSError):
                        (self._root / "lock").unlink()
        except Timeout as error:
            raise HubconvError(f"Another hubconv is writing {self.out}.") from error
        finally:
            with suppress(OSError):
                self._root.rmdir()

    def earlier_release(self) -> Release | None:
        """What `out` holds now. Anything in it that hubconv did not write is a reason to refuse."""
        if not self.out.exists() or (self.out.is_dir() and not any(self.out.iterdir())):
            return None
        if not self.out.is_dir():
            raise HubconvError(f"--out {self.out} is a file.")
        try:
            release = read_release(self.out)
        except NotAReleaseError:
            raise self._refusal(sorted(path.name for path in self.out.iterdir())) from None
        digests, sealed = listed(self.out), (self.out / SUMS).stat().st_mtime_ns
        # As in git, a large file that has not been touched since the hashes were taken is not hashed again.
        stats = {name: path.stat() for name in digests if (path := self.out / name).exists()}
        suspects = [name for name, stat in stats.items() if stat.st_mtime_ns > sealed or stat.st_size < BLOCK]
        edited = [f"{name} (edited)" for name in suspects if sums.sha256(self.out / name) != digests[name]]
        if strangers := unlisted(self.out, digests) + edited:
            raise self._refusal(strangers)
        return release

    def put_in_place(self) -> None:
        if self.out.exists():
            self.out.rename(self._earlier)
        self.release.rename(self.out)

    def _clear(self) -> None:
        if self._earlier.exists() and not self.out.exists():  # stopped between the two renames
            self._earlier.rename(self.out)
        for folder in (self.release, self.scratch, self._earlier):
            shutil.rmtree(folder, ignore_errors=True)

    def _refusal(self, names: list[str]) -> HubconvError:
        heading = f"--out would replace {self.out}, and hubconv did not write these files in it"
        return HubconvError(listing(heading, names, "Move them away, or name another folder."))
