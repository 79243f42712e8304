"""The tokenizer that one of transformers' classes makes of a folder, in the most specific form that is the same."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from hubconv.containers.archive import Tree
from hubconv.errors import HubconvError, parsing
from hubconv.tokenization import pretrained
from hubconv.tokenization.albert import AlbertPieces
from hubconv.tokenization.byte_pairs import BytePairs, read_merges, read_merges_of
from hubconv.tokenization.folder import GENERIC, Folder
from hubconv.tokenization.moses import MosesBPE
from hubconv.tokenization.sentencepiece import SPACE, SentencePiece, read_model
from hubconv.tokenization.tokenizer import Frame, Json, Languages, Tokenizer
from hubconv.tokenization.wordpiece import WordPiece

_CLASS_SETTINGS = ("do_lower_case", "keep_accents", "add_prefix_space")
_NOT_PLAIN = ("dropout", "continuing_subword_prefix", "end_of_word_suffix", "byte_fallback", "ignore_merges")


@dataclass(frozen=True, kw_only=True)
class ClassPipeline(pretrained.Pipeline):
    """A tokenizer.json. Version 5 of transformers rebuilds part of it for every class but the generic one."""

    loader: str
    settings: Json = field(default_factory=dict)

    def stages(self) -> Json:
        stages = super().stages()
        if isinstance(vocabulary := stages["model"]["vocab"], dict):  # without the tokens that have no row
            kept: object = {token: index for token, index in vocabulary.items() if index < len(self.tokens)}
        else:
            kept = vocabulary[: len(self.tokens)]
        if self.languages:  # the frame follows the language
            del stages["post_processor"]
        return stages | {"model": stages["model"] | {"vocab": kept}}


@dataclass(frozen=True, kw_only=True)
class ClassPieces(AlbertPieces):
    """ALBERT's SentencePiece model with the steps of AlbertTokenizer, which are not quite those of Google's code."""

    def stages(self) -> Json:
        stages = super().stages()
        quotes = [{"type": "Replace", "pattern": {"String": marks}, "content": '"'} for marks in ("``", "''")]
        steps = [{"type": kind} for kind in ("NFKD", "StripAccents", *["Lowercase"] * self.lowercase)]
        table = [step for step in stages["normalizer"]["normalizers"] if step["type"] == "Precompiled"]
        spaces = {"type": "Metaspace", "replacement": SPACE, "prepend_scheme": "always", "split": True}
        return stages | {
            "normalizer": {"type": "Sequence", "normalizers": [*quotes, *steps, *table]},
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, spaces]},
            "decoder": spaces,
        }


class NoTokenizerError(HubconvError):
    """None of the files is one that the tokenizer's class is read from."""


def read_saved(files: Tree, default_class: str) -> tuple[Tokenizer, Tokenizer | None]:
    """The tokenizer, and the decoder's if the class has a second vocabulary."""
    with parsing(f"The tokenizer {files.name}", "a transformers tokenizer"):
        folder = Folder(files, default_class)
        if folder.kind == "FSMT":
            source, target = (_moses(folder, f"vocab-{side}.json") for side in ("src", "tgt"))
            return source, None if source.tokens == target.tokens else target
        return _tokenizer(folder), None


def _tokenizer(folder: Folder) -> Tokenizer:
    files, saved = folder.files, folder.saved
    if folder.kind == "Bert" and (saved or "vocab.txt" in files):
        tokens = folder.vocabulary() if saved else files["vocab.txt"].lines()
        return replace(pretrained.read_wordpiece(files, tokens), **folder.with_added(tokens))
    if folder.kind == "Roberta" and (saved or "vocab.json" in files):
        return _byte_pairs(folder, folder.roberta_frame(), bool(folder.config.get("add_prefix_space")))
    if folder.kind == "Albert" and "spiece.model" in files and not folder.config.get("keep_accents"):
        pieces = ClassPieces.of(read_model(files["spiece.model"]), bool(folder.config.get("do_lower_case", True)))
        return replace(pieces, drift=(), **folder.with_added(pieces.tokens))
    if saved:
        return (folder.kind == GENERIC and _recognised(folder)) or _pipeline(folder)
    if folder.kind == "XLMRoberta" and "sentencepiece.bpe.model" in files:
        model = read_model(files["sentencepiece.bpe.model"])
        tokens = ["<s>", "<pad>", "</s>", "<unk>", *(piece.piece for piece in model.pieces[3:]), "<mask>"]
        frame = folder.roberta_frame()
        return SentencePiece(model=model, own_frame=frame, drift=("whitespace",), **folder.with_added(tokens))
    raise NoTokenizerError(
        f"{files.name} holds no tokenizer.json, nor older files that hubconv reads for {folder.kind}Tokenizer. "
        "Supply the tokenizer with --tokenizer and a folder or a Hub name."
    )


def _byte_pairs(folder: Folder, frame: Frame, prefix_space: bool) -> BytePairs:
    if folder.saved:
        tokens, listed = folder.vocabulary(), folder.saved["model"]["merges"]
        merges = [(left, right) for left, right in (m.split(" ") if isinstance(m, str) else m for m in listed)]
    else:
        tokens = pretrained.in_order(folder.files["vocab.json"].json())
        added = [token["content"] for token in folder.with_added(tokens)["added"]]
        merges = read_merges_of(tokens, folder.files["merges.txt"], added)
    return BytePairs(pieces=(), merges=merges, prefix_space=prefix_space, own_frame=frame, **folder.with_added(tokens))


def _recognised(folder: Folder) -> Tokenizer | None:
    """WordPiece or a byte-level BPE, if tokenizer.json says nothing more. Other toolkits can run these two."""
    saved, frame = folder.saved, folder.saved_frame()
    model, first = saved["model"], saved.get("pre_tokenizer") or {}
    if first.get("type") == "ByteLevel" and first.get("use_regex", True) and "merges" in model:
        is_plain = not saved.get("normalizer") and not any(map(model.get, _NOT_PLAIN))
        return _byte_pairs(folder, frame, first["add_prefix_space"]) if is_plain else None
    if first.get("type") != "BertPreTokenizer" or model.get("continuing_subword_prefix") != "##" or "merges" in model:
        return None
    steps: Sequence[Json] = (normalizer := saved.get("normalizer") or {}).get("normalizers", [normalizer])
    if not (bert := next((step for step in steps if step.get("type") == "BertNormalizer"), None)):
        return None
    strips = bert["lowercase"] if bert["strip_accents"] is None else bert["strip_accents"]
    plain = WordPiece(
        lowercase=bert["lowercase"],
        strip_accents=strips,
        split_chinese=bert["handle_chinese_chars"],
        longest_word=model["max_input_chars_per_word"],
        **folder.with_added(folder.vocabulary()),
    )
    if not {"cls", "sep"} <= plain.special.keys() or plain.frame != frame:
        plain = replace(plain, own_frame=frame)
    wanted = [step | {"strip_accents": strips} if step is bert else step for step in steps]
    for compose, final_sigma in product((False, True), repeat=2):
        made = (candidate := replace(plain, compose=compose, final_sigma=final_sigma)).stages()["normalizer"]
        if made.get("normalizers", [made]) == wanted:
            return candidate
    return None


def _pipeline(folder: Folder) -> Tokenizer:
    config, common = folder.config, folder.with_added(folder.vocabulary())
    frame, languages = folder.saved_frame(), None
    if folder.kind in ("MBart", "Nllb"):
        source = config.get("src_lang") or {"MBart": "en_XX", "Nllb": "eng_Latn"}[folder.kind]
        codes = [token["content"] for token in common["added"] if token["content"] not in common["special"].values()]
        languages = Languages(tokens=tuple(codes), source=source, target=config.get("tgt_lang") or source)
        eos, follows = common["special"]["eos"], folder.kind == "MBart" or config.get("legacy_behaviour")
        frame = Frame(("$A", eos, source) if follows else (source, "$A", eos))
    return ClassPipeline(
        saved=folder.saved,
        loader="PreTrainedTokenizerFast" if folder.kind == GENERIC else f"{folder.kind}Tokenizer",
        settings={key: bool(config[key]) for key in _CLASS_SETTINGS if key in config},
        own_frame=frame,
        languages=languages,
        **common,
    )


def _moses(folder: Folder, name: str) -> MosesBPE:
    special = folder.special | {"eos": folder.special["sep"]}

    def unmarked(token: str) -> str:  # FSMT marks the pieces that end a word, and fairseq those that do not
        return token if token in special.values() else token[:-4] if token.endswith("</w>") else f"{token}@@"

    source, target = folder.config["langs"]
    return MosesBPE(
        tokens=[unmarked(token) for token in pretrained.in_order(folder.files[name].json())],
        special=special,
        own_frame=Frame(("$A", special["eos"])),
        merges=read_merges(folder.files["merges.txt"]),
        language=str(source),
        target_language=str(target),
        lowercase=bool(folder.config.get("do_lower_case")),
    )
