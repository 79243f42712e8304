"""The raw files of one conversion, and the record of which were used. Readers and runners both start here."""

import os
import posixpath
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Literal, Self, TypeVar, cast, get_args

from hubconv.containers.archive import ARCHIVES, Tree, is_archive, is_litter, open_archive
from hubconv.containers.blob import Blob
from hubconv.containers.folders import walk
from hubconv.containers.hasher import HASH_BLOCK, Hasher
from hubconv.containers.limits import MAX_MEMBERS
from hubconv.errors import HubconvError, listing
from hubconv.options import Location, SourceOptions, VerifyOptions, flag
from hubconv.progress import log
from hubconv.pull.address import DownloadError, MissingError, Recorded, file_name, is_address
from hubconv.pull.locate import HUB_NAME, Locator

T = TypeVar("T")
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


class SessionOptions(VerifyOptions, total=False):
    """What a command may hand to its source, besides the options that describe one."""

    token: str
    named_tokenizer: Recorded | None  # in an audit, all that may be fetched for a tokenizer that the checkpoint names


class Source:
    """Each file is hashed on a second thread from the moment that it is first asked for.

    A Hub repository is a folder whose files arrive when they are asked for, so look into folders through `open`.
    """

    def __init__(
        self,
        locations: Location | Sequence[Location],
        options: VerifyOptions,
        hashing: bool = True,
        hub_names: bool = False,
    ) -> None:
        """With `hub_names`, a name such as org/model that is no local path is looked for on the Hub."""
        self.options = cast(SessionOptions, options)
        names = [locations] if isinstance(locations, str | os.PathLike) else locations
        with ExitStack() as opening:
            self._locator = opening.enter_context(Locator(self.options.get("token")))
            on_hub = {name: f"hf://{name}" for name in names if hub_names and is_hub_name(name)}
            try:
                located = self._locator.checkpoint([on_hub.get(name, name) for name in names], options.get("sha256"))
            except MissingError as error:
                if not on_hub:
                    raise
                raise MissingError(f"No local file or folder has that name. On the Hub, {error}") from error
            self.closing = opening.pop_all()
        # Not resolve(): a symlink keeps its own name and its own neighbours.
        self.named = [Path(os.path.abspath(item.path)) for item in located]  # noqa: PTH100
        self.path = self.named[0]  # what the checkpoint is called; a reader that finds the whole of it sets that
        self.address = located[0].address  # where anyone can fetch what was named
        self.implied: SourceOptions = {}  # what the source's place on disk has said, for the card to repeat
        self._hashing, self._hasher = hashing, Hasher()
        self._inputs: dict[Path, Input] = {}
        self._made: dict[object, object] = {}
        self._asked: set[str] = set()
        self._unavailable: set[str] = set()
        if hashing and (weights := _only_large_file(self.path)):
            self._digest(weights)
        try:
            self._check_sha256()
        except HubconvError:
            self.__exit__()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._hasher.close()
        self.closing.close()

    def once(self, key: object, make: Callable[[], T]) -> T:
        """What `make` returns, made only the first time that this source is asked for `key`."""
        if key not in self._made:
            self._made[key] = make()
        return cast(T, self._made[key])

    def open(self, path: Path, deep: bool = True) -> Tree:
        """The files of a folder, with its subfolders if `deep`, or the members of an archive."""
        if path.is_dir():
            return self.once((path, deep), lambda: self._folder("checkpoint", path, path.name, deep))
        return self.once(path, lambda: open_archive(self._use("checkpoint", path, path.name)))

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
        return self.once(marker, lambda: self._within(self.around(marker) or self.open(self.path), marker, packed))

    def unpacked(self, files: Tree) -> Tree:
        """For a folder that holds no model itself: its one archive, if it has exactly one."""
        names = [name for name in files if name.endswith(ARCHIVES) and not name.endswith(".nemo")]
        return self.once((files.name, *names), lambda: open_archive(files[names[0]])) if len(names) == 1 else files

    def choose(self, models: Sequence[str], where: str, named: str = "") -> str:
        """The only model, the one that --member names, or else the one that the user's path `named`."""
        member = self.options.get("member", named).strip("/")
        chosen = [name for name in models if not member or _legible(f"/{name}").endswith(_legible(f"/{member}"))]
        chosen = [member] if member in chosen else chosen
        if len(chosen) != 1:
            heading = f"--member {member} does not name one model" if member else f"{where} holds several models"
            raise HubconvError(listing(heading, models, "Choose one of these with --member NAME."))
        if len(models) > 1:
            self.implied["member"] = _legible(chosen[0])
        return chosen[0]

    def given(self, option: FileOption) -> Blob | None:
        self._asked.add(option)
        if not (location := self.options.get(option)):
            return None
        path = self._locator.file(location, flag(option)).path
        return self._use(option, path.absolute(), path.name)

    def beside(self, option: FileOption, name: str) -> Blob | None:
        """A file next to the checkpoint, unless another checkpoint there might own it."""
        folder = self.path if self.path.is_dir() else self.path.parent
        names = self._locator.remote_files(folder) or os.listdir(folder)  # noqa: PTH208
        peers = [peer for peer in names if peer.endswith(self.path.suffix) and "/" not in peer and not is_litter(peer)]
        if not self._locator.is_file(folder / name) or (self.path.is_file() and len(peers) > 1):
            return None
        return self._use(option, folder / name, name)

    def tokenizer(self, name: str | None = None) -> Tree:
        """A transformers tokenizer: the one that the user gave, else the Hub's of this name."""

        def fetch() -> Tree:
            given = self.options.get("tokenizer")
            title = file_name(given) if given and is_address(given) else str(given or name)
            try:
                path = self._locator.locate(self._tokenizer_location(given, title)).path.absolute()
            except DownloadError as error:
                advice = "Supply it with --vocab FILE, or with --tokenizer and a folder or a Hub name."
                raise DownloadError(f"The tokenizer {title!r} could not be fetched. {error}\n{advice}") from error
            if path.is_file() and is_archive(path):
                files = open_archive(self._use("tokenizer", path, path.name))
                return files.under(posixpath.commonpath([str(PurePosixPath(name).parent) for name in files] or ["."]))
            return self._folder("tokenizer", path if path.is_dir() else path.parent, title, deep=False)

        self._asked.add("tokenizer")
        return self.once("tokenizer", fetch)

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
        for option in sorted({*get_args(FileOption), "tokenizer"} & self.options.keys() - self._asked):
            raise HubconvError(f"This model has no use for {flag(option)}.")

    @property
    def name(self) -> str:
        """For the card. The current folder's own name says nothing of a model, and nor does a version's number."""
        path, here = self.path, Path.cwd()
        is_version = path.name.isdecimal() and path.is_dir() and path.parent != here and not self.address
        return "." if path == here else _legible(f"{path.parent.name}/{path.name}" if is_version else path.name)

    def paths(self) -> list[Path]:
        return [*self.named, *self._inputs]

    @property
    def needed_credentials(self) -> bool:
        return any(item.needed_credentials for item in self._inputs.values())

    def inputs(self) -> list[Input]:
        hashed = (replace(item, sha256=self._digest(path).result()) for path, item in self._inputs.items())
        return sorted(hashed, key=lambda item: (item.role, item.name))

    def fetch_all(self) -> None:
        """The file, or every file of a folder on the Hub, whether or not a reader has asked for it."""
        if self.path.is_file():
            self._use("checkpoint", self.path, self.path.name)
        for name in self._locator.remote_files(self.path) or []:
            self._use("checkpoint", self.path / name, name)

    def fetch_companions(self, names: Sequence[str]) -> None:
        """The files that options name, and those of these names that lie beside a file in use."""
        for option in get_args(FileOption):
            self.given(option)
        for path in {used.parent / name for used in self._inputs for name in names}:
            if self._locator.is_file(path):
                self._locator.at(path)

    def _tokenizer_location(self, given: Location | None, name: str) -> Location:
        if given:
            return f"hf://{given}" if is_hub_name(given) else given
        if "named_tokenizer" in self.options:
            if not (recorded := self.options["named_tokenizer"]):
                raise DownloadError("provenance.json has no public address for it.")
            return recorded
        if not HUB_NAME.fullmatch(name):  # a name from inside a checkpoint is never taken for a path or an address
            raise DownloadError("It is not the name of a Hub repository.")
        return f"hf://{name}"

    def _root(self, path: Path, marker: str) -> Path:
        """People name any file or subfolder of an unpacked checkpoint. An archive that lies in one is its own."""
        if self._locator.is_file(path / marker) or is_archive(path):
            return path
        return next((folder for folder in path.parents[:2] if self._locator.is_file(folder / marker)), path)

    def _check_sha256(self) -> None:
        if wanted := self.options.get("sha256"):
            if not self.path.is_file():
                raise HubconvError(f"--sha256 checks a file or an archive, and {self.path.name} is a folder.")
            if (found := self._digest(self.path).result()) != wanted:
                raise HubconvError(f"{self.path.name} has the SHA-256 {found}, and --sha256 says {wanted}.")

    def _within(self, files: Tree, marker: str, packed: str) -> Tree:
        folders = [str(PurePosixPath(name).parent) for name in files if PurePosixPath(name).name == marker]
        # What lies inside a checkpoint is its own business, even if that is another checkpoint.
        if "." in folders and "member" not in self.options:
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

    def _folder(self, role: str, root: Path, title: str, deep: bool) -> Tree:
        openers = {}
        for name in self._locator.remote_files(root) or walk(root, deep):
            folders = name.split("/")[:-1]
            if not is_litter(name) and all(deep and not folder.startswith(".") for folder in folders):
                openers[name] = partial(self._use, role, root / name, name)
            if len(openers) > MAX_MEMBERS:
                raise HubconvError(f"{title} holds more than {MAX_MEMBERS} files, which is the limit.")
        return Tree(title, openers)

    def _use(self, role: str, path: Path, name: str) -> Blob:
        located = self._locator.at(path)
        blob = Blob.of(path, name)
        self._inputs[path] = Input(
            role, _legible(name), blob.size, "", located.address, located.needed_credentials, located.version
        )
        if self._hashing:
            self._digest(path)
        return blob

    def _digest(self, path: Path) -> Future[str]:
        return self._hasher.sha256(path, self._locator.at(path).sha256)


def _legible(name: str) -> str:
    """A file's name may be any bytes, and is read in the locale's encoding. The papers are UTF-8."""
    return name.encode(errors="surrogateescape").decode(errors="replace")


def _only_large_file(path: Path) -> Path | None:
    """The file that a reader is sure to ask for, so that hashing can start before any reader is imported."""
    if not path.is_dir():
        return path if path.is_file() else None
    files = (path / name for name in islice(walk(path, deep=True), 100))
    large = [file for file in files if file.is_file() and file.stat().st_size > HASH_BLOCK]
    return large[0] if len(large) == 1 else None


def is_hub_name(name: Location, folder: Path = Path()) -> bool:
    """A file's name is never sent to the Hub for being misspelt."""
    is_file_name = str(name).endswith((*ARCHIVES, ".pt", ".bin", ".safetensors", ".json", ".txt", ".model"))
    return bool(HUB_NAME.fullmatch(str(name))) and not is_file_name and not (folder / name).exists()
