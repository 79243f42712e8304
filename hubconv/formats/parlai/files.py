"""The files of a ParlAI source."""

from pathlib import PurePosixPath

from hubconv.containers.archive import Tree, is_archive
from hubconv.containers.blob import Blob
from hubconv.errors import HubconvError
from hubconv.source import FileOption, Source

OPTIONS = "model.opt"
_BPE: dict[FileOption, tuple[str, str]] = {
    "vocab": ("model.dict-vocab.json", "encoder.json"),
    "merges": ("model.dict-merges.txt", "vocab.bpe"),
}


def recognises(source: Source) -> bool:
    if source.path.is_file() and not is_archive(source.path):
        return source.path.name in ("model", OPTIONS) and (source.path.parent / OPTIONS).is_file()
    return any(PurePosixPath(name).name == OPTIONS for name in source.open(source.path))


def model_files(source: Source) -> Tree:
    return source.checkpoint(OPTIONS, "*.tar.gz")


def bpe_files(source: Source) -> dict[str, Blob]:
    """The paths in model.opt are those of another machine, and are never followed."""
    files, found = model_files(source), {}
    for option, names in _BPE.items():
        if not (blob := source.given(option) or next((files[name] for name in names if name in files), None)):
            raise HubconvError(
                f"{files.name} lacks {names[0]}, as when ParlAI takes GPT-2's BPE from its data path. "
                "Supply the BPE with --vocab encoder.json --merges vocab.bpe."
            )
        found[names[0]] = blob
    return found
