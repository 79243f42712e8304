"""What the agents `bart` and `transformer/generator` put around the network."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from hubconv.containers import torch_file
from hubconv.containers.blob import Blob
from hubconv.containers.tensor import Array
from hubconv.formats import greedy
from hubconv.formats.parlai.run.dictionary import END, NULL, START, UNKNOWN, Dictionary
from hubconv.formats.parlai.run.network import Network
from hubconv.formats.runner import Batch, Encoding, Output, Profile
from hubconv.formats.states import final, layer_outputs

_STARTS = {"bart": [END, START], "transformer/generator": [START]}
_NOT_RUN = ("dict_lower", "special_tok_lst", "person_tokens", "split_lines", "history_reversed", "n_segments")
_NEVER = -1e20


class Agent:
    def __init__(self, folder: Path) -> None:
        self._opt = opt = Blob.of(folder / "model.opt").json()
        if opt["model"] not in _STARTS or opt.get("output_scaling", 1) != 1 or any(map(opt.get, _NOT_RUN)):
            raise ValueError(f"hubconv runs only {' and '.join(_STARTS)}, without {', '.join(_NOT_RUN)} or scaling")
        self._is_bart, self._start = opt["model"] == "bart", _STARTS[opt["model"]]
        self._dictionary = Dictionary(folder, opt)
        self._state = torch_file.load(Blob.of(folder / "model"))["model"]
        self._network = Network(self._state, opt, len(self._dictionary.ids))

    def profile(self) -> Profile:
        opt, dictionary = self._opt, self._dictionary
        # `transformer/generator` has no token that begins a text: its `__start__` only starts the decoder.
        roles = {"pad": NULL, "eos": END, "unk": UNKNOWN} | ({"bos": START} if self._is_bart else {})
        contradictions = list(dictionary.contradictions)
        if self._state["START"].load().tolist() != [START]:
            contradictions.append("START is not the id of the start token")
        reach = []
        for key, more in (("text_truncate", 0), ("label_truncate", len(self._start) - 1)):
            limit = opt.get(key) or opt["truncate"]
            fits = 0 < limit <= opt["n_positions"] - more
            reach.append(limit + more if fits else opt["n_positions"])
            contradictions += [] if fits else [f"{key} lets a long text overrun the position table"]
        side = Profile(
            ids=dictionary.ids,
            special={role: dictionary.special[index] for role, index in roles.items()},
            rows=self._state["embeddings.weight"].shape[0],
            positions=reach[0],
            pairs=False,
            start=self._start,
        )
        return replace(side, decoder=replace(side, positions=reach[1]), contradictions=contradictions)

    def encode(self, texts: list[tuple[str, str | None]]) -> list[Encoding]:
        ending = [] if self._opt.get("history_add_global_end_token") is None else [END]
        before, after = ([START], [*ending, END]) if self._is_bart else ([], ending)
        rows = ([*before, *self._dictionary.encode(text), *after] for text, _ in texts)
        return [Encoding(ids, [0] * len(ids)) for ids in rows]

    def embed(self, batch: Batch) -> Array:
        side, ids = ("encoder", batch.ids) if batch.decoder_ids is None else ("decoder", batch.decoder_ids)
        return self._network.embed(side, ids, ids != NULL)

    def run(self, batch: Batch) -> Iterator[Output]:
        assert batch.decoder_ids is not None
        mask = batch.ids != NULL  # ParlAI takes no mask
        encoded = yield from layer_outputs("encoder ", self._network.encode(batch.ids, mask))
        yield Output("encoder_last_hidden_state", encoded)
        decoded = yield from layer_outputs("decoder ", self._network.decode(batch.decoder_ids, encoded, mask))
        yield Output("logits", self._logits(decoded))

    def generate(self, batch: Batch, steps: int) -> list[list[int]]:
        mask = batch.ids != NULL
        encoded = final(self._network.encode(batch.ids, mask))

        def next_logits(made: Array) -> Array:
            return self._logits(final(self._network.decode(made, encoded, mask))[:, -1])

        return greedy.decoded([self._start] * len(mask), steps, END, next_logits)

    def _logits(self, decoded: Array) -> Array:
        logits = self._network.output(decoded)
        if not self._is_bart:
            logits[..., START] = _NEVER
        return logits
