"""The shapes of the models."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Shape:
    gigabytes: float  # roughly; for the estimate of a run's time
    width: int
    mlp: int
    heads: int
    groups: int  # the key heads of a Llama
    layers: int
    words: int = 30_522  # the tokens of a WordPiece or SentencePiece vocabulary
    byte_pairs: int = 50_257  # and of a byte-level BPE
    positions: int = 512
    stretches: bool = True

    @property
    def bert_config(self):
        sizes = {"hidden_size": self.width, "intermediate_size": self.mlp, "num_attention_heads": self.heads}
        rows = {"vocab_size": self.words, "max_position_embeddings": self.positions, "type_vocab_size": 2}
        return sizes | rows | {"num_hidden_layers": self.layers, "hidden_act": "gelu"}

    def deeper(self, factor):
        """Smaller layers are made up for by more of them, so that every source of a size weighs about the same."""
        return replace(self, layers=round(self.layers * factor)) if self.stretches else self


SIZES = {
    "tiny": Shape(0, 32, 64, 4, 2, 2, words=600, byte_pairs=601, positions=128, stretches=False),
    "base": Shape(0.5, 768, 3072, 12, 4, 12),
    "1gb": Shape(1, 1024, 4096, 16, 4, 18),
    "large": Shape(5, 2048, 8192, 32, 8, 21),
    "llama-8b": Shape(12.6, 4096, 14_336, 32, 8, 24, byte_pairs=128_256, stretches=False),
}
