"""Finds the files of a language model's tokenizer."""

import re
from collections.abc import Mapping

from hubconv.containers.blob import Blob
from hubconv.formats.megatron.run.saved import Saved
from hubconv.source import Source

# Where the writers say which kind of tokenizer it is, and what it is called.
_KIND = ("tokenizer_type", "tokenizer.tokenizer_type", "tokenizer._target_", "tokenizer.library", "tokenizer.type")
_NAME = ("tokenizer.pretrained_model_name", "tokenizer.type", "tokenizer.tokenizer_model", "tokenizer_model")


def tokenizer_files(source: Source, saved: Saved) -> Mapping[str, Blob]:
    """Under the names that they have in a transformers folder."""
    if "tokenizer" in source.options:
        return source.tokenizer()
    kind = " ".join(str(saved.get(key, "")) for key in _KIND)
    name = str(next(filter(None, map(saved.get, _NAME)), ""))
    folder = saved.files.under(f"context/{name.split('/')[-1]}" if saved.located.writer == "nemo2" else "tokenizer")
    vocabulary, merges = source.given("vocab"), source.given("merges")
    if (model := source.given("spm")) or (not vocabulary and re.search("(?i)sentencepiece|^Llama2", kind.strip())):
        model = model or saved.member("tokenizer.model") or saved.member("tokenizer.model_path")
        model = model or folder.get("tokenizer.model") or saved.located.beside(source, "spm", "tokenizer.model")
        return {"tokenizer.model": model} if model else {}
    is_raw = re.search("GPT2BPE|megatron-gpt", kind)
    if not vocabulary and (is_raw or name in ("gpt2", "nemo_tokenizer")):
        vocabulary = saved.member("tokenizer.vocab_file")
        merges = saved.member("tokenizer.merge_file") or saved.member("tokenizer.merges_file")
    if not vocabulary and is_raw:
        vocabulary = folder.get("vocab.json") or saved.located.beside(source, "vocab", "vocab.json")
        merges = folder.get("merges.txt") or saved.located.beside(source, "merges", "merges.txt")
    if vocabulary and merges:
        return {"vocab.json": vocabulary, "merges.txt": merges}
    return folder or source.tokenizer("openai-community/gpt2" if is_raw or name == "gpt2" else name)
