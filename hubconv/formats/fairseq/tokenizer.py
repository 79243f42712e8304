"""The tokenizer that goes with a dictionary. A checkpoint often does not say which, so the dictionary is asked too."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from hubconv.errors import HubconvError, parsing
from hubconv.formats.fairseq import dictionary
from hubconv.formats.fairseq.files import Files
from hubconv.formats.fairseq.task import Task
from hubconv.formats.settings import Settings
from hubconv.source import Source
from hubconv.tokenization import sentencepiece
from hubconv.tokenization.byte_pairs import BytePairs, read_merges, read_merges_of
from hubconv.tokenization.moses import MosesBPE
from hubconv.tokenization.tokenizer import Frame, Tokenizer, added_token

Build = Callable[..., Tokenizer]  # takes the fields that all tokenizers have


def read_tokenizers(
    source: Source, files: Files, settings: Settings, task: Task, vocabularies: list[list[str]], notes: list[str]
) -> list[Tokenizer]:
    """One for each vocabulary."""
    words = [symbol for symbol in vocabularies[0][4:] if not symbol.startswith(("madeupword", "<"))]
    stated, options = settings.text("bpe"), source.options
    if "spm" in options or stated == "sentencepiece" or any(word.startswith("▁") for word in words[:100]):
        build = _sentencepiece(files, words)
    elif "bpe_codes" in options or stated in ("subword_nmt", "fastbpe") or "@@\n" in "\n".join(words):
        build = _moses(files, settings, words, notes)
    elif sum(map(str.isdecimal, words)) > 0.9 * len(words):
        build, tokens = _byte_pairs(files, settings, [*map(int, filter(str.isdecimal, words))])
        vocabularies = [[tokens.get(symbol, symbol) for symbol in symbols] for symbols in vocabularies]
    else:
        raise HubconvError(
            f"The dictionary is not of GPT-2's BPE, SentencePiece, subword-nmt or fastBPE: bpe is {stated or 'unset'}."
        )
    # RoBERTa's interface looks up the tokens around a text by name, and all else uses their first ids.
    by_id = ["<pad>", "<unk>", *(["<s>", "</s>"] if task.decoder_start else [])]
    tokenizers = []
    for symbols in vocabularies:
        has_mask = "<mask>" in symbols
        tokenizers.append(
            build(
                tokens=dictionary.distinct(symbols, by_id),
                special=dictionary.SPECIAL | ({"mask": "<mask>"} if has_mask else {}),
                # A mask stands for a word and the space before it.
                added=[added_token("<mask>", special=True) | {"lstrip": True}] if has_mask else [],
                own_frame=task.frame,
                languages=task.languages,
                drift=("special-tokens-in-text",),
            )
        )
    if not isinstance(tokenizers[0], MosesBPE):
        settings.allow("tokenizer", "space")
    return [tokenizers[0], *(replace(second, own_frame=Frame(("$A", "</s>"))) for second in tokenizers[1:])]


def _sentencepiece(files: Files, words: list[str]) -> Build:
    model = sentencepiece.read_model(blob := files.sentencepiece())
    if (known := len({piece.piece for piece in model.pieces} & {*words})) < 0.8 * len(words):
        raise HubconvError(f"{blob.name} does not fit the dictionary: it has only {known} of its {len(words)} pieces.")
    return partial(sentencepiece.SentencePiece, model=model)


def _moses(files: Files, settings: Settings, words: list[str], notes: list[str]) -> Build:
    merges = list(dict.fromkeys(read_merges(blob := files.codes())))
    if any(right == "</w>" for _, right in merges):
        raise HubconvError(f"{blob.name} has subword-nmt's version 0.1, which no tokenizer of transformers can follow.")
    made = {left + right for left, right in merges}
    pieces = [word[:-2] if word.endswith("@@") else f"{word}</w>" for word in words if len(word.removesuffix("@@")) > 1]
    if (known := len(made.intersection(pieces))) < 0.8 * len(pieces):
        raise HubconvError(
            f"{blob.name} does not fit the dictionary: it makes only {known} of its {len(pieces)} pieces."
        )
    # FSMTTokenizer has only fairseq's defaults for Moses.
    settings.allow("tokenizer", "moses")
    settings.allow("bpe_separator", "@@")
    settings.allow("moses_no_dash_splits", False)
    settings.allow("moses_no_escape", False)
    if (
        settings.get("moses_no_escape") is None
        and {'"', "'s"} & {*words}
        and not any("&" in w and ";" in w for w in words)
    ):
        settings.refusals.append("the dictionary has quotation marks that Moses has not escaped")
    if not settings.text("tokenizer"):
        notes.append("The checkpoint does not record how words were cut. Moses is assumed, with fairseq's defaults.")
    language, target_language = (settings.text(f"{side}_lang") for side in ("source", "target"))
    if not language or not target_language:
        raise HubconvError("Moses needs the languages. Give them as in --set source_lang=en --set target_lang=de.")
    lowercase = settings.switch("lowercase", False)
    return partial(MosesBPE, merges=merges, language=language, target_language=target_language, lowercase=lowercase)


def _byte_pairs(files: Files, settings: Settings, numbers: list[int]) -> tuple[Build, dict[str, str]]:
    """Also the token for each symbol, which is its number in the BPE's own vocabulary."""
    vocab, merges_file, is_fetched = files.byte_pairs()
    ids: dict[str, Any] = vocab.json()
    with parsing(vocab.name, "a vocabulary of tokens and ids"):
        pieces = sorted(ids, key=ids.__getitem__)
    tokens = dict(zip(map(str, ids.values()), ids, strict=True))
    # Any sizeable text uses ids from all over its BPE's range, and a list without a gap is that of a whole BPE.
    largest, may_be_other = max(numbers), is_fetched and "://" not in settings.text("gpt2_encoder_json")
    is_smaller = largest < 0.8 * len(ids) and (may_be_other or len(numbers) > largest)
    if is_smaller or str(largest) not in tokens:
        name = "GPT-2's BPE" if is_fetched else vocab.name
        raise HubconvError(
            f"The dictionary has ids up to {largest}, and {name} has {len(ids)} tokens.\n"
            "Supply the BPE that the model was trained with, with --vocab and --merges."
        )
    merges = read_merges_of(ids, merges_file, name=vocab.name)
    prefix_space = settings.switch("bpe_add_prefix_space", False)
    return partial(BytePairs, pieces=pieces, merges=merges, prefix_space=prefix_space), tokens
