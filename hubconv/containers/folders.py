"""The names of the files in a folder on disk."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from hubconv.containers.limits import MAX_FOLDERS
from hubconv.errors import HubconvError


def walk(root: Path, deep: bool) -> Iterator[str]:
    """Follows links, but none that leads back to a folder on its own way, or to one around that."""
    pending = [("", [root.resolve()])]  # each folder's name, and where the folders on the way to it really are
    for prefix, way in pending:
        if len(pending) > MAX_FOLDERS:
            raise HubconvError(f"{root.name} holds more than {MAX_FOLDERS} folders, which is the limit.")
        with suppress(PermissionError, FileNotFoundError), os.scandir(way[-1]) as entries:
            for entry in entries:
                if not os.path.isdir(entry):  # noqa: PTH112 - the entry's own method raises for a link to itself
                    yield prefix + entry.name
                elif deep and not entry.name.startswith("."):
                    real = Path(os.path.realpath(entry) if entry.is_symlink() else entry)
                    if not any(earlier.parts[: len(real.parts)] == real.parts for earlier in way):
                        pending.append((f"{prefix}{entry.name}/", [*way, real]))
