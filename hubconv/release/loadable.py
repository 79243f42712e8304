"""The files that transformers or sentence-transformers would load in place of a release's own, or along with them."""

import re
from collections.abc import Iterable

_LOADED = re.compile(
    r"(model|pytorch_model|tf_model|flax_model|adapter_model)([.-][^/]*)?\.(safetensors|bin|h5|msgpack|index\.json)"
    r"|(adapter_|generation_|tokenizer_|sentence_bert_)?config\.json|config_sentence_transformers\.json"
    r"|(tokenizer|vocab|vocab-src|vocab-tgt|special_tokens_map|added_tokens|modules)\.json|(vocab|merges)\.txt"
    r"|chat_template\.jinja|(tokenizer|spiece|sentencepiece\.bpe)\.model|\d+_(Pooling|Dense|Normalize)/.*"
    r"|model(\.hdf5|\.pb|\.opt|\.dict([.-][^/]*)?)?"
)


def is_loaded(name: str) -> bool:
    return bool(_LOADED.fullmatch(name))


def intruders(strangers: Iterable[str]) -> list[str]:
    """What is wrong with having these other files beside a release's own."""
    return [
        f"{name} is not part of the release, and could be loaded in its place" for name in strangers if is_loaded(name)
    ]
