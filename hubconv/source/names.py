"""What the names that a user gives stand for."""

import os
from collections.abc import Sequence
from pathlib import Path

from hubconv.containers.archive import ARCHIVES
from hubconv.options import Location
from hubconv.pull.address import Located, MissingError
from hubconv.pull.locate import HUB_NAME, Locator


def locate_checkpoint(
    locator: Locator, locations: Location | Sequence[Location], sha256: str | None, hub_names: bool
) -> list[Located]:
    names = [locations] if isinstance(locations, str | os.PathLike) else locations
    on_hub = {name: f"hf://{name}" for name in names if hub_names and is_hub_name(name)}
    try:
        return locator.checkpoint([on_hub.get(name, name) for name in names], sha256)
    except MissingError as error:
        if not on_hub:
            raise
        raise MissingError(f"No local file or folder has that name. On the Hub, {error}") from error


def is_hub_name(name: Location, folder: Path = Path()) -> bool:
    """A file's name is never sent to the Hub for being misspelt."""
    is_file_name = str(name).endswith((*ARCHIVES, ".pt", ".bin", ".safetensors", ".json", ".txt", ".model"))
    return bool(HUB_NAME.fullmatch(str(name))) and not is_file_name and not (folder / name).exists()


def legible(name: str) -> str:
    """A file's name may be any bytes, and is read in the locale's encoding. The papers are UTF-8."""
    return name.encode(errors="surrogateescape").decode(errors="replace")
