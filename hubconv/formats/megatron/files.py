"""Finds the files of one checkpoint. The reader and the runner both start here."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from hubconv.containers.archive import Tree, is_archive
from hubconv.containers.blob import Blob
from hubconv.errors import HubconvError, listing
from hubconv.source import FileOption, Source

NEMO_1, NEMO_2, TRACKER = "model_config.yaml", "context/model.yaml", "latest_checkpointed_iteration.txt"
# Of a run or of NeMo 2: the files that give one away, and the parts that people name in its place.
_MARKER = re.compile(
    r"(.*?/)??(context/(model\.yaml|io\.json)|mp_rank_[\d_]+/model_optim_rng\.pt|metadata\.json|[^/]*\.distcp)"
)
_PART = re.compile(
    rf"model_optim_rng\.pt|.*\.distcp|\.metadata|common\.pt|run_config\.yaml|{TRACKER}|mp_rank_[\d_]+|model\.yaml|io\.json"
)
_SHARDED = ("common.pt", ".metadata")


class Located(NamedTuple):
    writer: Literal["nemo1", "nemo2", "run"]  # a run is Megatron-LM's or Megatron-Bridge's
    files: Tree  # of a run: those of one iteration
    around: Sequence[Tree] = ()  # the folders that hold it, from the nearest to what the user named

    @property
    def sharded(self) -> Tree | None:
        """The folder of a distributed checkpoint."""
        folder = self.files.under({"nemo1": "model_weights", "nemo2": "weights", "run": ""}[self.writer])
        is_sharded = any(name == "metadata.json" or name.endswith(".distcp") for name in folder)
        return folder if is_sharded or (folder and self.writer != "run") else None

    def packaged(self, value: str) -> Blob | None:
        """The file that a setting names, as `nemo:NAME` or by a path on the training machine."""
        name = PurePosixPath(value.removeprefix("nemo:")).name
        return self.files.get(f"context/{name}" if self.writer == "nemo2" else name)

    def beside(self, source: Source, option: FileOption, name: str) -> Blob | None:
        found = (folder[name] for folder in (self.files, *self.around) if name in folder)
        return source.beside(option, name) if self.writer == "nemo1" else next(found, None)


def recognises(source: Source) -> bool:
    if source.path.suffix == ".nemo" or _models(_named(source)):
        return True
    return any(name.endswith((NEMO_1, ".nemo")) for name in source.around(NEMO_1))


def locate(source: Source) -> Located:
    files = _named(source)
    if not (models := _models(files)):
        return Located("nemo1", source.checkpoint(NEMO_1, "*.nemo"))
    chosen = PurePosixPath(_latest(source, files, models) or source.choose(models, files.name))
    own, *around = (files.under(str(folder)) for folder in (chosen, *chosen.parents))
    return Located("nemo2" if own.under("context") else "run", own, around)


def _named(source: Source) -> Tree:
    """What the user named, or the checkpoint that it is a part of."""
    tops = set(map(_top, source.named))
    if tops == set(source.named):
        path = source.named[0]
        return source.open(path) if len(tops) == 1 and (path.is_dir() or is_archive(path)) else Tree(path.name, {})
    if len(tops) > 1:
        raise HubconvError(listing("These are not pieces of one checkpoint", sorted(map(str, tops))))
    files = source.open(top := tops.pop())
    source.path = top if _models(files) else source.path
    return files


def _top(path: Path) -> Path:
    if any((folder / NEMO_1).exists() for folder in path.parents[:2]):  # NeMo 1 has parts of the same names
        return path
    while _PART.fullmatch(path.name) or (path.name == "metadata.json" and path.with_name(".metadata").exists()):
        path = path.parent
    return path.parent if path.name in ("weights", "context") and (path.parent / "context").is_dir() else path


def _models(files: Tree) -> list[str]:
    """The folders that each hold an iteration of a run, or a model of NeMo 2."""
    found = set()
    for match in filter(None, map(_MARKER.fullmatch, files)):
        folder = match[1] or ""
        if match[2] != "metadata.json" or any(folder + name in files for name in _SHARDED):
            found.add(PurePosixPath(folder))
    inner = {
        path for path in found if path.name == "model_weights" or (path.name == "weights" and path.parent in found)
    }
    return [] if NEMO_1 in files else sorted(map(str, found - inner))


def _latest(source: Source, files: Tree, models: list[str]) -> str | None:
    """A run's folder says which iteration was last written whole."""
    trackers = [name for name in files if PurePosixPath(name).name == TRACKER]
    if len(trackers) != 1 or "member" in source.options:
        return None
    stated = files[trackers[0]].text(1024).strip()
    folder = str(PurePosixPath(trackers[0]).with_name(f"iter_{stated:0>7}" if stated.isdecimal() else "release"))
    if folder not in models or not (stated.isdecimal() or stated == "release"):
        heading = f"{TRACKER} says {stated[:20]!r}, and {files.name} holds"
        raise HubconvError(listing(heading, models, "Choose one of these with --member NAME."))
    return folder
