"""Bart and its relatives."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer

from hubconv.containers.tensor import Array
from hubconv.formats.greedy import up_to_end
from hubconv.formats.runner import Batch, Output, Profile
from hubconv.formats.transformers.run.loaded import Loaded, end_tokens, watching

_GENERATOR, _CLASSIFIER = "AutoModelForSeq2SeqLM", "AutoModelForSequenceClassification"
# The publisher's choices of search are set aside. The tokens that start, end and are suppressed are not.
_GREEDY = {
    "num_beams": 1,
    "do_sample": False,
    "num_return_sequences": 1,
    "repetition_penalty": 1.0,
    "no_repeat_ngram_size": 0,
    "encoder_no_repeat_ngram_size": 0,
    "forced_eos_token_id": None,
    "encoder_repetition_penalty": 1.0,
    "num_beam_groups": 1,
    **dict.fromkeys(("bad_words_ids", "sequence_bias", "begin_suppress_tokens", "exponential_decay_length_penalty")),
}


class Seq2Seq(Loaded):
    def __init__(self, folder: Path, config: Any, is_source: bool) -> None:
        classifies = config.architectures[0].endswith("ForSequenceClassification")
        super().__init__(folder, config, [_CLASSIFIER, _GENERATOR] if classifies else [_GENERATOR], is_source)
        self._model = self.models[_GENERATOR]
        self._encoder, self._decoder = self._model.model.encoder, self._model.model.decoder

    def profile(self) -> Profile:
        tokenizer = second = self.tokenizer
        ids = target_ids = tokenizer.get_vocab()
        if (self.folder / "target_tokenizer").exists():
            second = AutoTokenizer.from_pretrained(self.folder, subfolder="target_tokenizer", trust_remote_code=False)
            target_ids = second.get_vocab()
        elif type(tokenizer).__name__ == "FSMTTokenizer":
            target_ids = {token: index for index, token in tokenizer.decoder.items()}
        settings, positions = self._model.generation_config, self.config.max_position_embeddings
        start = [
            index for index in (settings.decoder_start_token_id, settings.forced_bos_token_id) if index is not None
        ]
        decoder = self.side(second, self._spelled(target_ids), self._decoder.embed_tokens, positions)
        encoder = self.side(tokenizer, self._spelled(ids), self._encoder.embed_tokens, positions)
        return replace(encoder, decoder=replace(decoder, start=start))

    def embed(self, batch: Batch) -> Array:
        """These classes have no module for it, so the first layer's input is caught."""
        caught = []

        def stop(module: object, inputs: tuple[Any, ...]) -> None:
            caught.append(self._texts_first(inputs[0]).numpy())
            raise InterruptedError

        ids = torch.tensor(batch.ids)
        hook = (self._encoder if batch.decoder_ids is None else self._decoder).layers[0].register_forward_pre_hook(stop)
        with hook, torch.inference_mode(), suppress(InterruptedError):
            if batch.decoder_ids is None:
                self._encoder(ids)
            else:
                encoded = (torch.zeros(len(ids), 1, self.config.d_model),)
                self._model(ids[:, :1], decoder_input_ids=ids, encoder_outputs=encoded, use_cache=False)
        embedded: Array = caught[0]
        return embedded

    def run(self, batch: Batch) -> Iterator[Output]:
        ids, mask, answers = (torch.tensor(array).long() for array in (batch.ids, batch.mask, batch.decoder_ids))
        with watching(self._encoder.layers) as encoded, watching(self._decoder.layers) as decoded:
            result = self._model(ids, attention_mask=mask, decoder_input_ids=answers, use_cache=False)
        yield from (Output(f"encoder layer {i}", self._texts_first(x).numpy()) for i, x in enumerate(encoded))
        yield Output("encoder_last_hidden_state", result.encoder_last_hidden_state.numpy())
        yield from (Output(f"decoder layer {i}", self._texts_first(x).numpy()) for i, x in enumerate(decoded))
        yield Output("logits", result.logits.numpy())
        if classifier := self.models.get(_CLASSIFIER):
            with torch.inference_mode():  # a text at a time, since a batch may not mix single texts with pairs
                logits = [classifier(row[real.bool()][None]).logits for row, real in zip(ids, mask, strict=True)]
            yield Output("class_logits", torch.cat(logits).numpy())

    def generate(self, batch: Batch, steps: int) -> list[list[int]]:
        settings = self._model.generation_config
        limits = {
            "min_length": min(2, settings.min_length or 0),
            "min_new_tokens": None,
            "max_new_tokens": steps + (settings.forced_bos_token_id is not None),
        }
        ids, mask = torch.tensor(batch.ids), torch.tensor(batch.mask).long()
        made = self._model.generate(ids, attention_mask=mask, **_GREEDY, **limits).tolist()
        return [up_to_end(row, 1, end_tokens(settings)) for row in made]

    def _texts_first(self, hidden: Any) -> Any:
        return hidden.transpose(0, 1) if self.config.model_type == "fsmt" else hidden

    def _spelled(self, ids: dict[str, int]) -> dict[str, int]:
        """Two tokenizers have their own way to write a token. This is the usual one."""
        tokenizer, kind = self.tokenizer, type(self.tokenizer).__name__
        if kind == "MBartTokenizer":
            return {f"[{t}]" if t in tokenizer.extra_special_tokens else t: index for t, index in ids.items()}
        if kind != "FSMTTokenizer":
            return ids
        special = tokenizer.all_special_tokens
        return {t if t in special else t[:-4] if t.endswith("</w>") else f"{t}@@": index for t, index in ids.items()}
