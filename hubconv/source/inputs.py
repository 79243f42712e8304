"""The record of the files that a conversion has opened, which goes into its provenance."""

from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal

from hubconv.containers.archive import Tree, is_litter
from hubconv.containers.blob import Blob
from hubconv.containers.folders import walk
from hubconv.containers.hasher import HASH_BLOCK, Hasher
from hubconv.containers.limits import MAX_MEMBERS
from hubconv.errors import HubconvError
from hubconv.pull.locate import Locator
from hubconv.source.names import legible

FileOption = Literal[
    "config", "vocab", "merges", "spm", "dict", "target_dict", "bpe_codes", "generation_config", "reference"
]


@dataclass(frozen=True)
class Input:
    role: str  # `checkpoint`, or the option that names such a file
    name: str
    size: int
    sha256: str
    address: str | None = None
    needed_credentials: bool = False
    version: str | None = None  # of a download; its server can confirm it without sending the file

    @property
    def identity(self) -> tuple[str, str, str]:
        return self.role, self.name, self.sha256


class Inputs:
    """With `hashing`, each file is hashed on a second thread from the moment that it is opened."""

    def __init__(self, locator: Locator, hashing: bool) -> None:
        self._locator, self._hashing, self._hasher = locator, hashing, Hasher()
        self.used: dict[Path, Input] = {}  # without their hashes, which `hashed` waits for

    def close(self) -> None:
        self._hasher.close()

    def file(self, role: str, path: Path, name: str) -> Blob:
        located = self._locator.at(path)
        blob = Blob.of(path, name)
        self.used[path] = Input(
            role, legible(name), blob.size, "", located.address, located.needed_credentials, located.version
        )
        if self._hashing:
            self._digest(path)
        return blob

    def folder(self, role: str, root: Path, title: str, deep: bool) -> Tree:
        """A file of it becomes an input only when it is opened."""
        openers = {}
        for name in self._locator.remote_files(root) or walk(root, deep):
            folders = name.split("/")[:-1]
            if not is_litter(name) and all(deep and not folder.startswith(".") for folder in folders):
                openers[name] = partial(self.file, role, root / name, name)
            if len(openers) > MAX_MEMBERS:
                raise HubconvError(f"{title} holds more than {MAX_MEMBERS} files, which is the limit.")
        return Tree(title, openers)

    def hash_ahead(self, checkpoint: Path) -> None:
        """Starts on the file that a reader is sure to ask for, before any reader is imported."""
        if self._hashing and (weights := _only_large_file(checkpoint)):
            self._digest(weights)

    def check_sha256(self, checkpoint: Path, wanted: str) -> None:
        if not checkpoint.is_file():
            raise HubconvError(f"--sha256 checks a file or an archive, and {checkpoint.name} is a folder.")
        if (found := self._digest(checkpoint).result()) != wanted:
            raise HubconvError(f"{checkpoint.name} has the SHA-256 {found}, and --sha256 says {wanted}.")

    def hashed(self) -> list[Input]:
        inputs = (replace(item, sha256=self._digest(path).result()) for path, item in self.used.items())
        return sorted(inputs, key=lambda item: (item.role, item.name))

    def _digest(self, path: Path) -> Future[str]:
        return self._hasher.sha256(path, self._locator.at(path).sha256)


def _only_large_file(path: Path) -> Path | None:
    if not path.is_dir():
        return path if path.is_file() else None
    files = (path / name for name in islice(walk(path, deep=True), 100))
    large = [file for file in files if file.is_file() and file.stat().st_size > HASH_BLOCK]
    return large[0] if len(large) == 1 else None
