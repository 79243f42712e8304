"""The forward pass in numpy, on the variables as they are stored."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from hubconv.containers.tensor import Array
from hubconv.formats import maths
from hubconv.formats.runner import Batch, Encoding, Output, Profile
from hubconv.formats.tfhub.run.saved import Saved
from hubconv.formats.tfhub.run.text import open_text
from hubconv.source import Source

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu_erf": maths.gelu,
    "relu": maths.relu,
    "tanh": np.tanh,
    "linear": np.asarray,
}


class Reference:
    """Where a pattern has alternatives, they are those of TF1's BERT, TF1's ALBERT, and Keras."""

    def __init__(self, source: Source, saved: Saved) -> None:
        self._saved, self._text = saved, open_text(source, saved)
        self._activation, self._epsilon = _ACTIVATIONS.get(saved.activation(), maths.gelu_tanh), saved.epsilon()
        self._words = saved["word_embeddings(/embeddings)?"]
        self._positions = saved["position_embeddings|position_embedding/embeddings"]
        self._types = saved["(token_)?type_embeddings(/embeddings)?"]

    def profile(self) -> Profile:
        return Profile(
            ids=self._text.ids,
            special=self._text.special,
            rows=self._words.shape[0],
            positions=self._positions.shape[0],
            token_types=self._types.shape[0],
        )

    def encode(self, texts: list[tuple[str, str | None]]) -> list[Encoding]:
        return [self._text.encode(text, pair) for text, pair in texts]

    def embed(self, batch: Batch) -> Array:
        x = maths.lookup(self._words, batch.ids) + self._types.take(batch.token_types).floats()
        x += self._positions[: batch.ids.shape[1]].floats()
        return self._norm(x, "(embeddings|embedding_postprocessor)/(LayerNorm|layer_norm)")

    def run(self, batch: Batch) -> Iterator[Output]:
        x = self.embed(batch)
        if self._saved.find((projection := "(embedding_hidden_mapping_in|embedding_projection)") + "/kernel"):
            x = self._dense(x, projection)
        for index, scopes in enumerate(self._steps()):
            for scope in scopes:
                x = self._layer(x, batch.mask, scope)
            yield Output(f"layer {index}", x)
        yield from self.with_heads({"last_hidden_state": x})

    def with_heads(self, known: dict[str, Array]) -> Iterator[Output]:
        """The given outputs, and those of every other head that has variables."""
        saved, outputs, x = self._saved, dict(known), known["last_hidden_state"]
        if "pooler_output" not in known and saved.find((pooler := "pooler(/dense|_transform)") + "/kernel"):
            outputs["pooler_output"] = np.tanh(self._dense(x[:, 0], pooler))
        if "mlm_logits" not in known and saved.find("cls/predictions/transform/dense/kernel"):
            h = self._activation(self._dense(x, "cls/predictions/transform/dense"))
            h = self._norm(h, "cls/predictions/transform/LayerNorm")
            outputs["mlm_logits"] = maths.linear(h, self._words, saved["cls/predictions/output_bias(/bias)?"])
        pooled = outputs.get("pooler_output")
        for name, scope, inputs in (
            ("nsp_logits", "cls/seq_relationship/", pooled),
            ("class_logits", "^", pooled),
            ("span_logits", "^cls/squad/", x),
        ):
            weights = saved.find(f"{scope}output_weights")  # a fork's, which the user has dropped, may not fit
            if name not in known and inputs is not None and weights and weights.shape[1:] == inputs.shape[-1:]:
                outputs[name] = maths.linear(inputs, weights, saved.find(f"{scope}output_bias"))
        yield from (Output(name, values) for name, values in outputs.items())

    def _steps(self) -> list[list[str]]:
        """The scopes of the layers that each step runs."""
        found = (
            re.fullmatch(r"(.*)/(attention(_1)?/self|self_attention)/query/bias", n) for n in self._saved.variables
        )
        scopes = sorted((match[1] for match in found if match), key=lambda s: list(map(int, re.findall(r"\d+", s))))
        if "/layer_" in scopes[0]:
            return [[scope] for scope in scopes]
        inner = sum("/group_0/" in scope for scope in scopes) or 1
        groups = [scopes[start : start + inner] for start in range(0, len(scopes), inner)]
        count = self._saved.attentions(inner) // inner
        return [groups[int(step / count * len(groups))] for step in range(count)]

    def _layer(self, x: Array, mask: Array, scope: str) -> Array:
        scope, attention = re.escape(scope), "(attention/self|attention_1/self|self_attention)"
        bias = self._saved[f"{scope}/{attention}/query/bias"].shape
        size = bias[1] if len(bias) == 2 else self._saved.head_size(bias[0])
        query, key, value = (
            self._dense(x, f"{scope}/{attention}/{part}").reshape(*mask.shape, -1, size)
            for part in ("query", "key", "value")
        )
        output = "(attention(_1)?/output/dense|self_attention(/attention)?_output)"
        x = x + self._dense(maths.attention(query, key, value, mask), f"{scope}/{output}")
        x = self._norm(x, f"{scope}/(attention/output/LayerNorm|LayerNorm|self_attention_layer_norm)")
        h = self._activation(self._dense(x, f"{scope}/(intermediate/dense|ffn_1/intermediate/dense|intermediate)"))
        x = x + self._dense(h, f"{scope}/(output/dense|ffn_1/intermediate/output/dense|output)")
        return self._norm(x, f"{scope}/(output/LayerNorm|LayerNorm_1|output_layer_norm)")

    def _dense(self, x: Array, scope: str) -> Array:
        kernel = self._saved[f"{scope}/kernel"].reshape(x.shape[-1], -1)
        return maths.linear(x, kernel.transpose(), self._saved[f"{scope}/bias"].reshape(-1))

    def _norm(self, x: Array, scope: str) -> Array:
        gamma, beta = (self._saved[f"{scope}/{part}"].floats() for part in ("gamma", "beta"))
        return maths.layer_norm(x, gamma, beta, self._epsilon)
