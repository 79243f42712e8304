"""Writes the Megatron-Bridge cases with Bridge's own provider, save_megatron_model and load_megatron_model, on a CPU.

    python gpt_bridge.py gpt_cases.py OUTPUT_DIR [CASE ...]

Start from the megatron-core 0.21.0 environment of gpt_megatron.py, then:
    pip install accelerate==1.16.0 datasets==5.2.0 hydra-core==1.3.8 peft==0.22.0 tensorboard==2.22.0
    pip download --no-deps --only-binary :all: --python-version 3.12 megatron-bridge==0.8.0
    unzip megatron_bridge-0.8.0-py3-none-any.whl -d SITE
"""

import importlib.util
import sys

import gpt_cpu
import gpt_common
import megatron.training.training  # before the placeholders, so that megatron-core sees no Transformer Engine
import peft  # likewise
import torch
import transformers
from megatron.core import parallel_state, tensor_parallel
from megatron.core.models.common.embeddings import rotary_pos_embedding
from megatron.core.utils import unwrap_model

gpt_cpu.ABSENT.update(["transformer_engine", "modelopt"])
for hook in ("save_sharded_modelopt_state", "restore_modelopt_state"):  # idle for an unquantised model
    gpt_cpu.SUPPLIED[hook] = gpt_cpu.nothing
for package in ("megatron.bridge", "megatron.bridge.models", "megatron.bridge.models.qwen"):
    # Their __init__ files import every model family, and some of those need a GPU.
    sys.modules[package] = importlib.util.module_from_spec(importlib.util.find_spec(package))

from megatron.bridge.models import gpt_provider, t5_provider

vars(sys.modules["megatron.bridge.models"]).update(
    GPTModelProvider=gpt_provider.GPTModelProvider, T5ModelProvider=t5_provider.T5ModelProvider
)

import megatron.bridge.models.llama.llama_bridge  # importing a family registers it
import megatron.bridge.models.qwen.qwen3_bridge
from megatron.bridge.models.conversion.auto_bridge import AutoBridge
from megatron.bridge.training import model_load_save

GPU_KERNELS = "persist_layer_norm masked_softmax_fusion apply_rope_fusion gradient_accumulation_fusion".split()
gpt_provider.transformer_engine_layer_spec = gpt_provider.local_layer_spec
rotary_pos_embedding.torch = gpt_common.CpuTorch()  # yarn fills its cache while the model is built
torch.cuda.is_current_stream_capturing = lambda: False


def start(case):
    parallel_state.initialize_model_parallel(case.get("tp", 1), case.get("pp", 1))
    tensor_parallel.model_parallel_cuda_manual_seed(1)
    return dict(tensor_model_parallel_size=case.get("tp", 1), pipeline_model_parallel_size=case.get("pp", 1))


def save(case):
    config = transformers.AutoConfig.for_model(**case["config"])
    provider = AutoBridge.from_hf_config(config).to_megatron_provider(load_weights=False)
    for name, value in {**start(case), **dict.fromkeys(GPU_KERNELS, False), **case["provider"]}.items():
        setattr(provider, name, value)
    provider.finalize()
    model = provider.provide_distributed_model(wrap_with_ddp=False, use_cpu_initialization=True)
    gpt_common.randomise(unwrap_model(model), case["seed"], provider.share_embeddings_and_output_weights)
    model_load_save.save_megatron_model(model, case["saved"], hf_tokenizer_path="tokenizer")


def run(case):
    float32 = dict(bf16=False, params_dtype=torch.float32, pipeline_dtype=torch.float32)
    folder = f"{case['saved']}/iter_0000000"
    model = model_load_save.load_megatron_model(folder, use_cpu_init=True, mp_overrides={**start(case), **float32})
    tokenizer, chunks = model_load_save.load_tokenizer(folder), unwrap_model(model)
    pieces = gpt_common.pieces(tokenizer._tokenizer.tokenizer, tokenizer.vocab_size)
    gpt_common.record(chunks, chunks[0].config.hidden_size, tokenizer.tokenize, pieces, tokenizer.eod)


def describe(case):
    return (
        "Configured by AutoBridge from a transformers config, saved by Bridge's save_megatron_model (run_config.yaml "
        "included), loaded again by load_megatron_model into a float32 model and run by megatron-core, one CPU process "
        "per rank (gloo). CUDA device, stream and RNG calls do nothing (gpt_cpu.py); GPU-only fusions are off; "
        "megatron-core's local layer spec runs where the config names Transformer Engine's, so _extra_state holds None; "
        "Transformer Engine and ModelOpt are import placeholders. seq_length was lowered as a fine-tuning recipe does."
    )


if __name__ == "__main__":
    packages = ["megatron-bridge", "megatron-core", "torch", "transformers"]
    gpt_common.main({"bridge": (save, run, describe)}, lambda case: packages)
