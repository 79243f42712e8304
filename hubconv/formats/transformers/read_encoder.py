"""Bert, MegatronBert, Albert and Roberta, with any of the heads that the neutral model has."""

from hubconv.errors import HubconvError, parsing
from hubconv.formats.transformers import names
from hubconv.formats.transformers.reading import Saved
from hubconv.model.architecture import Architecture, LanguageHead, Sharing, Stack
from hubconv.model.mapping import Table
from hubconv.tokenization.tokenizer import Tokenizer

FAMILIES = {
    "bert": "Bert",
    "megatron-bert": "MegatronBert",
    "albert": "Albert",
    "roberta": "Roberta",
    "xlm-roberta": "XLMRoberta",
}
_OLD_NAMES = {"LayerNorm.weight": "LayerNorm.gamma", "LayerNorm.bias": "LayerNorm.beta"}
_BIAS, _WORDS = "lm_head.output.bias", "encoder.tokens.weight"


class Encoder:
    def __init__(self, saved: Saved) -> None:
        self._saved, self._family, settings = saved, FAMILIES[saved.model_type], saved.settings
        self._is_roberta, self._is_bare = self._family.endswith("Roberta"), saved.has("embeddings")
        settings.allow("position_embedding_type", "absolute")
        for key in ("is_decoder", "add_cross_attention", "is_encoder_decoder", "is_causal"):
            settings.allow(key, False)
        self._activation = saved.activation("hidden_act", "gelu_new" if self._family == "Albert" else "gelu")
        self.rows = (settings.count("vocab_size"),) * 2

    def check_ids(self, tokenizer: Tokenizer) -> None:
        if self._is_roberta:  # its positions count from there
            self._saved.check_id("pad", 1, tokenizer)

    def architecture(self, tokens: int, _: int) -> Architecture:
        """With the heads whose tensors are still in the ledger."""
        saved, stack = self._saved, self._stack(tokens)
        table = names.encoder_table(Architecture(encoder=stack), self._family, self._is_bare)
        modules = {row.slots[0].removesuffix(".weight"): row.name.removesuffix(".weight") for row in table}
        has = {slot: slot in modules and saved.has(modules[slot]) for slot in ("pooler", "pair_head", "span_head")}
        classifier = saved.classifier(modules["classifier.output"], dense=self._is_roberta)
        head = LanguageHead(
            activation="gelu" if self._is_roberta else stack.activation,
            tied=saved.settings.switch("tie_word_embeddings", True),
        )
        return Architecture(
            encoder=stack,
            pooler=has["pooler"] or has["pair_head"] or bool(classifier and not classifier.dense),
            lm_head=head if saved.has(modules["lm_head.dense"]) else None,
            pair_head=("sentence order" if stack.sharing else "next sentence") if has["pair_head"] else None,
            classifier=classifier,
            span_head=has["span_head"],
            sentence_embedding=self._embeds_sentences(),
        )

    def prepare(self, architecture: Architecture) -> Table:
        """Sets aside what is not converted, and returns the writer's table under the names that the files use."""
        saved, head = self._saved, architecture.lm_head
        saved.drop_ending("embeddings.position_ids", "the numbers of the positions, which are not trained")
        saved.drop_ending("embeddings.token_type_ids", "a buffer of zeros")
        table = names.encoder_table(architecture, self._family, self._is_bare)
        words, bias = (next(row.name for row in table if row.slots == (slot,)) for slot in (_WORDS, _BIAS))
        decoder, stored = bias.removesuffix("bias") + "decoder", {}
        if head and head.tied:
            stored = {words: saved.tie(words, f"{decoder}.weight"), bias: saved.tie(bias, f"{decoder}.bias")}
        elif head:
            table = [row for row in table if row.name != f"{decoder}.bias"]
            stored = {bias: saved.first_of(f"{decoder}.bias", bias)}
            if stored[bias] != bias and bias in saved.ledger:
                saved.ledger.drop(bias, f"not used, since the head has {decoder}.bias")
        for name in (words, bias, f"{decoder}.weight") if head else (words,):
            saved.keep_tokens(stored.get(name, name), architecture.last.vocabulary, self.rows[0])
        has_old_names = any(name.endswith("LayerNorm.gamma") for name in saved.ledger)
        for new, old in _OLD_NAMES.items() if has_old_names else ():
            stored |= {row.name: row.name.replace(new, old) for row in table if row.name.endswith(new)}
        return [row._replace(name=stored.get(row.name, row.name)) for row in table]

    def _stack(self, tokens: int) -> Stack:
        saved, settings = self._saved, self._saved.settings
        is_albert, norm_first = self._family == "Albert", self._family == "MegatronBert"
        offset = saved.token_id("pad_token_id", 1) + 1 if self._is_roberta else 0
        sharing = Sharing(groups=saved.layers("num_hidden_groups", 1), inner_layers=saved.layers("inner_group_num", 1))
        if (positions := settings.count("max_position_embeddings", 512) - offset) < 1:
            raise HubconvError("The config's max_position_embeddings leaves no position after pad_token_id.")
        return Stack(
            vocabulary=tokens,
            positions=positions,
            position_offset=offset,
            token_types=settings.count("type_vocab_size", 2),
            embedding_width=settings.count("embedding_size", 128) if is_albert else None,
            layers=saved.layers("num_hidden_layers"),
            sharing=sharing if is_albert else None,
            width=settings.count("hidden_size"),
            heads=settings.count("num_attention_heads"),
            mlp_width=settings.count("intermediate_size"),
            activation=self._activation,
            epsilon=settings.fraction("layer_norm_eps", 1e-12),
            norm_first=norm_first,
            embedding_norm=not norm_first,
            final_norm=norm_first,
            dropout=settings.fraction("hidden_dropout_prob", 0.0 if is_albert else 0.1),
            attention_dropout=settings.fraction("attention_probs_dropout_prob", 0.0 if is_albert else 0.1),
        )

    def _embeds_sentences(self) -> bool:
        """Whether sentence-transformers would take the mean and normalise it."""
        folder = self._saved.folder
        if "modules.json" not in folder or "1_Pooling/config.json" not in folder:
            return False
        with parsing("modules.json", "a list of modules"):
            kinds = [module["type"].rpartition(".")[2] for module in folder["modules.json"].any_json()]
        pooling = folder["1_Pooling/config.json"].json()
        modes = [key for key, value in pooling.items() if value is True and key.startswith("pooling_mode")]
        return kinds == ["Transformer", "Pooling", "Normalize"] and modes == ["pooling_mode_mean_tokens"]
