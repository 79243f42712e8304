"""Whether a model's input files are still those that a provenance lists."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import get_args

from hubconv.formats import recipes
from hubconv.manifest import Model
from hubconv.prefetch import TOKENIZER_JSON
from hubconv.pull import repository, services, web
from hubconv.pull.address import file_name, is_address
from hubconv.pull.download import version_at
from hubconv.pull.repository import Repository
from hubconv.pull.series import PIECE
from hubconv.release import sums
from hubconv.release.provenance import Provenance
from hubconv.source import FileOption, Input, Source

_SMALL = 10**7  # the Hub lists no SHA-256 for such a file, so it is downloaded
_TOKENIZER_FILES = {*TOKENIZER_JSON, "vocab.txt"}


def read_the_same(model: Model, provenance: Provenance) -> bool:
    """Only the reader knows which files count, so it is asked. That fetches them, and converts nothing."""
    recipe = recipes.RECIPES[provenance.recipe]
    with Source(model.sources, model.options) as source:
        recipes.reader(recipe.format or recipes.detect(source).format).read(source)
        source.fetch_companions(())
        folders = {"checkpoint": source.open(source.path)} if source.path.is_dir() else {}
        if any(item.role == "tokenizer" for item in source.inputs()):
            folders["tokenizer"] = source.tokenizer()
        for item in provenance.inputs:  # a runner may have read more of them, and opening a file makes it an input
            if item.role in folders:
                folders[item.role].get(item.name)
        return {item.identity for item in source.inputs()} == {item.identity for item in provenance.inputs}


def surely_the_same(model: Model, provenance: Provenance) -> bool:
    """Whether pins, servers and local hashes vouch for every input. No weights are fetched, and no reader runs."""
    return _Witness(model, provenance.inputs).vouches()


class _Witness:
    def __init__(self, model: Model, inputs: Sequence[Input]) -> None:
        self._model, self._inputs = model, inputs
        self._repositories: dict[repository.Name, Repository] = {}

    def vouches(self) -> bool:
        given = {role: str(self._model.options.get(role, "")) for role in (*get_args(FileOption), "tokenizer")}
        found = [item for item in self._inputs if item.role != "tokenizer" and not given.get(item.role)]
        if not self._is_checkpoint(found):
            return False
        for role, location in given.items():
            items = [item for item in self._inputs if item.role == role and item not in found]
            if items and not self._holds(location or _named_tokenizer(items[0]), items):
                return False
        return True

    def _is_checkpoint(self, items: list[Input]) -> bool:
        """`items` include the files that were found beside it."""
        sources, pin = self._model.sources, self._model.options.get("sha256")
        if pin and pin not in (item.sha256 for item in items):
            return False
        if not all(map(is_address, sources)):
            return len(sources) == 1 and _is_all_there_is(Path(sources[0]), items, self._model.locations)
        if pin and len(sources) == len(items) == 1:
            return True
        if len(sources) == 1 and not repository.parse(sources[0]) and PIECE.search(sources[0]):
            sources = [f"{sources[0].rpartition('/')[0]}/{item.name}" for item in items]  # one piece finds the others
        if len(sources) == 1:
            return self._holds(sources[0], items)
        by_name = {file_name(source): source for source in sources}
        return sorted(map(file_name, sources)) == sorted(item.name for item in items) and all(
            self._holds(by_name[item.name], [item]) for item in items
        )

    def _holds(self, location: str, items: list[Input]) -> bool:
        if not location:
            return False
        if not is_address(location):
            return _on_disk(Path(location), items)
        if in_hub := repository.parse(location):
            return self._in_repository(*in_hub, items)
        if len(items) != 1 or not items[0].version:
            return False
        request = services.request_for(location)
        return web.retrying(request.name, lambda: version_at(request), has_copy=False) == items[0].version

    def _in_repository(self, name: repository.Name, inside: str, items: list[Input]) -> bool:
        if name not in self._repositories:
            self._repositories[name] = Repository(name, None, None)
        found = self._repositories[name]
        by_version = {found.version(path): path for path in found.files}
        if not all(item.version in by_version for item in items):
            return False
        files, named = {by_version[item.version or ""]: item for item in items}, found.root / inside
        # A folder must be the very one that was read, since it may hold other models further down.
        if not any(named in (path, path.with_suffix("")) or named / item.name == path for path, item in files.items()):
            return False
        return all(_is_unchanged(found, path, item) for path, item in files.items())


def _is_unchanged(found: Repository, path: Path, item: Input) -> bool:
    if f"@{found.commit}/" in (item.address or ""):
        return True
    if listed := found.listed_sha256(path):
        return listed == item.sha256
    return item.size <= _SMALL and found.locate(path).sha256 == item.sha256


def _named_tokenizer(item: Input) -> str:
    """The repository that the checkpoint names, if that is public."""
    return item.address.partition("@")[0] if item.address and item.address.startswith("hf://") else ""


def _is_all_there_is(path: Path, items: list[Input], given: Collection[str]) -> bool:
    """Whether a local checkpoint's folder holds these files, and no other that a reader might prefer."""
    folder, names = path if path.is_dir() else path.parent, {item.name for item in items}
    if path != folder and path.name not in names:
        return False
    for file in folder.rglob("*"):
        if file.is_symlink() and file.is_dir():
            return False
        if file.is_file() and file.relative_to(folder).as_posix() not in names and str(file) not in given:
            return False
    return all(_is_copy(folder / item.name, item) for item in items)


def _on_disk(path: Path, items: list[Input]) -> bool:
    """One file, or a tokenizer's folder."""
    if items[0].role != "tokenizer":
        return len(items) == 1 and _is_copy(path, items[0])
    if not path.is_dir() and path.name not in (item.name for item in items):
        return False
    folder, unread = path if path.is_dir() else path.parent, _TOKENIZER_FILES - {item.name for item in items}
    return not any((folder / name).exists() for name in unread) and all(
        _is_copy(folder / item.name, item) for item in items
    )


def _is_copy(path: Path, item: Input) -> bool:
    return path.is_file() and path.stat().st_size == item.size and sums.sha256(path) == item.sha256
