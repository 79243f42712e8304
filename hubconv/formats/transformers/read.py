"""Reads a transformers folder into the neutral model, without transformers or torch."""

from hubconv.containers.archive import Tree
from hubconv.errors import HubconvError
from hubconv.formats.recipes import AUTO, ForeignModelError
from hubconv.formats.settings import Settings
from hubconv.formats.source_card import inherited_metadata
from hubconv.formats.transformers import files, read_encoder, read_search, read_seq2seq
from hubconv.formats.transformers.read_tokenizer import Tokenizers, read_tokenizers
from hubconv.formats.transformers.reading import Saved
from hubconv.model import mapping
from hubconv.model.ledger import Ledger
from hubconv.model.model import Model
from hubconv.options import flag
from hubconv.source import Source
from hubconv.tokenization.classes import NoTokenizerError

_FAMILIES = read_encoder.FAMILIES | read_seq2seq.FAMILIES
_REFUSED = "hubconv cannot convert a model with these settings exactly, and never runs a model's own code"


def detect(source: Source) -> str:
    return "hf-bart" if _model_type(source, _settings(source)) == "bart" else AUTO


def read(source: Source) -> Model:
    folder, settings, ledger = files.folder(source), _settings(source), Ledger()
    kind = _model_type(source, settings)
    for key in ("auto_map", "quantization_config", "pruned_heads"):
        settings.allow(key, {})
    settings.check_refusals(_REFUSED)
    blobs = files.weight_files(source)
    for name, tensor in files.all_tensors(blobs).items():
        ledger.add(name, tensor)
    saved = Saved(kind, settings, ledger, folder, source.options.get("labels"))
    network = read_encoder.Encoder(saved) if kind in read_encoder.FAMILIES else read_seq2seq.Seq2Seq(saved)
    settings.check_refusals(_REFUSED)
    text = _tokenizers(source, saved, network.rows)
    network.check_ids(text.tokenizer)

    sizes = len(text.tokenizer.tokens), len((text.target or text.tokenizer).tokens)
    with settings.cited():
        whole = network.architecture(*sizes)
    ledger.drop_matching(source.options.get("drop", []))
    architecture = network.architecture(*sizes)
    with settings.cited():
        weights = mapping.read(network.prepare(architecture), ledger, architecture.slots())
        ledger.close()
    search = read_search.read(source, saved, text.target or text.tokenizer) if architecture.decoder else None
    settings.check_overrides()
    container = "safetensors" if files.is_safetensors(blobs[0]) else "torch"
    return Model(
        architecture=architecture,
        weights=weights,
        tokenizer=text.tokenizer,
        target_tokenizer=text.target,
        decoder_start=search.start if search else (),
        generation=search.settings if search else {},
        has_own_search=True,
        ledger=ledger,
        origin=f"transformers {_FAMILIES[kind]}",
        layout=f"one {container} file" if len(blobs) == 1 else f"{len(blobs)} {container} shards",
        notes=(*text.notes, *_notes(folder, architecture.sentence_embedding)),
        left_out=frozenset(whole.heads_lacking_in(architecture)),
        rowless=text.rowless,
        metadata=inherited_metadata(folder),
    )


def _tokenizers(source: Source, saved: Saved, rows: tuple[int, int]) -> Tokenizers:
    try:
        return read_tokenizers(files.tokenizer_folder(source), saved, rows)
    except NoTokenizerError as error:
        if not (given := " and ".join(map(flag, files.replacing_tokenizer_json(source)))):
            raise
        raise HubconvError(
            f"{given} cannot take the place of tokenizer.json for the tokenizer class of {source.path.name}. "
            f"Leave out {given}, or give --tokenizer a folder whose class reads such files."
        ) from error


def _settings(source: Source) -> Settings:
    config = files.config(source)
    return Settings(source.options.get("set", {}), config.json(), files=[config.name])


def _model_type(source: Source, settings: Settings) -> str:
    if not (kind := settings.text("model_type")):
        raise ForeignModelError(f"The config of {source.path.name} names no model_type. Add --set model_type=TYPE.")
    if kind not in _FAMILIES:
        raise ForeignModelError(
            f"{source.path.name} has the model_type {kind[:40]!r}. hubconv reads {', '.join(_FAMILIES)}."
        )
    return kind


def _notes(folder: Tree, embeds_sentences: bool) -> list[str]:
    if "modules.json" in folder and not embeds_sentences:
        return ["Only the transformer was converted, and not the sentence-transformers modules that follow it."]
    return []
