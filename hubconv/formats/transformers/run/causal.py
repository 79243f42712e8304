"""Llama, GPT2 and their relatives."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from transformers import GenerationConfig

from hubconv.containers.tensor import Array
from hubconv.formats.runner import Batch, Output, Profile
from hubconv.formats.transformers.run.loaded import Loaded, end_tokens, watching

_LOADER = "AutoModelForCausalLM"


class Causal(Loaded):
    def __init__(self, folder: Path, config: Any, is_source: bool) -> None:
        super().__init__(folder, config, [_LOADER], is_source)
        self._model = self.models[_LOADER]
        self._base, self._shipped = self._model.base_model, self._model.generation_config
        self._is_gpt_2 = config.model_type == "gpt2"

    def profile(self) -> Profile:
        tokenizer, positions = self.tokenizer, self.config.max_position_embeddings
        profile = self.side(tokenizer, tokenizer.get_vocab(), self._model.get_input_embeddings(), positions)
        templates = tokenizer.chat_template or {}
        never_ends = tokenizer.eos_token_id not in end_tokens(self._shipped)
        return replace(
            profile,
            pairs=False,
            causal=True,
            frequencies=[] if self._is_gpt_2 else self._base.rotary_emb.inv_freq.tolist(),
            window=getattr(self.config, "sliding_window", None),
            chat_templates={"default": templates} if isinstance(templates, str) else templates,
            contradictions=profile.contradictions + ["generation does not stop at the end token"] * never_ends,
        )

    def embed(self, batch: Batch) -> Array:
        with torch.inference_mode():
            x = self._model.get_input_embeddings()(torch.tensor(batch.ids))
            embedded: Array = (x + self._base.wpe(torch.arange(x.shape[1])) if self._is_gpt_2 else x).numpy()
        return embedded

    def run(self, batch: Batch) -> Iterator[Output]:
        ids, mask = torch.tensor(batch.ids), torch.tensor(batch.mask).long()
        layers = self._base.h if self._is_gpt_2 else self._base.layers
        with watching([*layers, self._base]) as seen:
            logits = self._model(ids, attention_mask=mask, use_cache=False).logits
        names = [*(f"layer {index}" for index in range(len(layers))), "last_hidden_state"]
        yield from (Output(name, x.numpy()) for name, x in zip(names, seen, strict=True))
        yield Output("logits", logits.numpy())

    def generate(self, batch: Batch, steps: int) -> list[list[int]]:
        """Without the publisher's choices of search, and past the end token."""
        self._model.generation_config = GenerationConfig(do_sample=False, max_new_tokens=steps)
        made = self._model.generate(torch.tensor(batch.ids), attention_mask=torch.tensor(batch.mask).long())
        return list(made.tolist())
