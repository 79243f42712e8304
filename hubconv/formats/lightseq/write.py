"""Writes a LightSeq model, without LightSeq."""

from collections.abc import Iterator, Mapping

from hubconv.containers.stream import Stream
from hubconv.containers.tensor import Tensor
from hubconv.formats.lightseq import files, fitting, limits, names, text
from hubconv.formats.lightseq.conf import Conf, conf, generation_drift, max_step
from hubconv.formats.plan import DriftKind, Plan, Usage
from hubconv.formats.runner import Constants
from hubconv.model import mapping
from hubconv.model.ledger import Dropped
from hubconv.model.model import Model
from hubconv.options import LIGHTSEQ_SEARCHES, BuildOptions
from hubconv.tokenization.drift import TEXT_DRIFT

stored = files.stored
_EPSILON = 1e-12


def refusals(model: Model, options: BuildOptions) -> list[str]:
    if reasons := limits.of_the_model(model, options):
        return reasons
    return list(limits.of_the_size(_tensors(fitting.fitted(model, "float32"), options), options))


def plan(model: Model, options: BuildOptions) -> Plan:
    # Verification also asks for a plan of the weights as they were before --dtype float16 rounded them.
    is_half = options.get("dtype") == "float16" and not model.loses_precision_as("float16")
    dtype, container = "float16" if is_half else "float32", options.get("lightseq_format", "hdf5")
    fitted = fitting.fitted(model, dtype)
    tensors, settings = _tensors(fitted, options), conf(fitted, options)
    stack = model.architecture.last
    dump = files.as_protobuf if container == "pb" else files.as_hdf5
    schema = names.TRANSFORMER if model.architecture.decoder else names.BERT
    heads = {output: head for output, head in model.architecture.heads.items() if output != "logits"}
    drift = dict(_network_drift(model, heads, options)) | dict(_text_drift(model, settings))
    encoder_outputs = [
        "encoder_last_hidden_state",
        *(f"encoder layer {i}" for i in range(model.architecture.first.layers)),
    ]
    return Plan(
        weight_files={f"model.{container}": dump(tensors, settings, schema)},
        other_files={name: Stream.of(data) for name, data in text.files(fitted, max_step(model, options)).items()},
        tensors=tensors,
        usage=_usage(fitted, options, {"file": f"model.{container}", "dtype": dtype}, settings),
        drift=drift,
        notes=(*fitted.notes, *_notes(model, tensors, dtype)),
        left_out=frozenset([*heads, *(encoder_outputs if "encoder" in drift else [])]),
        dropped=tuple(_dropped(model, options)),
        positions=max_step(model, options) if "positions" in drift else None,
        constants=Constants(stack.activation == "gelu", stack.epsilon) if "engine-constants" in drift else None,
    )


def _tensors(fitted: Model, options: BuildOptions) -> dict[str, Tensor]:
    weights = fitting.engine_weights(fitted, max_step(fitted, options))
    if options.get("only_decoder"):
        weights = {slot: tensor for slot, tensor in weights.items() if not slot.startswith("encoder.")}
    tensors = mapping.write(names.table(fitted.architecture), weights)
    return {path: tensor.reshape(-1) for path, tensor in tensors.items()}


def _dropped(model: Model, options: BuildOptions) -> list[Dropped]:
    kept = fitting.without_heads(model.architecture).slots()
    reasons = {slot: "of a head that LightSeq has no place for" for slot in model.weights if slot not in kept}
    if options.get("only_decoder"):
        shared = ["encoder.tokens.weight"] if model.architecture.shared_tokens else []
        encoder = [slot for slot in kept if slot.startswith("encoder.") and slot not in shared]
        reasons |= dict.fromkeys(encoder, "of the encoder, which --only-decoder leaves out")
    return list(dict.fromkeys(Dropped(model.ledger.names.get(slot, slot), why) for slot, why in reasons.items()))


def _network_drift(model: Model, heads: Mapping[str, str], options: BuildOptions) -> Iterator[tuple[DriftKind, str]]:
    stack, length = model.architecture.last, max_step(model, options)
    fixed = ["the tanh form of GELU, where the source has the exact one"] * (stack.activation == "gelu")
    fixed += [f"the norm epsilon {_EPSILON:g}, where the source has {stack.epsilon:g}"] * (stack.epsilon != _EPSILON)
    if fixed:
        yield "engine-constants", f"LightSeq's engine always uses {', and '.join(fixed)}."
    if length < (most := max(stack.positions for stack in model.architecture.stacks.values())):
        yield (
            "positions",
            f"The file has the first {length} of the source's {most} positions, and takes no longer text.",
        )
    if options.get("only_decoder"):
        yield (
            "encoder",
            "The file has no encoder. Its caller supplies that output, and the checks gave it the source's.",
        )
    if heads:
        yield "heads", f"LightSeq has no place for these heads: {', '.join(heads.values())}."


def _text_drift(model: Model, settings: Conf) -> Iterator[tuple[DriftKind, str]]:
    yield from ((kind, TEXT_DRIFT[kind].description) for kind in model.tokenizer.drift)
    if model.architecture.first.token_types > 1:
        yield "pairs", "LightSeq has no token types. Every token has the first, so it takes single texts and no pairs."
    if model.architecture.decoder:
        yield "generation-settings", generation_drift(model, settings)
    if forced := " ".join(model.decoder_start[1:]):
        yield (
            "forced-bos",
            f"The source forces {forced} as the first token that it generates (forced_bos_token_id), and LightSeq "
            "cannot. Where the model does not choose that token itself, the texts can differ.",
        )


def _notes(model: Model, tensors: Mapping[str, Tensor], dtype: str) -> Iterator[str]:
    if dtype == "float32" and model.dtype in ("float16", "bfloat16"):
        yield f"The {model.dtype} weights were widened to float32, which is exact."
    if any(stack.embedding_scale for stack in model.architecture.stacks.values()):
        yield "LightSeq does not scale embeddings, so the token tables were multiplied by the root of the width."
    if model.architecture.first.token_types:
        yield "The embedding of the first token type was added to that of every position."
    if wider := [path for path, tensor in tensors.items() if tensor.dtype != dtype]:
        yield f"These tables were computed, and stay float32: {', '.join(wider)}."
    if model.architecture.last.width % 8:
        yield "The width is not a multiple of 8, so the model needs LightSeq's float32 build, which is not the default."


def _usage(fitted: Model, options: BuildOptions, details: dict[str, str], settings: Conf) -> Usage:
    kind, task = "Bert", "feature-extraction"
    if fitted.architecture.decoder:
        kind, task = "TransformerDecoder" if options.get("only_decoder") else "Transformer", "text-generation"
        method = str(settings["sampling_method"])
        details["search"] = ", ".join([method, *(f"{key}={settings[key]}" for key in LIGHTSEQ_SEARCHES[method])])
    if fitted.target_tokenizer:
        details["target_tokenizer"] = text.TARGET_FOLDER
    details |= {"heads": ", ".join(fitted.architecture.heads.values()), "max_step": str(max_step(fitted, options))}
    return Usage("lightseq", task, ["lightseq"], kind, kind, details=details)
