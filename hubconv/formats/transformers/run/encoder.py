"""Bert and its relatives."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from hubconv.containers.tensor import Array
from hubconv.formats import maths
from hubconv.formats.runner import Batch, Output, Profile
from hubconv.formats.transformers.run.loaded import Loaded, watching

# By the ending of a class's name: our names for the first entries of its output.
_KINDS = {
    "ForMaskedLM": ["mlm_logits"],
    "ForSequenceClassification": ["class_logits"],
    "ForQuestionAnswering": ["start_logits", "end_logits"],
    "ForPreTraining": ["mlm_logits", "nsp_logits"],
    "ForNextSentencePrediction": ["nsp_logits"],
    "": [],
}


class Encoder(Loaded):
    def __init__(self, folder: Path, config: Any, is_source: bool) -> None:
        main = next(kind for kind in _KINDS if config.architectures[0].endswith(kind))
        has_pair_class = config.model_type in ("bert", "megatron-bert")
        others = [kind for kind in ("", *_KINDS) if kind != "ForNextSentencePrediction" or has_pair_class]
        others.remove("ForSequenceClassification")  # other heads have the same tensors, so only `main` can be this
        super().__init__(folder, config, [f"AutoModel{kind}" for kind in dict.fromkeys([main, *others])], is_source)
        self._base = next(iter(self.models.values())).base_model

    def profile(self) -> Profile:
        embeddings = self._base.embeddings
        offset = getattr(embeddings, "padding_idx", -1) + 1  # Roberta counts positions from there
        positions = self.config.max_position_embeddings - offset
        return self.side(self.tokenizer, self.tokenizer.get_vocab(), embeddings.word_embeddings, positions)

    def embed(self, batch: Batch) -> Array:
        with torch.inference_mode():
            ids, token_types = torch.tensor(batch.ids), torch.tensor(batch.token_types)
            embedded: Array = self._base.embeddings(input_ids=ids, token_type_ids=token_types).numpy()
        return embedded

    def run(self, batch: Batch) -> Iterator[Output]:
        is_albert, stack = self.config.model_type == "albert", self._base.encoder
        with watching([*(stack.albert_layer_groups if is_albert else stack.layer), self._base]) as seen:
            heads, last = self._heads(batch), seen[-1]
            for base in (model.base_model for model in self.models.values() if model.base_model.pooler is not None):
                pooled = base.pooler_activation(base.pooler(last[:, 0])) if is_albert else base.pooler(last)
                heads = {"pooler_output": pooled} | heads
        yield from (Output(f"layer {index}", hidden.numpy()) for index, hidden in enumerate(seen[:-1]))
        yield from (Output(name, values.numpy()) for name, values in {"last_hidden_state": last, **heads}.items())
        if self._embeds_sentences():
            yield Output("sentence_embedding", maths.unit_mean(last.numpy(), batch.mask))

    def _heads(self, batch: Batch) -> dict[str, Any]:
        """Of every class. All have the same layers, so only the first runs them."""
        ids, mask, token_types = (torch.tensor(array).long() for array in batch[:3])
        heads, encoded = dict[str, Any](), list[Any]()
        for loader, model in self.models.items():
            stack = model.base_model.encoder
            with (
                patch.object(stack, "forward", lambda *_, **__: encoded[0])
                if encoded
                else stack.register_forward_hook(lambda module, inputs, output: encoded.append(output))
            ):
                result = model(input_ids=ids, attention_mask=mask, token_type_ids=token_types)
            heads = dict(zip(_KINDS[loader.removeprefix("AutoModel")], result.to_tuple(), strict=False)) | heads
        if "start_logits" in heads:
            heads["span_logits"] = torch.stack([heads.pop("start_logits"), heads.pop("end_logits")], -1)
        return heads

    def _embeds_sentences(self) -> bool:
        """Whether the files tell sentence-transformers to take the mean and to normalise it."""
        if not (self.folder / "modules.json").exists():
            return False
        modules = json.loads((self.folder / "modules.json").read_bytes())
        if [module["type"].rpartition(".")[2] for module in modules] != ["Transformer", "Pooling", "Normalize"]:
            return False
        if modules[1]["path"] != "1_Pooling":
            return False
        pooling = json.loads((self.folder / "1_Pooling/config.json").read_bytes())
        modes = [key for key, value in pooling.items() if value is True and "mode" in key]
        return modes == ["pooling_mode_mean_tokens"]
