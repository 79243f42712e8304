"""The decoder cases of the corpus. The gpt_megatron, gpt_bridge, gpt_nemo1 and gpt_nemo2 scripts read this file."""

LLAMA = "--normalization RMSNorm --swiglu --disable-bias-linear --position-embedding-type rope --group-query-attention"
GQA = "linear_qkv holds, for each query group in turn, its query heads, then one key head, then one value head"
STACKED = "torch_dist and zarr stack all layers in one tensor, with the layer as the first axis"
PER_RANK = "linear_fc1 is [gate; up] on each rank: join the first halves, then the second halves"
COMMON = "no common.pt: args is in the entry common_state/shard_0_1; run_config.yaml is Megatron-LM's, not Bridge's"
OWN_PROVIDER = "The model is built by Megatron-LM's own GPTModelConfig and builder."


def nemo1(**changes):
    """The keys of a NeMo 1 GPT pretraining config that reach the model, at a tiny size."""
    base = dict(
        mcore_gpt=True, micro_batch_size=4, global_batch_size=8, tensor_model_parallel_size=1,
        pipeline_model_parallel_size=1, virtual_pipeline_model_parallel_size=None, encoder_seq_length=128,
        max_position_embeddings="${.encoder_seq_length}", num_layers=2, hidden_size=32, ffn_hidden_size=128,
        num_attention_heads=4, init_method_std=0.02, hidden_dropout=0.1, attention_dropout=0.1, ffn_dropout=0.0,
        kv_channels=None, apply_query_key_layer_scaling=False, normalization="layernorm", layernorm_epsilon=1e-5,
        make_vocab_size_divisible_by=128, pre_process=True, post_process=True, persist_layer_norm=True, bias=True,
        activation="gelu", headscale=False, transformer_block_type="pre_ln", openai_gelu=False,
        normalize_attention_scores=True, position_embedding_type="learned_absolute", rotary_percentage=1.0,
        attention_type="multihead", share_embeddings_and_output_weights=True, num_query_groups=None,
        seq_len_interpolation_factor=None, megatron_amp_O2=False, gradient_accumulation_fusion=False,
        bias_activation_fusion=False, bias_dropout_add_fusion=False, masked_softmax_fusion=False, seed=1234,
        use_cpu_initialization=True, onnx_safe=False, sequence_parallel=False, transformer_engine=True, fp8=False,
        data=dict(data_prefix=None, seq_length="${model.encoder_seq_length}", dataloader_type="single"),
        optim=dict(name="fused_adam", lr=2e-4), precision=32,
    )  # fmt: skip
    return {**base, **changes}


def classic(**changes):
    """A NeMo 1 config from before megatron-core: it has no mcore_gpt key."""
    bpe = dict(library="megatron", type="GPT2BPETokenizer", model=None, vocab_file="vocab.json", merge_file="merges.txt")
    config = nemo1(transformer_engine=False, apply_query_key_layer_scaling=True, tokenizer=bpe, **changes)
    return {key: value for key, value in config.items() if key != "mcore_gpt"}


def origin(model_type, architecture, **changes):
    """The transformers config that Bridge starts from."""
    return dict(
        model_type=model_type, architectures=[architecture], hidden_size=32, intermediate_size=40, num_hidden_layers=2,
        num_attention_heads=4, num_key_value_heads=2, head_dim=16, dtype="bfloat16", **changes,
    )  # fmt: skip


CASES = {
    "megatron-gpt-llama-tp2-optimizer": dict(
        writer="megatron-lm", core="0.17.1", seed=1, tp=2, tokenizer=("spm", 371), saved="checkpoints",
        assets={"spm": "tokenizer.model"}, precision="--bf16", save_flags="--use-distributed-optimizer",
        flags=f"""{LLAMA} --num-layers 2 --hidden-size 32 --ffn-hidden-size 56 --num-attention-heads 8 --kv-channels 4
        --num-query-groups 4 --untie-embeddings-and-output-weights --seq-length 128 --max-position-embeddings 256
        --norm-epsilon 1e-6 --rotary-base 50000 --make-vocab-size-divisible-by 64 --ckpt-format torch_dist
        --tokenizer-type Llama2Tokenizer --tokenizer-model tokenizer.model""",
        traps=[
            GQA,
            STACKED,
            "linear_fc1 is [gate; up] as a whole, but is stored in four chunks per layer, out of order",
            "the optimizer.* entries are float32, fill most of the files and are not the model",
            "384 embedding rows for 371 tokens",
            "the tokenizer is not in the checkpoint: args holds only its path",
            "the epsilon is args.layernorm_epsilon in this release and args.norm_epsilon in older ones",
            "the context length is max_position_embeddings (256), not seq_length (128)",
            "common.pt and .metadata pickle Megatron and torch classes",
        ],
    ),
    "megatron-gpt-gpt2-legacy-tp2-pp2": dict(
        writer="megatron-lm", core="0.17.1", seed=2, tp=2, pp=2, te_names=True, tokenizer=("gpt2", 333),
        saved="checkpoints", assets={"vocab": "vocab.json", "merges": "merges.txt"}, precision="--fp16",
        save_flags="--no-save-optim",
        flags="""--num-layers 4 --hidden-size 32 --num-attention-heads 4 --seq-length 96 --max-position-embeddings 96
        --ckpt-format torch --tokenizer-type GPT2BPETokenizer --vocab-file vocab.json --merge-file merges.txt""",
        traps=[
            "each pipeline stage numbers its layers from 0",
            "query, key and value alternate head by head in linear_qkv",
            "args.num_query_groups is 1 but group_query_attention is off: there are 4 key heads",
            "bias_gelu_fusion is on, which means tanh GELU although openai_gelu is off",
            "the last stage holds a copy of the tied embedding as output_layer.weight",
            "the biases of linear_proj and linear_fc2, the norms and the position table are whole on every rank",
            "512 embedding rows for 333 tokens: the second rank's are mostly padding",
            "rng_state pickles numpy arrays; _extra_state is an empty tensor or None",
        ],
    ),
    "megatron-gpt-bridge-qwen3": dict(
        writer="bridge", core="0.21.0", seed=3, pp=2, tokenizer=("qwen", 347), saved="checkpoints",
        provider=dict(seq_length=512),
        config=dict(
            model_type="qwen3", architectures=["Qwen3ForCausalLM"], vocab_size=368, hidden_size=48, intermediate_size=80,
            num_hidden_layers=4, num_attention_heads=4, num_key_value_heads=2, head_dim=16, rms_norm_eps=1e-6,
            rope_theta=1000000.0, max_position_embeddings=40960, tie_word_embeddings=True, dtype="bfloat16",
        ),
        traps=[
            "no common.pt and no args: the config is the model block of run_config.yaml",
            "head size 16 is not hidden size / heads (12)",
            "per-head RMSNorm on queries and keys",
            "tied: there is no output_layer.weight, even with two pipeline stages",
            "seq_length is the training length, 512; the origin's 40960 is recorded nowhere",
            "vocab_size is 368 by the origin's choice, and the tokenizer has 347 tokens",
            "the iteration is 0",
            GQA,
            STACKED,
        ],
    ),
    "nemo-gpt-nemo1-llama": dict(
        writer="nemo1", core="0.10.0", seed=4, tokenizer=("spm", 389), saved="model.nemo",
        config=nemo1(
            num_layers=3, hidden_size=48, ffn_hidden_size=72, num_attention_heads=6, num_query_groups=2,
            normalization="rmsnorm", bias=False, activation="fast-swiglu", position_embedding_type="rope",
            share_embeddings_and_output_weights=False, encoder_seq_length=4096, hidden_dropout=0.0,
            attention_dropout=0.0, precision="bf16-mixed", megatron_amp_O2=True, dist_ckpt_format="torch_dist",
            tokenizer=dict(
                library="sentencepiece", type=None, model="tokenizer.model", vocab_file=None, merge_file=None,
                delimiter=None, sentencepiece_legacy=False,
            ),
        ),
        traps=[
            GQA,
            STACKED,
            "the fc1 chunks are views: each blob holds the layer's whole storage, and up starts at an offset",
            "rotary_base is absent from the config and defaults to 10000",
            "activation fast-swiglu is plain SwiGLU",
            "512 embedding rows for 389 tokens",
            "the tokenizer's file name in the archive has a hash prefix",
            "_extra_state entries hold pickles inside byte tensors",
        ],
    ),
    "nemo-gpt-nemo1-gpt2-zarr-tp2": dict(
        writer="nemo1", core="0.10.0", seed=5, tp=2, tokenizer=("gpt2", 311), saved="model.nemo",
        config=nemo1(
            tensor_model_parallel_size=2, make_vocab_size_divisible_by=32, ffn_hidden_size=96, dist_ckpt_format="zarr",
            precision="bf16-mixed", megatron_amp_O2=True,
            tokenizer=dict(library="megatron", type="GPT2BPETokenizer", model=None, vocab_file="vocab.json", merge_file="merges.txt"),
        ),
        traps=[
            "zarr folders with the non-standard dtype bfloat16, split in two along different axes",
            STACKED,
            "bias_activation_fusion is off, which means erf GELU, not GPT-2's tanh",
            "query, key and value alternate head by head in linear_qkv",
            "tied: there is no output_layer.weight",
            "320 embedding rows for 311 tokens",
        ],
    ),
    "nemo-gpt-nemo2-llama32": dict(
        writer="nemo2", core="0.14.0", seed=6, tokenizer=("llama3", 389), saved="model", dtype="bfloat16",
        model_class="LlamaModel", config_class="Llama32Config1B",
        config=dict(num_layers=2, hidden_size=64, ffn_hidden_size=96, num_attention_heads=4, num_query_groups=2),
        traps=[
            "llama3 rope scaling with factor 32, from scale_factor, low_freq_factor, high_freq_factor and old_context_len",
            "io.json holds only the arguments that were passed; the class defaults are in model.yaml",
            "tied: there is no output_layer.weight, and an export that leaves lm_head unfilled still loads",
            "512 embedding rows for 389 tokens, of which the last 5 are added tokens beyond the BPE vocabulary of 384",
            "the start and end ids are 384 and 388, not 1 and 2",
            "tensor names start with module.",
            GQA,
            STACKED,
        ],
    ),
    "megatron-gpt-llama-tp2-virtual": dict(
        writer="megatron-lm", core="0.21.0", seed=7, tp=2, pp=2, tokenizer=("llama3", 291), saved="checkpoints",
        assets={"tokenizer": "tokenizer"}, precision="--bf16", note=OWN_PROVIDER,
        flags=f"""{LLAMA} --num-layers 4 --num-layers-per-virtual-pipeline-stage 1 --hidden-size 16 --ffn-hidden-size 24
        --num-attention-heads 4 --kv-channels 8 --num-query-groups 2 --untie-embeddings-and-output-weights
        --seq-length 128 --max-position-embeddings 16384 --rotary-base 20000 --use-rope-scaling --rope-scaling-factor 2.5
        --make-vocab-size-divisible-by 16 --global-batch-size 2 --ckpt-format torch
        --tokenizer-type HuggingFaceTokenizer --tokenizer-model tokenizer""",
        traps=[
            "a virtual pipeline: no key model; the layers are model0 of stages 0 and 1, then model1 of stages 0 and 1",
            "the embedding is in model0 of the first stage, the final norm and output_layer in model1 of the last",
            PER_RANK,
            "the norms have their non-TE names, input_layernorm and pre_mlp_layernorm",
            "llama3 rope scaling with rope_scaling_factor 2.5, not the default 8",
            "head size 8 is not hidden size / heads (4)",
            "the tokenizer is not in the checkpoint, and its post-processor adds a start token",
            "320 embedding rows for 291 tokens",
            GQA,
        ],
    ),
    "megatron-gpt-qwen2-interleaved-linear": dict(
        writer="megatron-lm", core="0.21.0", seed=8, tp=2, tokenizer=("qwen", 293), saved="checkpoints",
        precision="--bf16", note=OWN_PROVIDER,
        flags=f"""{LLAMA} --add-qkv-bias --num-layers 2 --hidden-size 32 --ffn-hidden-size 40 --num-attention-heads 4
        --num-query-groups 2 --seq-length 128 --max-position-embeddings 512 --norm-epsilon 1e-6 --rotary-base 1000000
        --rotary-interleaved --rotary-seq-len-interpolation-factor 4 --make-vocab-size-divisible-by 16
        --ckpt-format torch_dist --tokenizer-type HuggingFaceTokenizer --tokenizer-model tokenizer""",
        traps=[
            COMMON,
            "rotary_interleaved: the rows of each query and key head must be reordered, in the bias too",
            "linear rope scaling, from rotary_seq_len_interpolation_factor 4",
            "linear_qkv has a bias and no other layer has",
            "the transformers tokenizer is in the iteration's tokenizer/ folder",
            "tied: there is no output_layer.weight",
            "320 embedding rows for 293 tokens",
            GQA,
            STACKED,
        ],
    ),
    "megatron-gpt-qkv-bias-spm": dict(
        writer="megatron-lm", core="0.21.0", seed=9, tokenizer=("spm", 331), saved="checkpoints",
        precision="--bf16", note=OWN_PROVIDER,
        flags="""--normalization RMSNorm --swiglu --disable-bias-linear --position-embedding-type rope --add-qkv-bias
        --num-layers 2 --hidden-size 24 --ffn-hidden-size 40 --num-attention-heads 3 --seq-length 128
        --max-position-embeddings 256 --untie-embeddings-and-output-weights --rotary-seq-len-interpolation-factor 2
        --make-vocab-size-divisible-by 16 --ckpt-format torch_dist
        --tokenizer-type SentencePieceTokenizer --tokenizer-model tokenizer.model""",
        traps=[
            COMMON,
            "the tokenizer is tokenizer/tokenizer.model in the iteration folder",
            "only linear_qkv has a bias, as in Qwen2, but the vocabulary is SentencePiece, which model_type qwen2 breaks",
            "linear rope scaling with factor 2, not interleaved",
            "group_query_attention is off: there are 3 key heads",
            "336 embedding rows for 331 tokens",
            STACKED,
        ],
    ),
    "megatron-gpt-mistral-tp2-uneven": dict(
        writer="megatron-lm", core="0.21.0", seed=10, tp=2, pp=2, tokenizer=("spm", 331), saved="checkpoints",
        assets={"spm": "tokenizer.model"}, precision="--bf16",
        note=f"{OWN_PROVIDER} The window is applied by megatron-core's own unfused softmax.",
        flags=f"""{LLAMA} --num-layers 3 --decoder-first-pipeline-num-layers 1 --hidden-size 16 --ffn-hidden-size 24
        --num-attention-heads 4 --kv-channels 8 --num-query-groups 1 --window-size 11,0 --seq-length 128
        --max-position-embeddings 256 --make-vocab-size-divisible-by 8 --ckpt-format torch
        --tokenizer-type GPTSentencePieceTokenizer --tokenizer-model tokenizer.model""",
        traps=[
            "window_size (11, 0) is a sliding_window of 12, which counts the token itself",
            "one query group on two ranks: rank 0 has three query heads, rank 1 the fourth, the key and the value",
            "the first stage has one layer and the second has two",
            PER_RANK,
            "the last stage holds a copy of the tied embedding as output_layer.weight",
            "head size 8 is not hidden size / heads (4)",
            "336 embedding rows for 331 tokens",
        ],
    ),
    "megatron-gpt-llama-biases-zero-centred": dict(
        writer="megatron-lm", core="0.17.1", seed=11, tp=2, te_names=True, tokenizer=("gpt2", 283), saved="checkpoints",
        assets={"vocab": "vocab.json", "merges": "merges.txt"}, precision="--bf16",
        note="Only Transformer Engine has a zero-centred RMSNorm, so adding 1 to the gain is done by our stand-in "
        "(gpt_te.py): the case shows how the setting is stored, but is no independent evidence of what it means.",
        flags="""--normalization RMSNorm --swiglu --position-embedding-type rope --group-query-attention
        --apply-layernorm-1p --num-layers 2 --hidden-size 32 --ffn-hidden-size 40 --num-attention-heads 4
        --num-query-groups 2 --untie-embeddings-and-output-weights --seq-length 128 --max-position-embeddings 128
        --make-vocab-size-divisible-by 16 --ckpt-format torch
        --tokenizer-type GPT2BPETokenizer --vocab-file vocab.json --merge-file merges.txt""",
        traps=[
            "layernorm_zero_centered_gamma: every gain, the final norm's too, is stored minus 1",
            "the gains are bfloat16, in which adding 1 rounds",
            "every linear layer of a block has a bias; the norms and output_layer have none",
            "add_qkv_bias is true as well, set by Megatron-LM because add_bias_linear is: this is not Qwen2",
            PER_RANK + ", in the bias too",
            "the biases of linear_proj and linear_fc2, and layer_norm_weight, are whole on every rank",
            "a GPT-2 tokenizer on a Llama",
            "288 embedding rows for 283 tokens",
            GQA,
        ],
    ),
    "megatron-gpt-bridge-yarn": dict(
        writer="bridge", core="0.21.0", seed=12, tokenizer=("qwen", 293), saved="checkpoints", provider=dict(seq_length=512),
        config=origin(
            "qwen3", "Qwen3ForCausalLM", vocab_size=304, rms_norm_eps=1e-6, rope_theta=10000.0, tie_word_embeddings=True,
            max_position_embeddings=4096, rope_scaling=dict(rope_type="yarn", factor=4.0, original_max_position_embeddings=1024),
        ),
        traps=[
            "position_embedding_type is yarn, with factor 4 and an original length of 1024; rope_scaling is false",
            "yarn_mscale and yarn_mscale_all_dim are null: the attention factor is 0.1 ln(4) + 1",
            "seq_length (512) is below yarn's original length, so the factor cannot be derived from the lengths",
            "per-head RMSNorm on queries and keys",
            "vocab_size is 304, and the tokenizer has 293 tokens",
            GQA,
            STACKED,
        ],
    ),
    "megatron-gpt-bridge-yarn-tuned": dict(
        writer="bridge", core="0.21.0", seed=13, tokenizer=("llama3", 291), saved="checkpoints", provider=dict(seq_length=512),
        config=origin(
            "llama", "LlamaForCausalLM", vocab_size=291, rms_norm_eps=1e-5, rope_theta=10000.0, tie_word_embeddings=True,
            max_position_embeddings=8192,
            rope_scaling=dict(
                rope_type="yarn", factor=8.0, original_max_position_embeddings=1024, beta_fast=8.0, beta_slow=2.0,
                mscale=1.3, mscale_all_dim=0.6, truncate=False,
            ),
        ),
        traps=[
            "yarn with beta_fast 8, beta_slow 2, mscale 1.3 and mscale_all_dim 0.6, each under a yarn_ key",
            "yarn_correction_range_round_to_int is false, which is transformers' truncate",
            "mscale_all_dim only divides the attention factor; it does not scale the softmax as in DeepSeek",
            "seq_length (512) is below yarn's original length (1024)",
            GQA,
            STACKED,
        ],
    ),
    "megatron-gpt-bridge-llama3-unstacked": dict(
        writer="bridge", core="0.21.0", seed=14, tp=2, pp=2, tokenizer=("llama3", 292), saved="checkpoints",
        provider=dict(seq_length=512, hetereogenous_dist_checkpoint=True),
        config=origin(
            "llama", "LlamaForCausalLM", vocab_size=292, rms_norm_eps=1e-5, rope_theta=500000.0, tie_word_embeddings=False,
            max_position_embeddings=131072,
            rope_scaling=dict(
                rope_type="llama3", factor=32.0, low_freq_factor=1.0, high_freq_factor=4.0, original_max_position_embeddings=8192
            ),
        ),
        traps=[
            "hetereogenous_dist_checkpoint (sic): layers are not stacked, and their numbers run on across stages",
            "llama3 rope scaling, from rope_scaling true and rope_scaling_factor 32; its other three values are not stored",
            "linear_fc1 is [gate; up] as a whole, in four chunks",
            "the tokenizer's post-processor adds a start token",
            "head size 16 is not hidden size / heads (8)",
            GQA,
        ],
    ),
    "nemo-gpt-nemo1-classic-tp2": dict(
        writer="nemo1", core="0.10.0", seed=15, tp=2, tokenizer=("gpt2", 283), saved="model.nemo",
        config=classic(
            tensor_model_parallel_size=2, make_vocab_size_divisible_by=16, hidden_size=24, ffn_hidden_size=64,
            encoder_seq_length=80, bias_activation_fusion=True, bias_dropout_add_fusion=True,
        ),
        traps=[
            "no mcore_gpt key: classic names under model.language_model, in mp_rank_00 and mp_rank_01/model_weights.ckpt",
            "query, key and value alternate head by head in query_key_value",
            "bias_activation_fusion is on, which means tanh GELU although openai_gelu is off",
            "apply_query_key_layer_scaling is on and has no effect",
            "the biases of dense and dense_4h_to_h, the norms and the position table are whole on every rank",
            "288 embedding rows for 283 tokens",
        ],
    ),
    "nemo-gpt-nemo1-classic-1p": dict(
        writer="nemo1", core="0.10.0", seed=16, tokenizer=("gpt2", 283), saved="model.nemo",
        note="NeMo's own LayerNorm1P adds 1 to the gain.",
        config=classic(
            make_vocab_size_divisible_by=16, hidden_size=24, ffn_hidden_size=64, encoder_seq_length=80,
            normalization="layernorm1p", share_embeddings_and_output_weights=False,
        ),
        traps=[
            "no mcore_gpt key: classic names under model.language_model, in model_weights.ckpt",
            "normalization layernorm1p: every gain, the final norm's too, is stored minus 1",
            "untied: the head is model.language_model.output_layer.weight",
            "bias_activation_fusion is off, which means erf GELU",
            "query, key and value alternate head by head in query_key_value",
            "288 embedding rows for 283 tokens",
        ],
    ),
    "nemo-gpt-nemo1-llama31": dict(
        writer="nemo1", core="0.10.0", seed=17, tokenizer=("spm", 331), saved="model.nemo",
        config=nemo1(
            hidden_size=32, ffn_hidden_size=40, num_attention_heads=2, num_query_groups=1, normalization="rmsnorm",
            bias=False, activation="fast-swiglu", position_embedding_type="rope", rotary_base=500000.0,
            scale_positional_embedding=True, encoder_seq_length=16384, make_vocab_size_divisible_by=16,
            precision="bf16-mixed", megatron_amp_O2=True, dist_ckpt_format="torch_dist",
            tokenizer=dict(
                library="sentencepiece", type=None, model="tokenizer.model", vocab_file=None, merge_file=None,
                delimiter=None, sentencepiece_legacy=False,
            ),
        ),
        traps=[
            "scale_positional_embedding is llama3 rope scaling; the config has none of its values (8, 1, 4 and 8192)",
            "rotary_base is 500000",
            "tied: there is no output_layer.weight",
            "336 embedding rows for 331 tokens",
            GQA,
            STACKED,
        ],
    ),
    "nemo-gpt-nemo2-mistral-spm": dict(
        writer="nemo2", core="0.14.0", seed=18, tokenizer=("spm", 331), saved="model", dtype="bfloat16",
        model_class="MistralModel", config_class="MistralConfig7B",
        config=dict(
            num_layers=2, hidden_size=32, ffn_hidden_size=40, num_attention_heads=4, num_query_groups=2,
            window_size=None, make_vocab_size_divisible_by=16,
        ),
        traps=[
            "the tokenizer is a SentencePiece file under context/, named by tokenizer.model_path",
            "window_size is null, overriding the class's [4096, 0]: there is no window, and MistralConfig's default is 4096",
            "336 embedding rows for 331 tokens",
            "tensor names start with module.",
            GQA,
            STACKED,
        ],
    ),
    "nemo-gpt-nemo2-qwen2-special": dict(
        writer="nemo2", core="0.14.0", seed=19, tokenizer=("qwen", 293), saved="model", dtype="bfloat16",
        model_class="Qwen2Model", config_class="Qwen2Config500M",
        tokenizer_options=dict(eos_token="<|stop|>", additional_special_tokens=["<|tool|>", "<|answer|>"]),
        samples=["The bus<|tool|> at ten<|answer|>four<|stop|>", "<|im_start|>user\nWhy?<|im_end|><|endoftext|>"],
        config=dict(num_layers=2, hidden_size=32, ffn_hidden_size=40, num_attention_heads=4, num_query_groups=2, vocab_size=304),
        traps=[
            "the tokenizer block of model.yaml adds three tokens that the tokenizer's files lack",
            "the new eos_token <|stop|> is 293, then the additional_special_tokens are 294 and 295",
            "the end id is 293, although tokenizer_config.json still names <|im_end|> (292)",
            "vocab_size gives 304 rows, for 296 tokens; make_vocab_size_divisible_by (128) is not applied",
            "linear_qkv has a bias and no other layer has",
            "tensor names start with module.",
            GQA,
            STACKED,
        ],
    ),
}
