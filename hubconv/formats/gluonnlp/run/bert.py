"""The forward pass of BertModel and AlbertModel, and of their masked-LM classes."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from hubconv.containers.archive import Tree
from hubconv.containers.tensor import Array
from hubconv.formats import maths
from hubconv.formats.gluonnlp.run.folder import read_config
from hubconv.formats.gluonnlp.run.parameters import layer_names, load_backbone, load_decoder
from hubconv.formats.gluonnlp.run.text import Text
from hubconv.formats.runner import Batch, Encoding, Output, Profile

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": maths.gelu,
    "gelu(tanh)": maths.gelu_tanh,
    "relu": maths.relu,
    "tanh": np.tanh,
    "identity": np.asarray,
}


class Bert:
    def __init__(self, files: Tree, casing: Mapping[str, bool]) -> None:
        self._config = config = read_config(files)
        self._text, self._activation = Text(files, casing), _ACTIVATIONS[config["activation"]]
        self._parameters = load_backbone(files["model.params"], config)
        if "model_mlm.params" in files:
            self._parameters |= load_decoder(files["model_mlm.params"], config, self._parameters)

    def profile(self) -> Profile:
        return Profile(
            ids=self._text.ids,
            special=self._text.special,
            rows=self._config["vocab_size"],
            positions=self._config["max_length"],
            token_types=self._config["num_token_types"],
        )

    def encode(self, texts: list[tuple[str, str | None]]) -> list[Encoding]:
        return [self._text.encode(text, pair) for text, pair in texts]

    def embed(self, batch: Batch) -> Array:
        rows = {
            "word_embed": batch.ids,
            "token_type_embed": batch.token_types,
            "token_pos_embed._embed": np.arange(batch.ids.shape[1]),
        }
        words, types, positions = (maths.lookup(self._parameters[f"{name}.weight"], at) for name, at in rows.items())
        return self._norm(words + types + positions, "embed_layer_norm")

    def run(self, batch: Batch) -> Iterator[Output]:
        valid = np.arange(batch.ids.shape[1]) < batch.mask.sum(1, keepdims=True)  # GluonNLP takes lengths, not a mask
        x = self.embed(batch)
        if x.shape[-1] != self._config["units"]:
            x = self._dense(x, "embed_factorized_proj")
        for step, layer in enumerate(layer_names(self._config)):
            x = self._layer(x, valid, layer)
            yield Output(f"layer {step}", x)
        yield Output("last_hidden_state", x)
        if "pooler.weight" in self._parameters:
            yield Output("pooler_output", np.tanh(self._dense(x[:, 0], "pooler")))
        if "mlm_decoder.0.weight" in self._parameters:
            features = self._norm(self._activation(self._dense(x, "mlm_decoder.0")), "mlm_decoder.2")
            yield Output("mlm_logits", self._dense(features, "mlm_decoder.3"))

    def _layer(self, x: Array, valid: Array, layer: str) -> Array:
        parts = np.split(self._dense(x, f"{layer}.attn_qkv"), 3, axis=-1)
        query, key, value = (part.reshape(*x.shape[:2], self._config["num_heads"], -1) for part in parts)
        attended = self._dense(maths.attention(query, key, value, valid), f"{layer}.attention_proj")
        x = self._norm(x + attended, f"{layer}.layer_norm")
        hidden = self._activation(self._dense(x, f"{layer}.ffn.ffn_1"))
        return self._norm(x + self._dense(hidden, f"{layer}.ffn.ffn_2"), f"{layer}.ffn.layer_norm")

    def _dense(self, x: Array, block: str) -> Array:
        return maths.linear(x, self._parameters[f"{block}.weight"], self._parameters[f"{block}.bias"])

    def _norm(self, x: Array, block: str) -> Array:
        gamma, beta = (self._parameters[f"{block}.{name}"].floats() for name in ("gamma", "beta"))
        return maths.layer_norm(x, gamma, beta, self._config["layer_norm_eps"])
