"""A BertModel of transformers inside one of NeMo's fine-tuned models."""

from hubconv.errors import HubconvError
from hubconv.formats import bert
from hubconv.formats.settings import Settings
from hubconv.model.architecture import Architecture, Stack
from hubconv.model.ledger import Ledger
from hubconv.model.mapping import Table


class WrappedBert:
    WORDS = "bert_model.embeddings.word_embeddings.weight"
    origin = "NeMo fine-tuned BERT"

    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self._ledger, self._settings = ledger, settings
        if not settings.text("model_type"):
            raise HubconvError(
                "This fine-tuned model does not record the settings of its encoder.\n"
                "Pass the config.json of the model that it started from with --config."
            )
        settings.allow("model_type", "bert")  # RoBERTa has the same names, and counts positions from 2
        settings.allow("hidden_act", *bert.ACTIVATIONS)
        settings.allow("position_embedding_type", "absolute")
        settings.allow("is_decoder", False)

    def architecture(self, vocabulary: int) -> Architecture:
        settings = self._settings
        layers = {name.split(".")[3] for name in self._ledger if name.startswith("bert_model.encoder.layer.")}
        if (stated := settings.count("num_hidden_layers")) != len(layers):
            raise HubconvError(f"The config says num_hidden_layers: {stated}, and the weights have {len(layers)}.")
        encoder = Stack(
            vocabulary=vocabulary,
            positions=settings.count("max_position_embeddings", 512),
            token_types=settings.count("type_vocab_size", 2),
            layers=stated,
            width=settings.count("hidden_size"),
            heads=settings.count("num_attention_heads"),
            mlp_width=settings.count("intermediate_size"),
            activation=bert.ACTIVATIONS[settings.text("hidden_act", "gelu")],
            epsilon=settings.fraction("layer_norm_eps", 1e-12),
            norm_first=False,
            embedding_norm=True,
            final_norm=False,
            dropout=settings.fraction("hidden_dropout_prob", 0.1),
            attention_dropout=settings.fraction("attention_probs_dropout_prob", 0.1),
        )
        return Architecture(encoder=encoder, pooler="bert_model.pooler.dense.weight" in self._ledger)

    def set_aside(self, architecture: Architecture) -> None:
        rows, tokens = next(iter(self._ledger[self.WORDS].shape), 0), architecture.last.vocabulary
        if rows != tokens:
            raise HubconvError(f"The vocabulary does not fit the weights: it has {tokens} tokens for {rows} rows.")
        if (counter := "bert_model.embeddings.position_ids") in self._ledger:
            self._ledger.drop(counter, "the numbers 0, 1, 2 and so on, not a weight")

    def table(self) -> Table:
        return bert.body("bert_model.")
