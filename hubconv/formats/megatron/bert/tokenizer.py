"""The tokenizer of a NeMo model: given by the user, packaged, lying beside the checkpoint, or named on the Hub."""

import re
from dataclasses import replace

from hubconv.containers.blob import Blob
from hubconv.errors import HubconvError
from hubconv.formats.megatron.config import Config
from hubconv.formats.settings import Settings
from hubconv.source import Source
from hubconv.tokenization import sentencepiece, wordpiece
from hubconv.tokenization.pretrained import read_pretrained, read_wordpiece
from hubconv.tokenization.tokenizer import Tokenizer, added_token
from hubconv.tokenization.wordpiece import WordPiece

_MEGATRON_NAME = re.compile(r"BertWordPiece(Lower)?Case|(bio)?megatron[\w-]*cased")
_USUAL_PIECES = {
    "cls": ("[CLS]", "<cls>", "<s>"),
    "sep": ("[SEP]", "<sep>", "</s>"),
    "pad": ("[PAD]", "<pad>"),
    "mask": ("[MASK]", "<mask>"),
}


def read_tokenizer(source: Source, config: Config) -> tuple[Tokenizer, list[str]]:
    """The tokenizer, and what the card must say about how it was found."""
    settings = config.settings
    library = settings.text("tokenizer.library")
    name = settings.text("tokenizer.type") or settings.text("tokenizer.tokenizer_name")
    if "tokenizer" not in source.options and ("spm" in source.options or "sentencepiece" in (library, name)):
        return _sentencepiece(source, config), []
    if library not in ("", "huggingface", "megatron", "sentencepiece") or (
        library == "megatron" and not _MEGATRON_NAME.fullmatch(name)
    ):
        raise HubconvError(f"hubconv does not read NeMo's tokenizer {name!r} of the library {library!r}.")
    notes: list[str] = []
    inside = config.packaged("tokenizer.vocab_file", "vocab_file")  # the second up to NeMo 1.7
    if "tokenizer" in source.options:
        tokenizer = read_pretrained(source.tokenizer())
    elif vocabulary := _vocabulary(source, inside, notes):
        tokenizer = _wordpiece(source, vocabulary, name, settings, notes)
    else:
        tokenizer = read_pretrained(source.tokenizer(_hub_name(name, settings)))
    if inside and isinstance(tokenizer, WordPiece) and tokenizer.tokens[: len(own := inside.lines())] != own:
        raise HubconvError(
            "The given vocabulary does not fit the checkpoint, which holds its own. Leave the option out."
        )
    if inside and "vocab" in source.options and len(tokenizer.tokens) != len(inside.lines()):
        raise HubconvError("The given vocabulary does not fit the checkpoint, which holds a shorter one of its own.")
    if added := [token for token in config.special_tokens()[1] if token not in tokenizer.special.values()]:
        raise HubconvError(
            f"The config adds the tokens {', '.join(added)}, which hubconv reads only for SentencePiece."
        )
    if isinstance(tokenizer, WordPiece):
        lowercase = settings.switch("lowercase", _lowercases(name) if _is_megatron(name) else tokenizer.lowercase)
        strips = tokenizer.strip_accents if lowercase == tokenizer.lowercase else lowercase
        compose = not settings.switch("tokenizer.use_fast", False)
        tokenizer = replace(
            tokenizer, lowercase=lowercase, strip_accents=settings.switch("strip_accents", strips), compose=compose
        )
    return tokenizer, notes


def _vocabulary(source: Source, inside: Blob | None, notes: list[str]) -> Blob | None:
    if given := source.given("vocab"):
        return given
    if not inside and (beside := source.beside("vocab", "vocab.txt")):
        notes.append("The checkpoint holds no vocabulary, so the vocab.txt beside it was used.")
        return beside
    return inside


def _wordpiece(source: Source, blob: Blob, name: str, settings: Settings, notes: list[str]) -> WordPiece:
    """A vocab.txt does not say how text is prepared for it, so other witnesses are heard."""
    tokens, shown = blob.lines(), None
    if settings.get("lowercase") is None and not _is_megatron(name):
        shown = wordpiece.shows_lowercase(tokens)
        agree = name.lower().count("cased") == 1 and _lowercases(name) == shown
        if name and not agree and (named := source.tokenizer_if_available(name)):
            return read_wordpiece(named, tokens)
        if shown is None:
            raise HubconvError(
                "Neither the checkpoint nor its vocabulary shows whether text is lower-cased.\n"
                "Say so with --set lowercase=true or false, and if accents differ from that, --set strip_accents=false."
            )
        notes.append(
            f"The checkpoint does not record the casing. Its vocabulary shows {'un' if shown else ''}cased text; "
            "--set lowercase overrides that."
        )
    tokens = wordpiece.read_vocabulary(blob)
    return WordPiece(tokens=tokens, special=wordpiece.SPECIAL, lowercase=bool(shown), strip_accents=bool(shown))


def _hub_name(name: str, settings: Settings) -> str:
    has_own_vocabulary = settings.text("tokenizer.vocab_file") or settings.text("vocab_file")
    if has_own_vocabulary or not name or (_is_megatron(name) and name.startswith("bio")):
        raise HubconvError("The checkpoint has a vocabulary of its own, but does not hold it. Supply it with --vocab.")
    return f"google-bert/bert-large-{'un' if _lowercases(name) else ''}cased" if _is_megatron(name) else name


def _is_megatron(name: str) -> bool:
    return bool(_MEGATRON_NAME.fullmatch(name))


def _lowercases(name: str) -> bool:
    return "uncased" in name.lower() or name.endswith("LowerCase")


def _sentencepiece(source: Source, config: Config) -> Tokenizer:
    settings = config.settings
    blob = source.given("spm") or config.packaged("tokenizer.model", "tokenizer.tokenizer_model")
    if not (blob := blob or source.beside("spm", "tokenizer.model")):
        raise HubconvError("The checkpoint does not hold its SentencePiece model. Supply it with --spm.")
    model = sentencepiece.read_model(blob)
    pieces = [piece.piece for piece in model.pieces]
    roles, extra = config.special_tokens()
    tokens = list(dict.fromkeys([*pieces, *extra]))  # NeMo appends those that the model lacks
    special = {"unk": pieces[model.trainer_spec.unk_id]}
    for role, usual in _USUAL_PIECES.items():
        if token := settings.text(f"{role}_token") or roles.get(role) or next(filter(tokens.__contains__, usual), None):
            special[role] = token
        elif role != "mask":
            raise HubconvError(f"{blob.name} has no {role} token that hubconv knows. Name it with --set {role}_token=.")
    added = [added_token(token, special=True) for token in tokens[len(pieces) :]]
    return sentencepiece.SentencePiece(
        tokens=tokens, special=special, added=added, model=model, drift=("special-tokens-in-text",)
    )
