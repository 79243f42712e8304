"""The files of a folder, and what GluonNLP asks of them before it looks at a weight."""

import hashlib
import re
from functools import cache, partial
from pathlib import Path
from typing import Any

from hubconv.containers import mxnet, yaml_file
from hubconv.containers.archive import Tree
from hubconv.containers.blob import Blob

_HASHED = re.compile(r"(model|model_mlm|vocab|spm|casing)-([0-9a-f]{8})(\.(?:yml|params|json|model))")
_BERT_KEYS: dict[str, type] = {
    **dict.fromkeys(["vocab_size", "max_length", "num_token_types"], int),
    **dict.fromkeys(["num_layers", "num_heads", "units", "hidden_size"], int),
    **dict.fromkeys(["layer_norm_eps", "hidden_dropout_prob", "attention_dropout_prob"], float),
    **dict.fromkeys(["activation", "pos_embed_type", "dtype"], str),
}
_ALBERT_KEYS = _BERT_KEYS | {"embed_size": int, "num_groups": int}


def find_files(folder: Path) -> Tree:
    """By their names without the hash."""
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if (match := _HASHED.fullmatch(path.name)) and (first := found.setdefault(match[1] + match[3], path)) != path:
            raise ValueError(f"there are both {first.name} and {path.name}")
    return Tree("the folder", {plain: cache(partial(Blob.of, path)) for plain, path in found.items()})


def read_config(files: Tree) -> dict[str, Any]:
    """MODEL. GluonNLP would fill in a missing key, but each version with another default."""
    config: dict[str, Any] = yaml_file.load(files["model.yml"])["MODEL"]
    if wrong := [key for key, kind in _keys(config).items() if type(config.get(key)) is not kind]:
        raise ValueError(f"model.yml lacks {', '.join(wrong)}, or gives a value of another type")
    if (config["pos_embed_type"], config["dtype"]) != ("learned", "float32"):
        raise ValueError("model.yml must have learned positions and the dtype float32")
    return config


def check_publishable(folder: Path, files: Tree) -> None:
    """Both versions must read the files, and GluonNLP's downloader must find their hashes right."""
    document = yaml_file.load(files["model.yml"])
    unknown = document.keys() - {"INITIALIZER", "MODEL", "VERSION"}
    unknown |= document["MODEL"].keys() - _keys(document["MODEL"])
    if unknown or document.get("VERSION") != 1:
        raise ValueError(f"not every GluonNLP accepts {', '.join(sorted(unknown)) or 'the VERSION'} in model.yml")
    lines = []
    for plain, blob in files.items():
        if plain.endswith(".params") and mxnet.is_npz(blob):
            raise ValueError(f"{blob.name} is an npz file, which MXNet 1.9 does not read")
        with (folder / blob.name).open("rb") as file:
            sha1 = hashlib.file_digest(file, "sha1").hexdigest()
        if f"-{sha1[:8]}." not in blob.name:
            raise ValueError(f"{blob.name} has the SHA-1 {sha1}")
        lines.append(f"{blob.name} {sha1} {blob.size}")
    if sorted(Blob.of(folder / "checksums.txt").lines()) != sorted(lines):
        raise ValueError("checksums.txt does not give each file's name, SHA-1 and size")


def _keys(config: dict[str, Any]) -> dict[str, type]:
    return _ALBERT_KEYS if "embed_size" in config or "num_groups" in config else _BERT_KEYS
