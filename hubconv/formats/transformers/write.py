"""Writes a transformers folder, without transformers."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from hubconv.containers import safetensors
from hubconv.containers.blob import Blob
from hubconv.containers.stream import Stream, json_bytes
from hubconv.containers.tensor import Tensor
from hubconv.formats.plan import Plan
from hubconv.formats.transformers import causal, encoder, seq2seq, tokenizer_files
from hubconv.formats.transformers.layout import Layout
from hubconv.model.architecture import Stack
from hubconv.model.model import Model
from hubconv.model.reshaping import with_stand_ins
from hubconv.options import BuildOptions, byte_count
from hubconv.tokenization.drift import TEXT_DRIFT

SHARD_SIZE = "5GB"


class _Classes(Protocol):
    """The module for one kind of model, which chooses among transformers' classes for that kind."""

    def refusals(self, model: Model) -> list[str]: ...

    def layout(self, model: Model) -> Layout: ...


def refusals(model: Model, options: BuildOptions) -> list[str]:
    return _classes(model).refusals(with_stand_ins(model))


def plan(model: Model, options: BuildOptions) -> Plan:
    model, tensors, config, usage, drift, generation = _classes(model).layout(with_stand_ins(model))
    documents: dict[str, object] = {
        "config.json": {"architectures": [usage.model_class], **config, "dtype": model.dtype}
    }
    if generation:
        documents["generation_config.json"] = generation
    if model.architecture.sentence_embedding:
        documents |= _sentence_transformers(model.architecture.last)
    files = {name: json_bytes(document) for name, document in documents.items()}
    files |= tokenizer_files.tokenizer_files(model)
    return Plan(
        weight_files=_weight_files(tensors, byte_count(options.get("max_shard_size", SHARD_SIZE))),
        other_files={name: Stream.of(content) for name, content in files.items()},
        tensors=tensors,
        usage=replace(usage, details=usage.details | _details(model)),
        drift=drift | {kind: TEXT_DRIFT[kind].description for kind in tokenizer_files.drift(model)},
        notes=model.notes,
    )


def stored(folder: Path) -> dict[str, Tensor]:
    files = sorted(folder.glob("model*.safetensors"))
    return {name: tensor for file in files for name, tensor in safetensors.load(Blob.of(file)).items()}


def _classes(model: Model) -> _Classes:
    if model.architecture.is_causal:
        return causal
    if model.architecture.decoder:
        return seq2seq
    return encoder


def _weight_files(tensors: Mapping[str, Tensor], limit: int) -> dict[str, Stream]:
    shards: list[dict[str, Tensor]] = []
    room = -1
    for name, tensor in tensors.items():
        if tensor.nbytes > room:
            shards.append({})
            room = limit
        shards[-1][name] = tensor
        room -= tensor.nbytes
    if len(shards) == 1:
        return {"model.safetensors": safetensors.dump(shards[0])}
    named = {f"model-{number:05}-of-{len(shards):05}.safetensors": shard for number, shard in enumerate(shards, 1)}
    index = {
        "metadata": {"total_size": sum(tensor.nbytes for tensor in tensors.values())},
        "weight_map": {name: file for file, shard in named.items() for name in shard},
    }
    files = {file: safetensors.dump(shard) for file, shard in named.items()}
    return files | {"model.safetensors.index.json": Stream.of(json_bytes(index))}


def _details(model: Model) -> dict[str, str]:
    """What the card's example must know of the tokenizer."""
    details = {"tokenizer": tokenizer_files.tokenizer_class(model)}
    if model.target_tokenizer and details["tokenizer"] == tokenizer_files.GENERIC:
        details["target_tokenizer"] = tokenizer_files.TARGET_FOLDER
    if model.target_tokenizer and details["tokenizer"] == "FSMTTokenizer":
        details["encodes_targets_wrongly"] = "yes"
    if languages := tokenizer_files.named_for_its_class(model).languages:
        details |= {"source_language": languages.source, "target_language": languages.target}
        details |= {
            "languages": " ".join(languages.tokens),
            "input_names": "output" if languages.names_output else "input",
        }
        if (model.tokenizer.languages or languages).target in model.decoder_start:
            is_first = len(model.decoder_start) == 1
            details["language_setting"] = "decoder_start_token_id" if is_first else "forced_bos_token_id"
    return details


def _sentence_transformers(stack: Stack) -> dict[str, object]:
    """In the older spelling, which every version of sentence-transformers reads."""
    modules = {"": "Transformer", "1_Pooling": "Pooling", "2_Normalize": "Normalize"}
    return {
        "modules.json": [
            {"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for index, (path, kind) in enumerate(modules.items())
        ],
        "sentence_bert_config.json": {"max_seq_length": stack.positions, "do_lower_case": False},
        "1_Pooling/config.json": {"word_embedding_dimension": stack.width, "pooling_mode_mean_tokens": True},
    }
