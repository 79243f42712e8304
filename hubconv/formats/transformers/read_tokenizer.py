"""A source's tokenizers, cut to the rows of its embeddings."""

from dataclasses import replace
from typing import NamedTuple

from hubconv.containers.archive import Tree
from hubconv.errors import HubconvError
from hubconv.formats.transformers.reading import Saved
from hubconv.formats.transformers.tokenizer_files import TARGET_FOLDER
from hubconv.tokenization.classes import read_saved
from hubconv.tokenization.tokenizer import Tokenizer

_CLASSES = {  # what AutoTokenizer takes where no class is named
    **dict.fromkeys(("bert", "megatron-bert"), "Bert"),
    **dict.fromkeys(("roberta", "bart"), "Roberta"),
    "albert": "Albert",
    "xlm-roberta": "XLMRoberta",
    "mbart": "MBart",
    "blenderbot": "Blenderbot",
    "m2m_100": "M2M100",
    "fsmt": "FSMT",
}
_MOST_PADDING = 127  # embeddings are padded to a multiple of at most 128
_MASK = (
    "The source has no tokenizer.json. Its mask token swallows the space before it, as in transformers 4, "
    "which saved such folders, and the source was run that way."
)


class Tokenizers(NamedTuple):
    tokenizer: Tokenizer
    target: Tokenizer | None
    rowless: tuple[str, ...]
    notes: list[str]


def read_tokenizers(files: Tree, saved: Saved, rows: tuple[int, int]) -> Tokenizers:
    kind = saved.settings.text("tokenizer_class", _CLASSES[saved.model_type])
    tokenizer, target = read_saved(files, kind)
    if second := saved.folder.under(TARGET_FOLDER):
        target, _ = read_saved(second, kind)
    rowless = (*tokenizer.tokens[rows[0] :], *(target.tokens[rows[1] :] if target else ()))
    tokenizer, target = _fitted(tokenizer, rows[0], files.name), target and _fitted(target, rows[1], files.name)
    swallows = any(token["lstrip"] and token["content"] == "<mask>" for token in tokenizer.added)
    return Tokenizers(tokenizer, target, rowless, [_MASK] if swallows and "tokenizer.json" not in files else [])


def _fitted(tokenizer: Tokenizer, rows: int, name: str) -> Tokenizer:
    """Only a token that no ordinary text gives can do without a row."""
    rowless, count = set(tokenizer.tokens[rows:]), len(tokenizer.tokens)
    needed = {*tokenizer.frame.single, *(tokenizer.special.get(role) for role in ("pad", "unk"))}
    spare = {*tokenizer.special.values(), *(token["content"] for token in tokenizer.added)} - needed
    if rowless - spare or rows - count > _MOST_PADDING:
        raise HubconvError(
            f"The tokenizer {name} has {count:,} tokens, and the model {rows:,} rows, as vocab_size in its config has "
            "it. Supply the model's own tokenizer with --tokenizer."
        )
    if not rowless:
        return tokenizer
    return replace(
        tokenizer,
        tokens=tokenizer.tokens[:rows],
        special={role: token for role, token in tokenizer.special.items() if token not in rowless},
        added=[token for token in tokenizer.added if token["content"] not in rowless],
    )
