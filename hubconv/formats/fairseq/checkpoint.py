"""A checkpoint's settings and its weights, wherever its release keeps them. The optimizer's state is never touched."""

import re
from typing import Any

from hubconv.containers import pickles, torch_file, yaml_file
from hubconv.containers.blob import Blob
from hubconv.errors import HubconvError, parsing
from hubconv.formats.fairseq.files import Files
from hubconv.formats.fairseq.names import SPLIT_COLUMNS, SPLIT_ROWS
from hubconv.formats.recipes import ForeignModelError
from hubconv.formats.settings import Settings
from hubconv.model.ledger import Ledger
from hubconv.model.pieces import joined, state_dict
from hubconv.source import Source

_NOT_WEIGHTS = {
    r"\.version$|\.embed_positions\.(_float_tensor|weights)$": "fairseq's bookkeeping, not a weight",
    r"\.layers\.\d+\.(in_proj|out_proj|fc1|fc2)_(weight|bias)$": "a stale copy, which fairseq overwrites on loading",
}


def read_settings(source: Source, files: Files) -> Settings:
    config = _config(_load(first := files.piece(0)), first.name)
    given = source.given("config")
    configs = (yaml_file.load(given) if given else {}, config, files.named_languages())
    return Settings(source.options.get("set", {}), *configs, files=[blob.name for blob in (first, given) if blob])


def read_weights(files: Files, settings: Settings) -> tuple[Ledger, int]:
    """Whole tensors, and the number of pieces that they came in."""
    count = max(files.pieces_found, settings.count("model_parallel_size", 1))
    blobs, ledger = [files.piece(index) for index in range(min(count, files.pieces_found + 1))], Ledger()
    pieces = []
    for index, blob in enumerate(blobs):
        saved = _load(blob)
        suffix = str(_config(saved, blob.name).get("checkpoint_suffix"))
        if count > 1 and "-model_part-" in suffix and not re.search(rf"-model_part-{index}\b", suffix):
            raise HubconvError(f"{blob.name} was saved as the piece {suffix}. Was it renamed, or copied over?")
        pieces.append((blob.name, state_dict(saved["model"], blob.name)))
    for pattern, reason in _NOT_WEIGHTS.items():
        for name in [name for name in pieces[0][1] if re.search(pattern, name)]:
            ledger.drop(name, reason)
            for _, state in pieces:
                state.pop(name, None)
    for name, tensor in joined(pieces, SPLIT_ROWS, SPLIT_COLUMNS):
        ledger.add(name, tensor)
    return ledger, count


def _load(blob: Blob) -> dict[str, Any]:
    saved = torch_file.load(blob)
    if isinstance(saved, pickles.Record):
        raise HubconvError(f"{blob.name} holds {saved} in place of a checkpoint. Nothing was run.")
    if not isinstance(saved, dict) or "model" not in saved or not (saved.get("args") or saved.get("cfg")):
        raise ForeignModelError(f"{blob.name} is not a fairseq checkpoint, which has `model`, and `args` or `cfg`.")
    return saved


def _config(saved: dict[str, Any], name: str) -> dict[str, Any]:
    with parsing(name, "a fairseq checkpoint with its settings"):
        sections, arguments = ({**(pickles.plain(saved.get(key)) or {})} for key in ("cfg", "args"))
    config: dict[str, Any] = {}
    # Since 0.10 there is a section for each part, and a part's kind is its `_name`.
    for section, kind in (
        ("tokenizer", "tokenizer"),
        ("bpe", "bpe"),
        ("task", "task"),
        ("common", ""),
        ("checkpoint", ""),
        ("model", "arch"),
    ):
        if isinstance(values := sections.get(section), dict):
            config |= _flat({kind: values.get("_name")} | values)
    return config | _flat(arguments)


def _flat(values: dict[str, Any]) -> dict[str, Any]:
    """Hydra nests what argparse joins: encoder.embed_dim is encoder_embed_dim."""
    nested = (
        (key, group) for key in ("encoder", "decoder", "quant_noise") if isinstance(group := values.get(key), dict)
    )
    inner = {f"{key}_{name}": value for key, group in nested for name, value in group.items()}
    return {key: value for key, value in (values | inner).items() if value is not None}
