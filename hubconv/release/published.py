"""A release by the name that the user gave it: a folder, or a repository on the Hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hubconv.options import Location
from hubconv.pull.locate import Locator
from hubconv.release import folder as folders
from hubconv.release import sums
from hubconv.release.loadable import intruders
from hubconv.release.release import PAPERS, Release


@dataclass(frozen=True)
class Copy:
    folder: Path
    problems: list[str] | None = None  # of a download, which was hashed as it arrived
    needed_credentials: bool = False

    @property
    def is_download(self) -> bool:
        return self.problems is not None

    def damage(self) -> list[str]:
        return folders.damage(self.folder) if self.problems is None else self.problems


@contextmanager
def local_copy(location: Location, token: str | None = None) -> Iterator[Copy]:
    with Locator(token) as locator:
        folder = (located := locator.locate(location)).path
        if (names := locator.remote_files(folder)) is None or not folder.is_dir():
            yield Copy(folder)
            return
        # The papers come first: what is not a release is refused before its weights are fetched.
        papers = {name: locator.at(folder / name).path for name in PAPERS if name in names}
        Release.read(folder.name, lambda name: papers[name].read_bytes() if name in papers else None)
        digests = folders.listed(folder)
        found = {name: locator.at(folder / name).sha256 for name in digests if name in names}
        problems = sums.mismatches(digests, found) + intruders(name for name in names if name not in digests)
        yield Copy(folder, problems, located.needed_credentials)
