"""What the user or a checkpoint names, as a path on this machine. A local name loads no HTTP client."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from hubconv.errors import HubconvError
from hubconv.options import Location
from hubconv.pull import cache, series
from hubconv.pull.address import DownloadError, Located, MissingError, Recorded, is_address, is_secret, without_fragment
from hubconv.pull.store import Entry

if TYPE_CHECKING:
    from hubconv.pull.repository import Name, Repository

HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(@[^/\s]+)?", re.ASCII)


class Locator(ExitStack):
    """The files of one command. Each name is looked up once, and the cache is not cleared while this is open."""

    def __init__(self, token: str | None = None) -> None:
        super().__init__()
        self._token, self._holds_cache = token, False
        self._named: dict[str, list[Located]] = {}
        self._downloads: dict[Path, Located] = {}
        self._repositories: dict[Name, Repository] = {}
        self._held: dict[Path, Recorded] = {}

    def locate(self, location: Location) -> Located:
        return self._series(location, None)[0]

    def file(self, location: Location, option: str) -> Located:
        if not (located := self.locate(location)).path.is_file():
            raise HubconvError(f"{option} needs a file, and {located.path.name} is not one.")
        return located

    def checkpoint(self, locations: Sequence[Location], sha256: str | None = None) -> list[Located]:
        if parts := series.signed_parts(locations):
            whole = series.joined([self._find(address, None, None) for address in parts])
            self._downloads[whole.path] = whole
            return [whole]
        found = {item.path: item for location in locations for item in self._series(location, sha256)}
        if len(found) == 1 or not all(item.sha256 and not self._repository(path) for path, item in found.items()):
            return list(found.values())
        together = series.side_by_side(list(found.values()))
        self._downloads |= {item.path: item for item in together}
        return together

    def at(self, path: Path) -> Located:
        """A file or folder in or near what was located. One of a repository is downloaded now."""
        if path not in self._downloads and (repository := self._repository(path)):
            self._downloads[path] = _checked(repository.locate(path), self._held.get(repository.root))
        # What needed credentials stays private when a later command names it by its place in the cache.
        located, entry = self._downloads.get(path), Entry.holding(path)
        if located and entry and located.needed_credentials and not entry.is_private:
            entry.mark_private()
        return located or Located(path, needed_credentials=bool(entry and entry.is_private))

    def remote_files(self, folder: Path) -> list[str] | None:
        """The files under a folder of a repository, downloaded or not. None for any other folder."""
        if not (repository := self._repository(folder)):
            return None
        return sorted(path.relative_to(folder).as_posix() for path in repository.files if folder in path.parents)

    def is_file(self, path: Path) -> bool:
        return path in repository.files if (repository := self._repository(path)) else path.is_file()

    def _repository(self, path: Path) -> Repository | None:
        return next((found for found in self._repositories.values() if path.is_relative_to(found.root)), None)

    def _series(self, location: Location, sha256: str | None) -> list[Located]:
        if (name := str(location)) not in self._named:
            recorded = location if isinstance(location, Recorded) else None
            found = [self._find(name, recorded, sha256)]
            if found[0].path.is_file():
                found = self._with_the_rest(name, found[0], recorded)
            self._named[name] = [_checked(item, recorded) for item in found]
            self._downloads |= {item.path: item for item in found if item.sha256}
        return self._named[name]

    def _with_the_rest(self, name: str, first: Located, recorded: Recorded | None) -> list[Located]:
        stem, mark, query = name.partition("?") if is_address(name) else (name, "", "")

        def find(other: str) -> Located:
            return first if other == stem else self._find(other + mark + query, recorded, None, first)

        if match := series.PART.search(stem):
            self._hold_cache()
            parts = series.whole_series(stem, match, find)
            return [series.joined(parts) if len(parts) > 1 else first]
        if (match := series.PIECE.search(stem)) and first.sha256 and not self._repository(first.path):
            return [first] if recorded or is_secret(name) else series.whole_series(stem, match, find)
        return [first]

    def _find(self, name: str, recorded: Recorded | None, sha256: str | None, like: Located | None = None) -> Located:
        """`like` is another file of the same series: if that is public, no credential is spent on this one."""
        if not is_address(name) and not recorded:
            return _local(name)
        from hubconv.pull import repository, services
        from hubconv.pull.download import Download, version_of

        self._hold_cache()
        is_private = is_secret(name)
        if in_hub := repository.parse(name):
            return self._in_repository(*in_hub, recorded)
        request = replace(services.request_for(name), recorded=recorded)
        if like and not like.needed_credentials:
            request = replace(request, signed_in=lambda: None)
        entry = request.entry
        wanted = recorded.hashes if recorded else [sha256] if sha256 else []
        note = Download(request, entry).fetch(wanted)
        is_private |= note["signed_in"]
        version = version_of(request, note["validator"], note["size"])
        address = None if is_private else without_fragment(name)
        return Located(entry.folder / note["path"], address, is_private, note["sha256"], version)

    def _in_repository(self, name: Name, inside: str, recorded: Recorded | None) -> Located:
        from hubconv.pull.repository import Repository

        if name not in self._repositories:
            self._repositories[name] = Repository(name, self._token, recorded)
        found = self._repositories[name]
        if recorded:
            self._held[found.root] = recorded
        path = found.root / inside
        if path not in found.files and (index := Path(f"{path}.index")) in found.files:
            return found.locate(index)  # a TensorFlow checkpoint, named by its prefix
        return found.locate(path)

    def _hold_cache(self) -> None:
        if not self._holds_cache:
            self._holds_cache = True
            self.enter_context(cache.in_use())


def _local(name: str) -> Located:
    path = Path(name).expanduser()
    if not path.exists() and (index := Path(f"{path}.index")).is_file():
        return Located(index)  # TensorFlow names a checkpoint by what its files start with
    if not path.exists():
        raise MissingError(f"{name} does not exist.")
    return Located(path)


def _checked(located: Located, recorded: Recorded | None) -> Located:
    if recorded and located.sha256 and located.sha256 not in recorded.hashes:
        raise DownloadError(
            f"{located.path.name} has the SHA-256 {located.sha256}, which provenance.json does not list."
        )
    return located
