"""Reads a model of ParlAI's `bart` or `transformer/generator` into the neutral model."""

from hubconv.containers import torch_file
from hubconv.errors import HubconvError
from hubconv.formats.parlai import names
from hubconv.formats.parlai.files import OPTIONS, bpe_files, model_files
from hubconv.formats.parlai.opt import VARIANTS
from hubconv.formats.parlai.read_tokenizer import read_tokenizer
from hubconv.formats.recipes import AUTO
from hubconv.formats.settings import Settings
from hubconv.formats.source_card import inherited_metadata
from hubconv.model import mapping
from hubconv.model.architecture import Architecture, LanguageHead, Stack
from hubconv.model.ledger import Ledger
from hubconv.model.model import Model
from hubconv.model.pieces import state_dict
from hubconv.source import Source

_NORMS = {name: norms for norms, name in VARIANTS.items()}
_ALLOWED: dict[str, tuple[object, ...]] = {
    "model": ("bart", "transformer/generator"),
    "variant": tuple(_NORMS),
    "activation": ("relu", "gelu"),
    "dict_tokenizer": ("bytelevelbpe", "slow_bytelevel_bpe", "gpt2"),
    "output_scaling": (1,),
    "n_segments": (0,),
    "share_word_embeddings": (True,),
    "special_tok_lst": ("",),
    "bpe_dropout": (0,),
    **dict.fromkeys(("dict_lower", "person_tokens", "split_lines", "history_reversed", "add_p1_after_newln"), (False,)),
}
_SEARCH = "Of ParlAI's settings for decoding and for the history of a dialogue, only the number of beams was kept."


def detect(source: Source) -> str:
    return AUTO


def read(source: Source) -> Model:
    files, ledger = model_files(source), Ledger()
    settings = Settings(source.options.get("set", {}), files[OPTIONS].json(), files=[OPTIONS, "model.dict"])
    for key, values in _ALLOWED.items():
        settings.allow(key, *values)
    settings.refusals += [f"{key} is missing" for key in ("model", "dict_tokenizer") if not settings.get(key)]
    settings.check_refusals("hubconv cannot convert a ParlAI model with these options")
    is_bart = settings.text("model") == "bart"
    tokenizer = read_tokenizer(files["model.dict"], bpe_files(source), settings, is_bart)
    saved = torch_file.load(files["model"])
    for name, tensor in state_dict(saved.get("model") if isinstance(saved, dict) else saved, "model").items():
        ledger.add(name, tensor)
    ledger.drop_matching(source.options.get("drop", []))
    if "START" in ledger:
        ledger.drop("START", "the id of the start token")
    copies = ("embeddings.weight", "encoder.embeddings.weight")
    for name in copies:
        ledger.drop_copy(name, of="decoder.embeddings.weight")
    with settings.cited():
        encoder, decoder = (_stack(settings, side, len(tokenizer.tokens)) for side in ("encoder", "decoder"))
    architecture = Architecture(
        encoder=encoder,
        decoder=decoder,
        shared_tokens=True,
        lm_head=LanguageHead(activation=None, tied=True, bias=False),
    )
    with settings.cited():
        weights = mapping.read([row for row in names.table() if row.name not in copies], ledger, architecture.slots())
        ledger.close()
    start, end = tokenizer.tokens[1:3]
    generation = {
        "suppress_tokens": [0] if is_bart else [0, 1],  # padding, and the start, which only `bart` can make
        "min_length": 2,
        "max_length": architecture.last.positions,
        "num_beams": settings.count("beam_size", 1) if settings.text("inference") == "beam" else 1,
    }
    settings.check_overrides()
    return Model(
        architecture=architecture,
        weights=weights,
        tokenizer=tokenizer,
        decoder_start=(end, start) if is_bart else (start,),
        never_made=() if is_bart else (start,),
        generation=generation,
        has_own_search=True,
        ledger=ledger,
        origin=f"ParlAI {settings.text('model')}",
        layout="one torch file",
        notes=(_SEARCH,),
        metadata=inherited_metadata(files),
    )


def _stack(settings: Settings, side: str, tokens: int) -> Stack:
    norm_first, embedding_norm, final_norm = _NORMS[settings.text("variant", "aiayn")]
    key = "n_layers" if settings.get(f"n_{side}_layers") in (None, -1, 0) else f"n_{side}_layers"
    if (layers := settings.count(key)) > 1000:
        raise HubconvError(f"The option {key} is {layers}, which contradicts the model's tensors.")
    return Stack(
        vocabulary=tokens,
        positions=settings.count("n_positions"),
        embedding_scale=settings.switch("embeddings_scale", side == "decoder"),
        layers=layers,
        width=settings.count("embedding_size"),
        heads=settings.count("n_heads"),
        mlp_width=settings.count("ffn_size"),
        activation="gelu" if settings.text("activation") == "gelu" else "relu",
        epsilon=1e-5,
        norm_first=norm_first,
        embedding_norm=embedding_norm,
        final_norm=final_norm,
        dropout=settings.fraction("dropout", 0.0),
        attention_dropout=settings.fraction("attention_dropout", 0.0),
        activation_dropout=settings.fraction("relu_dropout", 0.0),
    )
