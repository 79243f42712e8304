"""Finds a model's files, for the reader and the runners alike. What the files mean is for each of them to say."""

import re
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import PurePosixPath

from hubconv.containers import tf_graph
from hubconv.containers.archive import Tree
from hubconv.containers.blob import Blob
from hubconv.containers.tf_bundle import Bundle
from hubconv.errors import HubconvError, listing
from hubconv.source import Source

GRAPH = "saved_model.pb"
_VARIABLES = "variables/variables"
_PIECE = re.compile(r"(.+)\.(index|meta|data-\d{5}-of-\d{5})")
_COMPANIONS = re.compile(r".*bert_config.*\.json|vocab.*\.txt|30k-clean\.\w+|checkpoint")


def recognises(source: Source) -> bool:
    return bool(models_in(surroundings(source)))


def surroundings(source: Source) -> Tree:
    """What was named, or if that is one file of a model, the model's folder."""
    named = source.named[0]
    if not (files := source.around(GRAPH)) and (_PIECE.fullmatch(named.name) or _COMPANIONS.fullmatch(named.name)):
        source.path = named.parent
        return source.open(named.parent, deep=False)
    return files if models_in(files) else source.unpacked(files)


def models_in(files: Tree) -> list[str]:
    """The folder of each SavedModel, and the prefix of each other checkpoint."""
    folders = [PurePosixPath(name).parent for name in files if PurePosixPath(name).name == GRAPH]
    prefixes = {name.removesuffix(".index") for name in files if name.endswith(".index")}
    return [*map(str, folders), *sorted(prefixes - {str(folder / _VARIABLES) for folder in folders})]


class Files:
    def __init__(self, source: Source) -> None:
        tree = surroundings(source)
        models = models_in(tree)
        named = {match[1] for path in source.named if (match := _PIECE.fullmatch(path.name))} & {*models}
        if not named and "." in models and source.path not in source.named:  # one of the SavedModel's own files
            named = {"."}
        chosen = PurePosixPath(source.choose(models, tree.name, named.pop() if len(named) == 1 else ""))
        self.is_saved_model = str(chosen / GRAPH) in tree
        self.tree = tree.under(str(chosen if self.is_saved_model else chosen.parent))
        self._prefix = _VARIABLES if self.is_saved_model else chosen.name
        if self._prefix == "variables" and not {"config", "set"} & source.options.keys():
            raise HubconvError(
                f"{tree.name} has the variables of a SavedModel, but not its {GRAPH}.\n"
                "Put that file back, or give its settings with --config or --set."
            )
        self.bundle = Bundle(self.tree, self._prefix)

    @cached_property
    def graphs(self) -> list[tf_graph.MetaGraph]:
        name = GRAPH if self.is_saved_model else f"{self._prefix}.meta"
        return tf_graph.load(self.tree[name]) if name in self.tree else []

    def config(self, source: Source) -> Blob | None:
        return source.given("config") or self._own("--config", "*bert_config*.json", "config.json")

    def vocabulary(self, source: Source, prefers_pieces: bool) -> tuple[Blob, bool]:
        """The file, and whether it is a SentencePiece model."""
        if blob := source.given("spm"):
            return blob, True
        if blob := source.given("vocab"):
            if blob.name.endswith(".model"):
                raise HubconvError(f"{blob.name} is a SentencePiece model, whose option is --spm.")
            return blob, False
        if "tokenizer" in source.options:
            if not {"spiece.model", "vocab.txt"} & (files := source.tokenizer()).keys():
                raise HubconvError(
                    f"{files.name} has no vocab.txt or spiece.model. Name Google's own with --vocab or --spm."
                )
            return (files["spiece.model"], True) if "spiece.model" in files else (files["vocab.txt"], False)
        if prefers_pieces and (blob := self._own("--spm", "30k-clean.model", "*.model")):
            return blob, True
        if blob := self._own("--vocab", "vocab.txt", "*vocab*.txt"):
            return blob, False
        if self.is_saved_model and (blob := self._own("--spm", "*.model")):
            return blob, True
        name, flag = ("30k-clean.model", "--spm") if prefers_pieces else ("vocab.txt", "--vocab")
        raise HubconvError(
            f"{self.tree.name} has no {name}. Name the one that the model was trained with, with {flag}."
        )

    def _own(self, flag: str, *patterns: str) -> Blob | None:
        """A file among the assets, or next to the model."""
        for folder, pattern in ((folder, pattern) for folder in ("assets", ".") for pattern in patterns):
            paths = (PurePosixPath(name) for name in self.tree)
            found = [str(path) for path in paths if str(path.parent) == folder and fnmatchcase(path.name, pattern)]
            if len(found) > 1:
                raise HubconvError(listing(f"{self.tree.name} has several candidates", found, f"Name one with {flag}."))
            if found:
                return self.tree[found[0]]
        return None


def find(source: Source) -> Files:
    return source.once(Files, lambda: Files(source))
