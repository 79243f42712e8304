"""What a reader or a runner can ask for: the checkpoint, what lies around it, and the files that options name."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self, cast, get_args

from hubconv.containers.archive import ARCHIVES, Tree, is_archive, is_litter, open_archive
from hubconv.containers.blob import Blob
from hubconv.errors import HubconvError, listing
from hubconv.options import Location, SourceOptions, VerifyOptions, flag
from hubconv.pull.locate import Locator
from hubconv.source.inputs import FileOption, Input, Inputs
from hubconv.source.members import Members
from hubconv.source.names import legible, locate_checkpoint
from hubconv.source.tokenizer import TokenizerOptions, fetch_tokenizer


class SessionOptions(TokenizerOptions, total=False):
    """What a command may hand to its source, besides the options that describe one."""

    token: str


class Source:
    """A Hub repository is a folder whose files arrive when they are asked for, so look into folders through `open`."""

    def __init__(
        self,
        locations: Location | Sequence[Location],
        options: VerifyOptions,
        hashing: bool = True,
        hub_names: bool = False,
    ) -> None:
        """With `hub_names`, a name such as org/model that is no local path is looked for on the Hub."""
        self.options = cast(SessionOptions, options)
        with ExitStack() as opening:
            self._locator = opening.enter_context(Locator(self.options.get("token")))
            located = locate_checkpoint(self._locator, locations, options.get("sha256"), hub_names)
            # Not resolve(): a symlink keeps its own name and its own neighbours.
            self.named = [Path(os.path.abspath(item.path)) for item in located]  # noqa: PTH100
            self.path = self.named[0]  # what the checkpoint is called; a reader that finds the whole of it sets that
            self._inputs, self.hashing = Inputs(self._locator, hashing), hashing  # off where no weight is to be read
            opening.callback(self._inputs.close)
            self._inputs.hash_ahead(self.path)
            if wanted := options.get("sha256"):
                self._inputs.check_sha256(self.path, wanted)
            self.closing = opening.pop_all()
        self.address = located[0].address  # where anyone can fetch what was named
        self.implied: SourceOptions = {}  # what the source's place on disk has said, for the card to repeat
        self._members = Members(options, self.implied)
        self._made: dict[object, object] = {}
        self._broken: dict[Path, HubconvError] = {}
        self._asked: set[str] = set()
        self._unavailable: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.closing.close()

    def once[T](self, key: object, make: Callable[[], T]) -> T:
        """What `make` returns, made only the first time that this source is asked for `key`."""
        if key not in self._made:
            self._made[key] = make()
        return cast(T, self._made[key])

    def open(self, path: Path, deep: bool = True) -> Tree:
        """The files of a folder, with its subfolders if `deep`, or the members of an archive."""
        if path.is_dir():
            return self.once((path, deep), lambda: self._inputs.folder("checkpoint", path, path.name, deep))
        if path not in self._broken:
            try:
                return self.once(path, lambda: open_archive(self._inputs.file("checkpoint", path, path.name)))
            except HubconvError as error:
                self._broken[path] = error  # finding that out may have taken a whole unpacking
        raise self._broken[path]

    def around(self, marker: str) -> Tree:
        """What was named, or the folder with the file `marker` if a file or subfolder of that was named."""
        roots = {self._root(path, marker) for path in self.named}
        if len(roots) > 1:
            raise HubconvError(listing("These are not pieces of one checkpoint", sorted(map(str, roots))))
        root = roots.pop()
        if root.is_file() and not is_archive(root):
            return Tree(root.name, {})
        self.path = root
        return self.open(root)

    def checkpoint(self, marker: str, packed: str) -> Tree:
        """The folder that holds the file `marker`: on disk, in an archive, or in an inner archive named `packed`."""
        return self.once(
            marker, lambda: self._members.within(self.around(marker) or self.open(self.path), marker, packed)
        )

    def unpacked(self, files: Tree) -> Tree:
        """For a folder that holds no model itself: its one archive, if it has exactly one."""
        names = [name for name in files if name.endswith(ARCHIVES) and not name.endswith(".nemo")]
        return self.once((files.name, *names), lambda: open_archive(files[names[0]])) if len(names) == 1 else files

    def choose(self, models: Sequence[str], where: str, named: str = "") -> str:
        """The only model, the one that --member names, or else the one that the user's path `named`."""
        return self._members.choose(models, where, named)

    def given(self, option: FileOption) -> Blob | None:
        self._asked.add(option)
        if not (location := self.options.get(option)):
            return None
        path = self._locator.file(location, flag(option)).path
        return self._inputs.file(option, path.absolute(), path.name)

    def beside(self, option: FileOption, name: str) -> Blob | None:
        """A file next to the checkpoint, unless another checkpoint there might own it."""
        folder = self.path if self.path.is_dir() else self.path.parent
        names = self._locator.remote_files(folder) or os.listdir(folder)  # noqa: PTH208
        peers = [peer for peer in names if peer.endswith(self.path.suffix) and "/" not in peer and not is_litter(peer)]
        if not self._locator.is_file(folder / name) or (self.path.is_file() and len(peers) > 1):
            return None
        return self._inputs.file(option, folder / name, name)

    def tokenizer(self, name: str | None = None) -> Tree:
        """A transformers tokenizer: the one that the user gave, else the Hub's of this name."""
        self._asked.add("tokenizer")
        return self.once("tokenizer", lambda: fetch_tokenizer(name, self.options, self._locator, self._inputs))

    def tokenizer_if_available(self, name: str) -> Tree | None:
        if name not in self._unavailable:
            try:
                return self.tokenizer(name)
            except HubconvError:
                if self.options.get("named_tokenizer"):  # the conversion had it, so the audit needs it
                    raise
                self._unavailable.add(name)
        return None

    def check_all_used(self) -> None:
        """A file that nobody asked for means that the user expects another result."""
        if unused := {*get_args(FileOption), "tokenizer"} & self.options.keys() - self._asked:
            raise HubconvError(f"This model has no use for {flag(min(unused))}.")

    @property
    def name(self) -> str:
        """For the card. The current folder's own name says nothing of a model, and nor does a version's number."""
        path, here = self.path, Path.cwd()
        is_version = path.name.isdecimal() and path.is_dir() and path.parent != here and not self.address
        return "." if path == here else legible(f"{path.parent.name}/{path.name}" if is_version else path.name)

    def paths(self) -> list[Path]:
        return [*self.named, *self._inputs.used]

    @property
    def needed_credentials(self) -> bool:
        return any(item.needed_credentials for item in self._inputs.used.values())

    def inputs(self) -> list[Input]:
        return self._inputs.hashed()

    def fetch_all(self) -> None:
        """The file, or every file of a folder on the Hub, whether or not a reader has asked for it."""
        if self.path.is_file():
            self._inputs.file("checkpoint", self.path, self.path.name)
        for name in self._locator.remote_files(self.path) or []:
            self._inputs.file("checkpoint", self.path / name, name)

    def fetch_companions(self, names: Sequence[str]) -> None:
        """The files that options name, and those of these names that lie beside a file in use."""
        for option in get_args(FileOption):
            self.given(option)
        for path in {used.parent / name for used in self._inputs.used for name in names}:
            if self._locator.is_file(path):
                self._locator.at(path)

    def _root(self, path: Path, marker: str) -> Path:
        """People name any file or subfolder of an unpacked checkpoint. An archive that lies in one is its own."""
        if self._locator.is_file(path / marker) or is_archive(path):
            return path
        return next((folder for folder in path.parents[:2] if self._locator.is_file(folder / marker)), path)
