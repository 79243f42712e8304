"""Which files of a folder make up the model. Only those are asked for, and so only those are fetched."""

from collections.abc import Sequence
from functools import partial
from pathlib import PurePosixPath

from hubconv.containers import safetensors, torch_file
from hubconv.containers.archive import Tree, is_archive
from hubconv.containers.blob import Blob
from hubconv.containers.tensor import Tensor
from hubconv.errors import HubconvError, parsing
from hubconv.source import FileOption, Source

CONFIG = "config.json"
# In the order in which transformers prefers them.
WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
_OWN_FILES = (".json", ".safetensors", ".bin")
_SPM = ("spiece.model", "sentencepiece.bpe.model")
_REPLACED: dict[FileOption, tuple[str, ...]] = {
    "vocab": ("vocab.txt", "vocab.json"),
    "merges": ("merges.txt",),
    "spm": _SPM,
}


def recognises(source: Source) -> bool:
    if source.path.is_file() and not is_archive(source.path):
        return source.path.name.endswith(_OWN_FILES) and CONFIG in source.around(CONFIG)
    found = source.open(source.path)
    weights = (path for name in found if (path := PurePosixPath(name)).name in WEIGHTS)
    return any(str(path.with_name(CONFIG)) in found for path in weights)


def folder(source: Source) -> Tree:
    return source.checkpoint(CONFIG, "*.tar.gz")


def config(source: Source) -> Blob:
    return source.given("config") or folder(source)[CONFIG]


def weight_files(source: Source) -> list[Blob]:
    """One set: that of the file which the user named, else the one that transformers would load."""
    files, named = folder(source), source.named[0].name
    names = _one_set(files, [named] if named in WEIGHTS else WEIGHTS)
    if named.endswith((".safetensors", ".bin")) and named in files and named not in names:
        raise HubconvError(f"{named} is not among the weights that transformers loads from {files.name}.")
    return [files[name] for name in names]


def _one_set(files: Tree, choices: Sequence[str]) -> list[str]:
    if not (name := next((name for name in choices if name in files), None)):
        raise HubconvError(f"{files.name} holds no weights that hubconv reads: none of {', '.join(WEIGHTS)}.")
    if not name.endswith(".json"):
        return [name]
    with parsing(name, "an index of shards"):
        first, *others = sorted(set(map(str, files[name].json()["weight_map"].values())))
    return [first, *others]


def is_safetensors(blob: Blob) -> bool:
    return PurePosixPath(blob.name).suffix == ".safetensors"


def tensors(blob: Blob) -> dict[str, Tensor]:
    blob.check_is_no_placeholder()
    saved = safetensors.load(blob) if is_safetensors(blob) else torch_file.load(blob)
    if not isinstance(saved, dict) or not all(isinstance(value, Tensor) for value in saved.values()):
        raise HubconvError(f"{blob.name} holds something other than a state dict. Nothing was run.")
    return {str(name): tensor for name, tensor in saved.items()}


def all_tensors(shards: Sequence[Blob]) -> dict[str, Tensor]:
    found: dict[str, Tensor] = {}
    owners: dict[str, str] = {}
    for shard in shards:
        for name, tensor in tensors(shard).items():
            if owners.setdefault(name, shard.name) != shard.name:
                raise HubconvError(f"{owners[name]} and {shard.name} are not shards of one model: both hold {name}.")
            found[name] = tensor
    return found


def tokenizer_folder(source: Source) -> Tree:
    """The model's own folder or --tokenizer. A file that an option gives takes the place of tokenizer.json too."""
    files = _own_tokenizer(source)
    openers = {name: partial(files.__getitem__, name) for name in files}
    for option, names in _REPLACED.items():
        if source.given(option):
            openers.pop("tokenizer.json", None)
            openers |= dict.fromkeys(names, partial(_given, source, option))
    return Tree(files.name, openers)


def replacing_tokenizer_json(source: Source) -> list[FileOption]:
    """The options that hide a tokenizer.json which is there."""
    return [option for option in _REPLACED if option in source.options and "tokenizer.json" in _own_tokenizer(source)]


def _own_tokenizer(source: Source) -> Tree:
    return source.tokenizer() if "tokenizer" in source.options else folder(source)


def _given(source: Source, option: FileOption) -> Blob:
    blob = source.given(option)
    assert blob
    return blob
