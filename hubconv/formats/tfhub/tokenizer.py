"""The tokenizer that Google's code builds from a model's vocabulary."""

from hubconv.containers.blob import Blob
from hubconv.errors import HubconvError
from hubconv.formats.tfhub.config import Config
from hubconv.formats.tfhub.files import Files
from hubconv.source import Source
from hubconv.tokenization import sentencepiece, wordpiece
from hubconv.tokenization.albert import AlbertPieces
from hubconv.tokenization.tokenizer import Tokenizer

CASING = "do_lower_case/.ATTRIBUTES/VARIABLE_VALUE"


def read_tokenizer(source: Source, files: Files, config: Config, is_albert: bool, rows: int) -> Tokenizer:
    blob, is_pieces = files.vocabulary(source, prefers_pieces=is_albert)
    recorded = _recorded_lowercase(source, files, config)
    if is_pieces:
        model = sentencepiece.read_model(blob)
        pieces = AlbertPieces.of(model, _lowercase(config, recorded, [piece.piece for piece in model.pieces]))
        _check_size(blob, len(pieces.tokens), rows, config)
        return pieces
    tokens = [line.strip() for line in wordpiece.read_vocabulary(blob)]
    _check_size(blob, len(tokens), rows, config)
    lowercase = _lowercase(config, recorded, tokens)
    return wordpiece.WordPiece(
        tokens=tokens,
        special=wordpiece.SPECIAL,
        lowercase=lowercase,
        strip_accents=config.switch("strip_accents", lowercase),
        final_sigma=True,
        longest_word=200,
        drift=("special-tokens-in-text",),
    )


def _check_size(blob: Blob, tokens: int, rows: int, config: Config) -> None:
    """Google's code pads no vocabulary, so only the user can vouch for rows that have no token."""
    spare = config.count("spare_rows") if config.get("spare_rows") else 0
    if tokens + spare != rows:
        advice = f" If this is the one, and the last rows were never used, add --set spare_rows={rows - tokens}."
        raise HubconvError(
            f"The vocabulary does not fit the weights: {blob.name} has {tokens} tokens for {rows} rows.\n"
            f"Name the one that the model was trained with, with --vocab or --spm.{advice * (rows > tokens)}"
        )


def _recorded_lowercase(source: Source, files: Files, config: Config) -> bool | None:
    if flag := files.bundle.tensors.get(CASING):
        return bool(flag.load().all())
    if config.recorded_lowercase is not None:
        return config.recorded_lowercase
    if "tokenizer" in source.options and "tokenizer_config.json" in (given := source.tokenizer()):
        return bool(given["tokenizer_config.json"].json().get("do_lower_case", True))
    return None


def _lowercase(config: Config, recorded: bool | None, tokens: list[str]) -> bool:
    if config.get("lowercase") is not None:
        return config.switch("lowercase", True)
    shown = wordpiece.shows_lowercase(tokens)
    if recorded is not None:
        if shown is (not recorded):
            config.notes.append(
                f"The model says that do_lower_case is {recorded}, though its vocabulary suggests otherwise; "
                "--set lowercase overrides that."
            )
        return recorded
    if shown is None:
        raise HubconvError(
            "Neither the model nor its vocabulary shows whether texts are lower-cased.\n"
            "Say so with --set lowercase=true or false."
        )
    config.notes.append(
        f"The model does not record the casing. Its vocabulary shows {'un' * shown}cased text; "
        "--set lowercase overrides that."
    )
    return shown
