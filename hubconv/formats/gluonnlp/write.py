"""Writes the files that both MXNet 1.9 and MXNet 2 load: NDArray lists, and a config without the later keys."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from hubconv.containers import mxnet
from hubconv.containers.blob import Blob
from hubconv.containers.stream import Stream
from hubconv.containers.tensor import Tensor
from hubconv.formats.gluonnlp import hashed, names, text
from hubconv.formats.plan import Plan, Usage, second_gelu
from hubconv.model import mapping
from hubconv.model.architecture import Architecture, Stack
from hubconv.model.ledger import Dropped
from hubconv.model.model import Model
from hubconv.model.reshaping import with_final_norm_as_layer, with_token_types
from hubconv.options import BuildOptions

BACKBONE, MASKED_LM = "model.params", "model_mlm.params"
_INITIALIZER = {"bias": ["zeros"], "embed": ["truncnorm", 0, 0.02], "weight": ["truncnorm", 0, 0.02]}
_WITHOUT_HEAD = "--drop can leave the head out"
_Made = dict[tuple[str, ...], Tensor]  # by slots: both files get the same object, so that its values are made once


def refusals(model: Model, options: BuildOptions) -> list[str]:
    architecture = model.architecture
    if architecture.decoder:
        return ["it has a decoder, and GluonNLP's BERT and ALBERT are encoders"]
    stack, head, sharing = architecture.last, architecture.lm_head, architecture.last.sharing
    reasons = {
        "its layers are pre-LN": stack.norm_first,
        "its post-LN layers follow no norm on the embeddings": not stack.norm_first and not stack.embedding_norm,
        "its shared layers are followed by a norm": sharing and stack.final_norm,
        "its positions are not a learned table that starts at row 0": stack.sinusoidal or stack.position_offset,
        "its token embeddings are scaled": stack.embedding_scale,
        f"its activation is {stack.activation}": stack.activation not in names.ACTIVATIONS,
        "its groups have several inner layers (inner_group_num)": sharing and sharing.inner_layers > 1,
        "its number of groups does not divide its depth": sharing and stack.layers % sharing.groups,
        "its embeddings are projected, but its layers are not shared": stack.embedding_width and not sharing,
        "it projects embeddings that already have the hidden size": stack.embedding_width == stack.width,
        f"its LM head is not tied to the token embedding ({_WITHOUT_HEAD})": head and not head.tied,
        f"its LM head has no bias ({_WITHOUT_HEAD})": head and not head.bias,
        f"its LM head and its layers differ in their activation ({_WITHOUT_HEAD})": (
            head and head.activation != stack.activation and not architecture.has_two_gelus
        ),
        "GluonNLP does not load bfloat16 (choose another --dtype)": options.get("dtype") == "bfloat16",
        "its weights are float64 (--dtype float32 rounds them)": (
            "dtype" not in options and model.loses_precision_as("float32")
        ),
    }
    return [reason for reason, holds in reasons.items() if holds] + text.refusals(model.tokenizer)


def plan(model: Model, options: BuildOptions) -> Plan:
    whole = model.architecture
    kept = Architecture(encoder=whole.encoder, pooler=whole.pooler, lm_head=whole.lm_head)
    lost = whole.heads_lacking_in(kept)
    spare = [model.ledger.names[slot] for slot in sorted(model.weights.keys() - kept.slots().keys())]
    drift = second_gelu("GluonNLP") if kept.has_two_gelus else {}
    if lost:
        drift["heads"] = f"GluonNLP's files have no place for these heads: {', '.join(lost.values())}."
        model = replace(model, notes=(*model.notes, f"{drift['heads']} --to transformers keeps them."))
    model = _fitted(model, kept, options)
    parameters, notes = _parameter_files(model)
    other_files = {"model.yml": _config(model.architecture.last), **text.files(model.tokenizer)}
    return Plan(
        weight_files={file: mxnet.dump(tensors) for file, tensors in parameters.items()},
        other_files={file: Stream.of(content) for file, content in other_files.items()},
        tensors={name: tensor for tensors in parameters.values() for name, tensor in tensors.items()},
        usage=_usage(model),
        drift=drift | text.drift(model.tokenizer),
        notes=notes,
        left_out=frozenset(lost),
        dropped=tuple(Dropped(name, "of a head that GluonNLP's files have no place for") for name in spare),
        finish=hashed.finish,
    )


def stored(folder: Path) -> dict[str, Tensor]:
    files = [file for plain in (BACKBONE, MASKED_LM) for file in hashed.find(folder, plain)]
    return {name: tensor for file in files for name, tensor in mxnet.load(Blob.of(file)).items()}


def _fitted(model: Model, kept: Architecture, options: BuildOptions) -> Model:
    """The part of the model that GluonNLP has a place for, in the shape and the dtype that it loads."""
    # With --dtype float16, verification also asks for a plan of the weights as they were before rounding.
    dtype = "float16" if options.get("dtype") == "float16" and not model.loses_precision_as("float16") else "float32"
    notes = model.notes
    if dtype == "float32" and model.dtype in ("float16", "bfloat16"):
        notes += (f"GluonNLP loads float32, so the {model.dtype} weights were widened, which is exact.",)
    weights = {slot: model.weights[slot].cast(dtype) for slot in kept.slots()}
    return with_final_norm_as_layer(with_token_types(replace(model, architecture=kept, weights=weights, notes=notes)))


def _parameter_files(model: Model) -> tuple[dict[str, dict[str, Tensor]], tuple[str, ...]]:
    """Each file's tensors, and the model's notes."""
    architecture, stack = model.architecture, model.architecture.last
    body = {slot: model.weights[slot] for slot in replace(architecture, lm_head=None).slots()}
    made: _Made = {}
    files = {BACKBONE: _named(names.backbone(stack), body, made)}
    if architecture.lm_head:
        if not architecture.pooler:
            note = "The source has no pooler. The masked-LM class insists on one, so in its file that is zeros."
            model = model.extended(replace(architecture, pooler=True), model.weights, note)
        files[MASKED_LM] = _named(names.masked_lm(stack), model.weights, made)
    return files, model.notes


def _named(table: mapping.Table, weights: Mapping[str, Tensor], made: _Made) -> dict[str, Tensor]:
    """In the table's order, which gives the very bytes that MXNet would save."""
    tensors = mapping.write(table, weights)
    return {row.name: made.setdefault(row.slots, tensors[row.name]) for row in table if row.name in tensors}


def _config(stack: Stack) -> bytes:
    """Every key of MODEL, since GluonNLP's versions fill a missing one with different defaults."""
    import yaml  # late, since `inspect` loads every writer for its refusals

    settings = {
        "vocab_size": stack.vocabulary,
        "max_length": stack.positions,
        "num_token_types": stack.token_types,
        "num_layers": stack.layers,
        "units": stack.width,
        "num_heads": stack.heads,
        "hidden_size": stack.mlp_width,
        "activation": names.ACTIVATIONS[stack.activation],
        "layer_norm_eps": float(stack.epsilon),
        "hidden_dropout_prob": float(stack.dropout),
        "attention_dropout_prob": float(stack.attention_dropout),
        "pos_embed_type": "learned",
        "dtype": "float32",  # what it computes in, whatever the files hold
    }
    if stack.sharing:
        settings |= {"embed_size": stack.embedding_width or stack.width, "num_groups": stack.sharing.groups}
    return yaml.safe_dump({"INITIALIZER": _INITIALIZER, "MODEL": settings, "VERSION": 1}).encode()


def _usage(model: Model) -> Usage:
    shipped = model.architecture
    family = "Albert" if shipped.last.sharing else "Bert"
    return Usage(
        library="gluonnlp",
        task="fill-mask" if shipped.lm_head else "feature-extraction",
        tags=["mxnet", family.lower()],
        model_class=family + ("ForMLM" if shipped.lm_head else "Model"),
        loader=f"{family}Model",
        arguments=text.casing(model.tokenizer),
        details={"dtype": model.dtype, "heads": ", ".join(shipped.heads.values())}
        | text.special_tokens(model.tokenizer),
    )
