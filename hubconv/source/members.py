"""Finds the one model that is meant, in a folder or an archive that may hold several."""

import posixpath
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from hubconv.containers.archive import Tree, open_archive
from hubconv.errors import HubconvError, listing
from hubconv.options import SourceOptions
from hubconv.progress import log
from hubconv.source.names import legible


class Members:
    def __init__(self, options: SourceOptions, implied: SourceOptions) -> None:
        """A choice among several is noted in `implied`."""
        self._options, self._implied = options, implied

    def choose(self, models: Sequence[str], where: str, named: str = "") -> str:
        member = self._options.get("member", named).strip("/")
        chosen = [name for name in models if not member or legible(f"/{name}").endswith(legible(f"/{member}"))]
        chosen = [member] if member in chosen else chosen
        if len(chosen) != 1:
            heading = f"--member {member} does not name one model" if member else f"{where} holds several models"
            raise HubconvError(listing(heading, models, "Choose one of these with --member NAME."))
        if len(models) > 1:
            self._implied["member"] = legible(chosen[0])
        return chosen[0]

    def within(self, files: Tree, marker: str, packed: str) -> Tree:
        folders = [str(PurePosixPath(name).parent) for name in files if PurePosixPath(name).name == marker]
        # What lies inside a checkpoint is its own business, even if that is another checkpoint.
        if "." in folders and "member" not in self._options:
            return files
        if not (models := [*folders, *(name for name in files if fnmatchcase(name, packed))]):
            raise HubconvError(f"{files.name} is not a checkpoint of this kind: it holds no {marker} and no {packed}.")
        if (chosen := self.choose(models, files.name)) in folders:
            return files.under(chosen)
        log.info("Using %s", chosen)
        inner = open_archive(files[chosen])
        if len(tops := [name for name in inner if PurePosixPath(name).name == marker]) == 1:
            return inner.under(posixpath.dirname(tops[0]))
        if marker not in inner:
            raise HubconvError(f"{inner.name} is not a checkpoint of this kind: it holds no {marker}.")
        return inner
