"""Replaces a release folder whole or not at all, and never one that holds what hubconv did not write."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from hubconv.containers.blob import BLOCK
from hubconv.errors import HubconvError, listing
from hubconv.release import sums
from hubconv.release.documents import NotAReleaseError
from hubconv.release.folder import listed, read_release, unlisted
from hubconv.release.release import SUMS, Release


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
