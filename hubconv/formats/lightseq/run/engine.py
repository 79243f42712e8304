"""The classes Bert, Transformer and TransformerDecoder, with the tokenizer that the card's example loads."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from tokenizers import Tokenizer

from hubconv.containers.blob import Blob
from hubconv.containers.tensor import Array
from hubconv.formats import greedy
from hubconv.formats.lightseq.run.network import SOURCE, TARGET, Network
from hubconv.formats.runner import Batch, Encoding, Output, Profile
from hubconv.formats.states import final, layer_outputs

_ROLES = ("pad", "unk", "cls", "sep", "mask", "bos", "eos")


class Engine:
    def __init__(self, network: Network, folder: Path) -> None:
        self._network, self._file, self._folder = network, network.file, folder

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        """A run that only measures drift does without."""
        return Tokenizer.from_file(str(self._folder / "tokenizer.json"))

    def profile(self) -> Profile:
        file, second = self._file, self._folder / "target_tokenizer"
        profile = self._side(self._tokenizer, self._folder, SOURCE if file.has_encoder else None)
        contradictions = [*profile.contradictions, *_unless(profile, "pad", file.conf["src_padding_id"])]
        if not file.has_decoder:
            return replace(profile, contradictions=contradictions)
        if second.exists():
            decoder = self._side(Tokenizer.from_file(str(second / "tokenizer.json")), second, TARGET)
        else:
            decoder = replace(profile, rows=file.vocabulary(TARGET))
        return replace(
            profile,
            decoder=replace(decoder, start=[file.conf["trg_start_id"]]),
            contradictions=[*contradictions, *_unless(decoder, "eos", self._end)],
            encoded_width=0 if file.has_encoder else file.width,
        )

    def encode(self, texts: list[tuple[str, str | None]]) -> list[Encoding]:
        encodings = (self._tokenizer.encode(text, pair) for text, pair in texts)
        return [Encoding(encoding.ids, encoding.type_ids) for encoding in encodings]

    def embed(self, batch: Batch) -> Array:
        group, ids = (SOURCE, batch.ids) if batch.decoder_ids is None else (TARGET, batch.decoder_ids)
        return self._network.embed(group, ids)

    def run(self, batch: Batch) -> Iterator[Output]:
        network, has_decoder = self._network, self._file.has_decoder
        if batch.encoded is None:
            encoded = yield from layer_outputs("encoder " if has_decoder else "", network.encode(batch.ids))
            yield Output("encoder_last_hidden_state" if has_decoder else "last_hidden_state", encoded)
        else:
            encoded = batch.encoded
        if batch.decoder_ids is not None:
            states = network.decode(batch.decoder_ids, network.memory(encoded), self._mask(batch))
            decoded = yield from layer_outputs("decoder ", states)
            yield Output("logits", network.logits(decoded))

    def generate(self, batch: Batch, steps: int) -> list[list[int]]:
        """The publisher's choices of search and length are set aside. The tokens that start and end are not."""
        network, mask = self._network, self._mask(batch)
        memory = network.memory(final(network.encode(batch.ids)) if batch.encoded is None else batch.encoded)

        def next_logits(made: Array) -> Array:
            return network.logits(final(network.decode(made, memory, mask))[:, -1])

        return greedy.decoded([[self._file.conf["trg_start_id"]]] * len(mask), steps, self._end, next_logits)

    def _mask(self, batch: Batch) -> Array:
        """Only TransformerDecoder takes one."""
        mask: Array = batch.ids != self._file.conf["src_padding_id"] if batch.encoded is None else batch.mask
        return mask

    @property
    def _end(self) -> int:
        return int(self._file.conf["trg_end_id"] or self._file.vocabulary(TARGET) - 1)

    def _side(self, tokenizer: Tokenizer, folder: Path, group: str | None) -> Profile:
        config, ids = Blob.of(folder / "tokenizer_config.json").json(), tokenizer.get_vocab()
        allowed, positions = config["model_max_length"], self._file.max_step
        return Profile(
            ids=ids,
            special={role: config[f"{role}_token"] for role in _ROLES if f"{role}_token" in config},
            rows=self._file.vocabulary(group) if group else max(ids.values()) + 1,
            positions=positions,
            contradictions=[f"the tokenizer allows {allowed} of {positions} positions"] * (allowed > positions),
        )


def _unless(side: Profile, role: str, stated: int) -> list[str]:
    """A contradiction, unless the model file has the tokenizer's id for a special token."""
    actual = side.ids[side.special[role]]
    return [] if stated == actual else [f"the model file's {role} id is {stated}, and the tokenizer's {actual}"]
