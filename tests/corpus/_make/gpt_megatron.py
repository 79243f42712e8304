"""Writes the Megatron-LM cases with Megatron-LM's own argument parser, model set-up and checkpoint code, on a CPU.

    python gpt_megatron.py gpt_cases.py OUTPUT_DIR [CASE ...]

Each case names the megatron-core release that writes it; a run makes those of the installed release. From 0.17
the wheel includes megatron.training. Linux, Python 3.11, the CPU build of torch. The wheels ask for Python 3.12,
but nothing that runs here needs it.

Both environments:
    pip install torch==2.13.0 numpy==2.4.6 packaging==26.4 einops==0.8.2 psutil==7.2.2 pyyaml==6.0.5 six==1.17.0 \\
        regex==2026.12.32 requests==2.34.2 safetensors==0.8.0 sentencepiece==0.2.3
megatron-core 0.17.1 adds:
    pip install transformers==4.57.6 tokenizers==0.22.2 omegaconf==2.4.0
megatron-core 0.21.0 adds:
    pip install transformers==5.23.0 tokenizers==0.23.3 omegaconf==2.3.1 triton==3.9.0 rich==15.0.0
Then, with VERSION 0.17.1 or 0.21.0 and SITE the environment's site-packages:
    pip install --no-deps --only-binary :all: --python-version 3.12 --platform manylinux_2_28_x86_64 \\
        --ignore-requires-python --target SITE megatron-core==VERSION

A case takes two rounds of one process per rank. The first randomises the model and calls `save_checkpoint`.
The second loads that checkpoint into a float32 model and records its logits.
"""

import functools
import sys
from importlib.metadata import version

import gpt_cpu
import gpt_common
import gpt_te
import torch
from megatron.core.enums import ModelType
from megatron.core.models.gpt import GPTModel
from megatron.core.models.gpt.gpt_layer_specs import get_gpt_layer_local_spec
from megatron.core.transformer import transformer_block
from megatron.core.transformer.identity_op import IdentityOp
from megatron.core.utils import unwrap_model
from megatron.training import arguments, checkpointing, get_args, get_tokenizer, initialize, training

NEW = not version("megatron-core").startswith("0.17.")
ITERATION = 20
FLAGS = """--micro-batch-size 1 --global-batch-size 1 --train-iters 100 --lr 1e-4 --mock-data --save-interval 20
--distributed-backend gloo --transformer-impl local --use-cpu-initialization --no-one-logger --no-persist-layer-norm
--no-masked-softmax-fusion --no-gradient-accumulation-fusion --no-rope-fusion --eval-iters 0 --eval-interval 100"""

initialize._compile_dependencies = gpt_cpu.nothing  # the C++ data loader
torch.cuda.device_count = lambda: 1  # with none, Megatron-LM skips its process groups


def build(te_names, pre_process, post_process, vp_stage=None, config=None, pg_collection=None):
    """The wheel of 0.17 has no model provider, so this passes the arguments on to GPTModel."""
    args = get_args()
    config = config or arguments.core_transformer_config_from_args(args)
    spec = get_gpt_layer_local_spec(qk_layernorm=args.qk_layernorm, normalization=args.normalization)
    if te_names:
        te, block = gpt_te.layers(lambda: torch.empty(0, dtype=torch.uint8)), spec.submodules
        attention, mlp = block.self_attention.submodules, block.mlp.submodules
        block.input_layernorm = block.pre_mlp_layernorm = IdentityOp
        attention.linear_qkv = mlp.linear_fc1 = te["TELayerNormColumnParallelLinear"]
        attention.linear_proj = mlp.linear_fc2 = te["TERowParallelLinear"]
        attention.core_attention = te["TEDotProductAttention"]
        transformer_block.LayerNormImpl = te["TENorm"]  # the final norm
    same = {name: getattr(args, name) for name in ("position_embedding_type", "rotary_percent", "rotary_base")}
    return GPTModel(
        config, spec, args.padded_vocab_size, args.max_position_embeddings, pre_process, post_process,
        share_embeddings_and_output_weights=not args.untie_embeddings_and_output_weights,
        rope_scaling=args.use_rope_scaling, vp_stage=vp_stage, pg_collection=pg_collection, **same,
    )  # fmt: skip


def start(case, flags):
    sizes = f"--tensor-model-parallel-size {case.get('tp', 1)} --pipeline-model-parallel-size {case.get('pp', 1)}"
    sys.argv = ["pretrain_gpt.py", *f"{FLAGS} {sizes} {case['flags']} {flags}".split()]
    if not NEW:
        initialize.initialize_megatron(allow_no_cuda=True)
        return training.setup_model_and_optimizer(
            functools.partial(build, case.get("te_names")), ModelType.encoder_or_decoder
        )
    from megatron.training import argument_utils, global_vars

    args = arguments.parse_and_validate_args()
    config = argument_utils.pretrain_cfg_container_from_args(args, argument_utils.gpt_config_from_args(args))
    global_vars.set_run_config(config)
    groups = initialize.initialize_megatron(allow_no_cuda=True, training=True)
    return training.setup_model_and_optimizer(ModelType.encoder_or_decoder, cfg_container=config, pg_collection=groups)


def save(case):
    flags = (
        f"--save {case['saved']} {case.get('precision', '')} {case.get('save_flags', '--no-save-optim --no-save-rng')}"
    )
    model, optimizer, scheduler = start(case, flags)
    args = get_args()
    tied = not args.untie_embeddings_and_output_weights
    gpt_common.randomise(unwrap_model(model), case["seed"], tied, args.layernorm_zero_centered_gamma)
    optimizer.reload_model_params()
    if not args.no_save_optim:  # one step on random gradients fills Adam's moments
        for chunk in model:
            for parameter in chunk.parameters():
                parameter.main_grad.normal_(std=0.01, generator=torch.Generator().manual_seed(parameter.numel()))
        scheduler.step(1)
        assert optimizer.step()[0]
    if case.get("te_names"):
        args.transformer_impl = "transformer_engine"
    checkpointing.save_checkpoint(ITERATION, model, optimizer, scheduler, 0)


def run(case):
    model, _, _ = start(case, f"--load {case['saved']} --no-load-optim --no-load-rng --exit-on-missing-checkpoint")
    tokenizer = get_tokenizer()
    pieces = gpt_common.pieces(tokenizer._tokenizer.tokenizer, tokenizer.vocab_size)
    gpt_common.record(unwrap_model(model), get_args().hidden_size, tokenizer.tokenize, pieces, tokenizer.eod)


def describe(case):
    text = (
        "Saved by Megatron-LM's save_checkpoint with its own parsed args, loaded again by its load_checkpoint into a "
        "float32 model and run by megatron-core, one CPU process per rank (gloo). CUDA device, stream and RNG calls do "
        "nothing (gpt_cpu.py); GPU-only fusions are off; torch's norms and AdamW stand in for Apex's. "
    )
    if not NEW:
        text += "The model provider, which the wheel lacks, is ours and only passes args on to GPTModel. "
    if case.get("te_names"):
        return text + (
            "The layers are megatron-core's own non-TE layers under Transformer Engine's parameter names, with "
            "imitated _extra_state entries (gpt_te.py), and args.transformer_impl was set to match before saving."
        )
    if "distributed-optimizer" in case.get("save_flags", ""):
        text += "The optimizer state comes from one real step on random gradients. "
    return text + "The layers are megatron-core's local spec."


if __name__ == "__main__":
    gpt_common.main({"megatron-lm": (save, run, describe)}, lambda case: ["megatron-core", "torch", "transformers"])
