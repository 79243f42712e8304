"""What NeMo's Megatron BERT computes, from its config and, where that is unreliable, from its tensors."""

import re

from hubconv.errors import HubconvError
from hubconv.formats.megatron import names
from hubconv.formats.megatron.checkpoint import Checkpoint
from hubconv.formats.settings import Settings
from hubconv.model.architecture import Architecture, LanguageHead, Stack
from hubconv.model.mapping import Table, within
from hubconv.model.rules import Interleaved, MinusOne, Rule

# Settings of mcore that change the function when they are on.
_MCORE_EXTRAS = ("window_size", "qk_layernorm", "num_moe_experts", "multi_latent_attention", "softmax_scale")


class MegatronBert:
    def __init__(self, checkpoint: Checkpoint, settings: Settings) -> None:
        self._ledger, self._ranks, self._settings = checkpoint.ledger, checkpoint.ranks, settings
        self._checkpoint, self._body = checkpoint, checkpoint.body("BERT")
        self._root = self._body.removesuffix("language_model.")
        self._is_mcore = self._body == self._root
        self._is_legacy = not self._is_mcore and settings.switch("megatron_legacy", False)
        self._encoder = "transformer" if self._is_legacy and self._has("transformer.") else "encoder"
        self._norm_first = not self._has(f"{self._encoder}.initial_layernorm.")
        self.origin = "NeMo Megatron BERT" + (" (megatron-core)" if self._is_mcore else "")
        if settings.get("num_attention_heads") is None and settings.get("language_model") is not None:
            raise HubconvError(
                "This fine-tuned model does not record the settings of its encoder.\n"
                "Take model_config.yaml out of the .nemo file that it started from, and pass it with --config."
            )
        self._heads = settings.count("num_attention_heads")
        self._note_refusals()

    def architecture(self, vocabulary: int) -> Architecture:
        """With the heads that the ledger still holds: a config often names heads that its file lacks."""
        settings = self._settings
        pooler = self._has("pooler.")
        tied = not self._is_mcore or settings.switch("share_embeddings_and_output_weights", True)
        is_embedder = settings.text("target").endswith("EmbeddingModel")
        pooling = settings.text("pooling", "mean" if is_embedder else "none")
        if pooling not in ("mean", "none"):
            raise HubconvError(f"The setting pooling is {pooling}, and must be mean or none.")
        return Architecture(
            encoder=self._stack(vocabulary),
            pooler=pooler,
            lm_head=LanguageHead(activation="gelu", tied=tied) if self._has("lm_head.dense.", self._root) else None,
            pair_head="sentence order" if pooler and self._has("binary_head.", self._root) else None,
            sentence_embedding=pooling == "mean",
        )

    def set_aside(self, architecture: Architecture) -> None:
        """Account for what is stored but is no weight of the model."""
        ledger, root, words = self._ledger, self._root, self._body + names.WORDS
        head, tokens = architecture.lm_head, architecture.last.vocabulary
        self._check_padding(rows := ledger[words].shape[0], tokens)
        for name in ledger:
            if name.startswith((f"{root}output_layer.", f"{root}lm_head.output_layer.")) and not head:
                ledger.drop(name, "of no use without the rest of the LM head")
            elif name.startswith(f"{root}binary_head.") and not architecture.pair_head:
                ledger.drop(name, "of no use without a pooler")
        for part in ("weight", "bias"):
            ledger.drop_copy(f"{root}lm_head.output_layer.{part}", f"{root}output_layer.{part}")
        ledger.drop_copy(f"{root}word_embeddings.weight", words)
        if head and head.tied:
            ledger.drop_copy(f"{root}output_layer.weight", words)
        by_token = (words, f"{root}lm_head.bias", f"{root}output_layer.bias", f"{root}output_layer.weight")
        self._checkpoint.drop_padding(by_token, rows, tokens)

    def table(self) -> Table:
        qkv = Interleaved(self._ranks if self._is_legacy else self._heads)
        gain = MinusOne() if self._gains_are_less_one() else Rule()
        if self._is_mcore:
            rows = names.mcore_bert(qkv, gain, self._norm_first, old_names=self._has("lm_head.layernorm."))
        else:
            rows = names.classic_bert(qkv, gain, old_names=self._encoder == "transformer")
        return within("", self._root, rows)

    def _stack(self, vocabulary: int) -> Stack:
        settings = self._settings
        layers, width = self._checkpoint.layers(), settings.count("hidden_size")
        if self._heads % self._ranks:
            raise HubconvError(f"The config gives {self._heads} heads, which {self._ranks} ranks cannot share.")
        if self._is_mcore:
            is_tanh = settings.switch("bias_activation_fusion", True) | settings.switch("openai_gelu", False)
        else:
            is_tanh = settings.switch("bias_gelu_fusion", True)  # the fused kernel has the tanh form
        token_types = f"{self._body}embedding.tokentype_embeddings.weight"
        return Stack(
            vocabulary=vocabulary,
            positions=settings.count("max_position_embeddings"),
            token_types=2 if token_types in self._ledger else 0,
            layers=layers,
            width=width,
            heads=self._heads,
            mlp_width=settings.count("ffn_hidden_size", 4 * width),
            activation="gelu_tanh" if is_tanh else "gelu",
            epsilon=settings.fraction("layernorm_epsilon", 1e-5),
            norm_first=self._norm_first,
            embedding_norm=not self._norm_first,
            final_norm=self._has(f"{self._encoder}.final_layernorm."),
            dropout=settings.fraction("hidden_dropout", 0.1),
            attention_dropout=settings.fraction("attention_dropout", 0.1) if self._is_mcore else 0.1,
        )

    def _note_refusals(self) -> None:
        settings = self._settings
        settings.allow("transformer_block_type", "pre_ln", "post_ln")
        settings.allow("activation", "gelu")
        settings.allow("normalization", "layernorm", "LayerNorm", "layernorm1p", "low_precision_layernorm")
        settings.allow("kv_channels", settings.count("hidden_size") // self._heads)
        if not self._is_mcore:
            settings.allow("position_embedding_type", "learned_absolute")
            return
        settings.allow("num_query_groups", self._heads)
        settings.allow("bias", True)
        settings.allow("mcore_customization_config", {})
        for key in _MCORE_EXTRAS:
            settings.allow(key, False)
        if not self._norm_first and settings.count("pipeline_model_parallel_size", 1) > 1:
            settings.refusals.append(
                "pipeline_model_parallel_size is above 1, where mcore's post-LN BERT normalises again at each stage"
            )

    def _gains_are_less_one(self) -> bool:
        # `normalization` reached the BERT model during the candidates for 1.23, and that release itself lacks it.
        is_honoured = not re.match(r"1\.(?!23\.0rc)", self._settings.text("nemo_version"))
        is_1p = self._settings.text("normalization") == "layernorm1p"
        is_centred = self._is_mcore and self._settings.switch("layernorm_zero_centered_gamma", False)
        return is_honoured and (is_1p or is_centred)

    def _check_padding(self, rows: int, tokens: int) -> None:
        if rows not in (tokens, padded := self._checkpoint.padded(tokens)):
            raise HubconvError(
                f"The vocabulary does not fit the weights: NeMo pads its {tokens} tokens to {padded} rows, "
                f"and the embedding has {rows}.\nName the vocabulary that the model was trained with, with --vocab."
            )

    def _has(self, module: str, prefix: str | None = None) -> bool:
        start = (self._body if prefix is None else prefix) + module
        return any(name.startswith(start) for name in self._ledger)
