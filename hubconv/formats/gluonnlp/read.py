"""Reads a GluonNLP BERT or ALBERT into the neutral model."""

from dataclasses import replace

from hubconv.containers import mxnet, yaml_file
from hubconv.containers.archive import Tree
from hubconv.errors import HubconvError, parsing
from hubconv.formats.gluonnlp import names
from hubconv.formats.gluonnlp.files import check_hash, locate_files
from hubconv.formats.recipes import AUTO
from hubconv.formats.settings import Settings
from hubconv.formats.source_card import inherited_metadata
from hubconv.model import mapping
from hubconv.model.architecture import Architecture, LanguageHead, Sharing, Stack
from hubconv.model.ledger import Ledger
from hubconv.model.model import Model
from hubconv.source import Source
from hubconv.tokenization.albert import AlbertPieces
from hubconv.tokenization.sentencepiece import SPACE, SentencePiece, read_model
from hubconv.tokenization.tokenizer import Tokenizer
from hubconv.tokenization.wordpiece import WordPiece, shows_lowercase

_ACTIVATIONS = {name: ours for ours, name in names.ACTIVATIONS.items()}
_KEYS = {"vocab_size", "max_length", "num_token_types", "num_layers", "units", "num_heads", "hidden_size", "activation"}
_KEYS |= {"layer_norm_eps", "hidden_dropout_prob", "attention_dropout_prob", "pos_embed_type", "embed_size"}
_KEYS |= {"num_groups", "dtype", "layout", "compute_layout"}  # the layouts only order the axes of a batch
_HEAD, _COPY = "mlm_decoder.", "backbone_model."


def detect(source: Source) -> str:
    return AUTO


def read(source: Source) -> Model:
    files, ledger = locate_files(source), Ledger()
    with parsing(files["model.yml"].name, "a GluonNLP config"):
        config = Settings({}, {**yaml_file.load(files["model.yml"])["MODEL"]}, files=[files["model.yml"].name])
    casing = files["casing.json"].json() if "casing.json" in files else {}
    settings = Settings(source.options.get("set", {}), casing)
    with config.cited():
        stack = _stack(config)
    tokenizer, notes = _tokenizer(files, settings)
    settings.check_overrides()
    if len(tokenizer.tokens) != stack.vocabulary:
        raise HubconvError(f"vocab.json has {len(tokenizer.tokens):,} tokens, and the model {stack.vocabulary:,} rows.")
    for file in ("model.params", *(["model_mlm.params"] if "model_mlm.params" in files else [])):
        if source.hashing:
            check_hash(files[file])
        for name, tensor in mxnet.load(files[file]).items():
            ledger.add(name, tensor)
    _drop_copies(ledger)
    whole = _architecture(stack, ledger)
    ledger.drop_matching(source.options.get("drop", []))
    architecture = _architecture(stack, ledger)
    head = [row for row in names.masked_lm(stack) if row.slots[0].startswith("lm_head.")]
    with config.cited():
        weights = mapping.read(names.backbone(stack) + head, ledger, architecture.slots())
        ledger.close()
    return Model(
        architecture=architecture,
        weights=weights,
        tokenizer=tokenizer,
        ledger=ledger,
        origin=f"GluonNLP {'ALBERT' if stack.sharing else 'BERT'}",
        layout="npz files" if mxnet.is_npz(files["model.params"]) else "NDArray lists",
        notes=notes,
        left_out=frozenset(whole.heads_lacking_in(architecture)),
        metadata=inherited_metadata(files),
    )


def _stack(settings: Settings) -> Stack:
    """No size and no activation has a default, since GluonNLP's versions differ in theirs."""
    settings.allow("pos_embed_type", "learned")
    settings.allow("activation", *_ACTIVATIONS)
    settings.refusals += [f"it has the key {str(key)[:40]}" for key in settings.configs[0] if key not in _KEYS]
    needed = ("vocab_size", "max_length", "num_token_types", "num_layers", "units", "num_heads", "hidden_size")
    settings.refusals += [f"it lacks {k}" for k in (*needed, "activation", "layer_norm_eps") if settings.get(k) is None]
    settings.check_refusals("model.yml is not that of a BERT or ALBERT that hubconv reads")
    is_albert, width, layers = bool(settings.get("num_groups")), settings.count("units"), settings.count("num_layers")
    groups, narrow = settings.count("num_groups", 1), settings.count("embed_size", width)
    if layers % groups or layers > 1000:
        raise HubconvError(f"model.yml has {layers} layers in {groups} groups, which GluonNLP cannot run.")
    return Stack(
        vocabulary=settings.count("vocab_size"),
        positions=settings.count("max_length"),
        token_types=settings.count("num_token_types"),
        embedding_width=narrow if narrow != width else None,
        layers=layers,
        sharing=Sharing(groups=groups, inner_layers=1) if is_albert else None,
        width=width,
        heads=settings.count("num_heads"),
        mlp_width=settings.count("hidden_size"),
        activation=_ACTIVATIONS[settings.text("activation")],
        epsilon=settings.fraction("layer_norm_eps", 1e-12),
        norm_first=False,
        embedding_norm=True,
        final_norm=False,
        dropout=settings.fraction("hidden_dropout_prob", 0.1),
        attention_dropout=settings.fraction("attention_dropout_prob", 0.1),
    )


def _architecture(stack: Stack, ledger: Ledger) -> Architecture:
    has_head = any(name.startswith(_HEAD) for name in ledger)
    head = LanguageHead(activation=stack.activation, tied=True) if has_head else None
    return Architecture(encoder=stack, pooler="pooler.weight" in ledger, lm_head=head)


def _drop_copies(ledger: Ledger) -> None:
    """The masked-LM file repeats the backbone."""
    ledger.drop_copy(f"{_HEAD}3.weight", of="word_embed.weight")
    for name in (name for name in ledger if name.startswith(_COPY)):
        if (original := name.removeprefix(_COPY)) in ledger:
            ledger.drop_copy(name, of=original, reason="the masked-LM file's copy of the backbone")
        elif original.startswith("pooler.") and not ledger[name].floats().any():
            ledger.drop(name, "zeros, in place of the pooler that the masked-LM class insists on")


def _tokenizer(files: Tree, settings: Settings) -> tuple[Tokenizer, tuple[str, ...]]:
    with parsing(files["vocab.json"].name, "a GluonNLP vocabulary"):
        vocabulary = files["vocab.json"].json()
        tokens, named = [str(token) for token in vocabulary["all_tokens"]], vocabulary["special_token_key_value"]
        special = {role: str(named[f"{role}_token"]) for role in ("pad", "unk", "cls", "sep", "mask")}
    notes: tuple[str, ...] = ()
    shown = shows_lowercase(tokens)
    if settings.get("lowercase") is None:
        if shown is None:
            raise HubconvError("No file says whether text is lower-cased. Add --set lowercase=true or false.")
        notes = (f"No file of the source records its casing. Its vocabulary is {'uncased' if shown else 'cased'}.",)
    lowercase = settings.switch("lowercase", bool(shown))
    if "spm.model" not in files:
        if sum(token.startswith(SPACE) for token in tokens) > len(tokens) / 10:
            raise HubconvError(f"{files.name} lacks spm.model, the SentencePiece model that its vocabulary is of.")
        strips, splits = settings.switch("strip_accents", lowercase), settings.switch("handle_chinese_chars", True)
        words = WordPiece(
            tokens=tokens, special=special, lowercase=lowercase, strip_accents=strips, split_chinese=splits
        )
        return words, notes
    model = read_model(files["spm.model"])
    if settings.switch("strip_accents", True):  # as Google's ALBERT does; GluonNLP leaves it to the caller
        pieces = AlbertPieces.of(model, lowercase)
        return replace(pieces, tokens=tokens, special=special, drift=("special-tokens-in-text",)), notes
    if lowercase:
        raise HubconvError("hubconv cannot lower-case for SentencePiece without stripping accents (strip_accents).")
    return SentencePiece(tokens=tokens, special=special, model=model, drift=("special-tokens-in-text",)), notes
