"""Has transformers itself run a source, in a worker, from a copy of the folder that cannot make it run code.

The copy has only data files, under names chosen here. Its weights are safetensors, and its settings are on a list.
"""

from typing import Any

from hubconv.containers import safetensors
from hubconv.containers.archive import Tree
from hubconv.containers.blob import Blob
from hubconv.containers.stream import Stream, json_bytes
from hubconv.errors import HubconvError
from hubconv.formats.runner import Runner
from hubconv.formats.scratch import scratch_folder
from hubconv.formats.transformers import files
from hubconv.formats.worker import worker_for
from hubconv.source import Source

Files = dict[str, Blob | Stream]

_ROLES = [f"{role}_token" for role in ("pad", "unk", "cls", "sep", "mask", "bos", "eos")]
_TOKENIZER_KEYS = [
    *_ROLES,
    *("tokenizer_class", "model_input_names", "added_tokens_decoder", "additional_special_tokens"),
    *("extra_special_tokens", "do_lower_case", "strip_accents", "keep_accents", "tokenize_chinese_chars"),
    *("add_prefix_space", "src_lang", "tgt_lang", "legacy_behaviour", "langs", "split_special_tokens"),
]
_OLD_VOCABULARIES = ["vocab.txt", "vocab.json", "vocab-src.json", "vocab-tgt.json", "merges.txt"]
_OLD_VOCABULARIES += ["spiece.model", "sentencepiece.bpe.model"]


def open_source(source: Source) -> Runner:
    worker = source.closing.enter_context(worker_for("transformers.run"))
    saved, config = files.folder(source), files.config(source).json() | dict(source.options.get("set", {}))
    copy = _weights(source) | _tokenizer(files.tokenizer_folder(source), config)
    second = saved.under("target_tokenizer")
    copy |= {f"target_tokenizer/{name}": file for name, file in (_tokenizer(second, config) if second else {}).items()}
    copy |= {name: saved[name] for name in ("modules.json", "1_Pooling/config.json") if name in saved}
    search = config
    if "generation_config.json" in saved:
        search = saved["generation_config.json"].json() | dict(source.options.get("set", {}))
    start = search.get("decoder_start_token_id")
    copy["generation_config.json"] = _json(
        {
            "decoder_start_token_id": config.get("decoder_start_token_id") if start is None else start,
            "forced_bos_token_id": search.get("forced_bos_token_id"),
        }
    )
    # The worker writes config.json, since only transformers knows which keys a model's class has.
    return source.closing.enter_context(worker.opened(scratch_folder(source, copy), config))


def _weights(source: Source) -> Files:
    """A pickle is read as data here, and transformers never sees it."""
    shards: Files = {}
    where: dict[str, str] = {}
    for number, blob in enumerate(files.weight_files(source)):
        name, tensors = f"model-{number}.safetensors", files.tensors(blob)
        shards[name] = blob if files.is_safetensors(blob) else safetensors.dump(tensors)
        where |= dict.fromkeys(tensors, name)
    return shards | {"model.safetensors.index.json": _json({"metadata": {}, "weight_map": where})}


def _tokenizer(saved: Tree, config: dict[str, Any]) -> Files:
    settings: dict[str, Any] = {}
    for name in ("special_tokens_map.json", "tokenizer_config.json"):
        settings |= saved[name].json() if name in saved else {}
    if kind := settings.pop("tokenizer_class", None) or config.get("tokenizer_class"):
        settings["tokenizer_class"] = kind
    if not str(kind or "Tokenizer").isidentifier():
        raise HubconvError(f"The tokenizer {saved.name} names no class of transformers.")
    settings = {key: value for key, value in settings.items() if key in _TOKENIZER_KEYS}
    for role in _ROLES:
        if isinstance(token := settings.get(role), dict):
            settings[role] = token | {"__type": "AddedToken"}
    names = ["tokenizer.json"] if "tokenizer.json" in saved else [*_OLD_VOCABULARIES, "added_tokens.json"]
    if "tokenizer.json" not in saved and "vocab.json" in saved and settings.get("mask_token", "<mask>") == "<mask>":
        # The versions that saved such folders let the mask swallow the space before it. Version 5 must be told.
        settings["mask_token"] = {"__type": "AddedToken", "content": "<mask>", "lstrip": True, "normalized": False}
    return {name: saved[name] for name in names if name in saved} | {"tokenizer_config.json": _json(settings)}


def _json(document: object) -> Stream:
    return Stream.of(json_bytes(document))
