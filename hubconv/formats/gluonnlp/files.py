"""The files of a GluonNLP source, under their names without the hash."""

import hashlib
import re
from functools import partial
from pathlib import PurePosixPath

from hubconv.containers.archive import Tree, is_archive
from hubconv.containers.blob import Blob
from hubconv.errors import HubconvError
from hubconv.source import Source

_CONFIG = re.compile(r"model(-[0-9a-f]{8})?\.yml")
_HASH = re.compile(r"-[0-9a-f]{8}(?=\.(yml|params|json|model)$)")


def recognises(source: Source) -> bool:
    if source.path.is_file() and not is_archive(source.path):
        return source.path.suffix == ".params" or bool(_CONFIG.fullmatch(source.path.name))
    found = [PurePosixPath(name).name for name in source.open(source.path)]
    return any(map(_CONFIG.fullmatch, found)) and any(name.endswith(".params") for name in found)


def check_hash(blob: Blob) -> None:
    """The start of the SHA-1 in its name is the only checksum that a list of arrays has."""
    if stated := _HASH.search(blob.name):
        digest = hashlib.sha1()
        for block in blob.blocks():
            digest.update(block)
        if not digest.hexdigest().startswith(stated[0][1:]):
            raise HubconvError(
                f"{blob.name} is damaged or cut off: its SHA-1 starts with {digest.hexdigest()[:8]}.\n"
                "Fetch it again, or if you changed it on purpose, take the hash out of its name."
            )


def locate_files(source: Source) -> Tree:
    if source.path.is_file() and not is_archive(source.path):
        source.path = source.path.parent
    everything = source.open(source.path)
    folders = {str(path.parent) for path in map(PurePosixPath, everything) if _CONFIG.fullmatch(path.name)}
    if not folders:
        raise HubconvError(f"{everything.name} holds no model.yml, which a GluonNLP model needs.")
    is_own = "." in folders and "member" not in source.options
    files = everything if is_own else everything.under(source.choose(sorted(folders), everything.name))
    found: dict[str, str] = {}
    for name in files:
        if (first := found.setdefault(_HASH.sub("", name), name)) != name:
            raise HubconvError(f"{files.name} holds both {first} and {name}. Keep only one model's files in it.")
    return Tree(files.name, {plain: partial(files.__getitem__, name) for plain, name in found.items()})
