"""Which files make up a checkpoint. Nothing here reads one, so the reader and the runner can both start from it."""

import re
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from hubconv.containers.archive import Tree, is_archive
from hubconv.containers.blob import Blob
from hubconv.errors import HubconvError, listing
from hubconv.options import flag
from hubconv.pull.address import file_name
from hubconv.source import FileOption, Source

_PIECE = re.compile(r"(?<=-model_part-)\d+(?=\.pt$)")
_GPT2 = "openai-community/gpt2"


def recognises(source: Source) -> bool:
    bundle = bundle_of(source)
    return source.path.suffix == ".pt" if bundle is None else bool(checkpoints(bundle))


def checkpoints(files: Tree) -> list[str]:
    return sorted({_PIECE.sub("0", name) for name in files if name.endswith(".pt")})


def bundle_of(source: Source) -> Tree | None:
    """The folder or archive that was named, or None if that was a checkpoint itself."""
    if not source.path.is_dir() and not is_archive(source.path):
        return None
    files = source.open(source.path)
    return files if checkpoints(files) else source.unpacked(files)


class Files:
    def __init__(self, source: Source) -> None:
        self._source = source
        if len({path.with_name(_PIECE.sub("0", path.name)) for path in source.named}) > 1:
            raise HubconvError(listing("These are not pieces of one checkpoint", [path.name for path in source.named]))
        if (bundle := bundle_of(source)) is not None:
            if not (models := checkpoints(bundle)):
                raise HubconvError(f"{bundle.name} is not a fairseq checkpoint: it holds no .pt file.")
            chosen = PurePosixPath(source.choose(models, bundle.name))
            self.folder, self._name = bundle.under(str(chosen.parent)), chosen.name
            self._subfolder = self.folder.under
        else:
            self.folder, self._name = source.open(source.path.parent, deep=False), _PIECE.sub("0", source.path.name)
            self._subfolder = self._subfolder_on_disk

    def piece(self, index: int) -> Blob:
        if index and not _PIECE.search(self._name):
            raise HubconvError(f"{self._name} is one piece of several, whose names must end in -model_part-N.pt.")
        return self.folder[_PIECE.sub(str(index), self._name)]

    @property
    def pieces_found(self) -> int:
        return sum(_PIECE.sub("0", name) == self._name for name in self.folder)

    def find(self, option: FileOption, *patterns: str) -> Blob | None:
        """The file that the user gave, else the one beside the checkpoint that matches the earliest pattern."""
        if given := self._source.given(option):
            return given
        advice = f"Name the right one with {flag(option)}."
        for pattern in patterns:
            names = [name for name in self.folder if "/" not in name and fnmatchcase(name, pattern)]
            if len({self.folder[name].read() for name in names}) > 1:
                raise HubconvError(listing(f"Several files could be meant for {flag(option)}", names, advice))
            if names:
                return self.folder[names[0]]
        return None

    def dictionary(self, language: str, hint: str = "") -> Blob:
        names = (f"dict.{language or 'source'}.txt", "dict.txt", "model_dict*.txt", "dictionary.txt", "dict.*.txt")
        if not (found := self.find("dict", *names) or self._subfolder("input0").get("dict.txt")):
            raise HubconvError(f"A fairseq checkpoint does not hold its dictionary. Supply it with --dict.\n{hint}")
        return found

    def target_dictionary(self, language: str) -> Blob | None:
        # With no language to go by, a second dictionary is of use only if it is the same as the first.
        is_one_of_two = not language and sum(fnmatchcase(name, "dict.*.txt") for name in self.folder) > 1
        others = ["dict.*.txt"] if is_one_of_two and "dict" not in self._source.options else []
        return self.find("target_dict", f"dict.{language or 'target'}.txt", *others)

    def named_languages(self) -> dict[str, str]:
        """Since 0.12 a checkpoint may not record its languages, but the names of the given dictionaries do."""
        paths = {
            "source_lang": self._source.options.get("dict"),
            "target_lang": self._source.options.get("target_dict"),
        }
        matches = {
            key: re.fullmatch(r"dict\.(\w+)\.txt", file_name(path) if path else "") for key, path in paths.items()
        }
        return {key: match[1] for key, match in matches.items() if match}

    def labels(self) -> Blob | None:
        given = Path(self._source.options.get("dict", "."))
        if given.parent.name == "input0" and (folder := given.parent.with_name("label")).is_dir():
            return self._source.open(folder.absolute(), deep=False).get("dict.txt")
        return self._subfolder("label").get("dict.txt")

    def sentencepiece(self) -> Blob:
        if not (found := self.find("spm", "sentencepiece.bpe.model", "sentence.bpe.model", "*.model")):
            raise HubconvError("The dictionary holds SentencePiece pieces. Supply their model with --spm.")
        return found

    def codes(self) -> Blob:
        if not (found := self.find("bpe_codes", "bpecodes", "code", "codes", "bpe.code*")):
            raise HubconvError(
                "The dictionary holds pieces of subword-nmt or fastBPE. Supply their codes with --bpe-codes."
            )
        return found

    def byte_pairs(self) -> tuple[Blob, Blob, bool]:
        """The vocabulary and the merges, and whether they are GPT-2's from the Hub for lack of any others."""
        is_named = "tokenizer" in self._source.options
        vocab = None if is_named else self.find("vocab", "encoder.json", "vocab.json")
        merges = None if is_named else self.find("merges", "vocab.bpe", "merges.txt")
        if vocab and merges:
            return vocab, merges, False
        if vocab or merges:
            raise HubconvError(
                f"A byte-level BPE has two files. Supply the other with {'--merges' if vocab else '--vocab'}."
            )
        files = self._source.tokenizer(_GPT2)
        return files["vocab.json"], files["merges.txt"], not is_named

    def _subfolder_on_disk(self, folder: str) -> Tree:
        path = self._source.path.parent / folder
        return self._source.open(path, deep=False) if path.is_dir() else Tree(folder, {})
