"""Writes the NeMo 2 decoder cases with NeMo's own llm models and ModelConnector (the path of import_ckpt), on a CPU.

    python gpt_nemo2.py gpt_cases.py OUTPUT_DIR [CASE ...]

Linux, Python 3.11, the CPU build of torch:
    pip install torch==2.13.0 numpy==1.26.4 nemo-toolkit==2.5.3 lightning==2.4.0 fiddle==0.3.1 hydra-core==1.3.2 \\
        omegaconf==2.3.0 transformers==4.53.3 tokenizers==0.21.4 sentencepiece==0.2.3 safetensors==0.8.0 \\
        einops==0.8.2 cloudpickle==3.1.3 datasets==3.6.0 pyarrow==20.0.0 peft==0.22.0 torchmetrics==1.9.0 \\
        wandb==0.32.0 webdataset==1.0.2 ijson==3.6.0 zarr==2.18.7 tensorstore==0.1.71 psutil==7.2.2 h5py==3.16.0 \\
        tiktoken==0.14.0 matplotlib==3.11.2 rich==15.0.0 inquirerpy==0.3.4 catalogue==2.0.10 fabric==3.2.3 \\
        torchx==0.7.0 typer==0.35.0 toml==0.10.2
    pip install --no-deps megatron-core==0.14.0 nemo-run==0.11.1
"""

import shutil
from pathlib import Path

import gpt_cpu
import gpt_common
import torch
from megatron.core import tensor_parallel

gpt_cpu.ABSENT.update(["nemo.lightning.one_logger_callback", "leptonai"])  # telemetry and a cloud client
gpt_cpu.SUPPLIED["OneLoggerNeMoCallback"] = type("Silent", (), {"update_config": gpt_cpu.nothing})

from nemo import lightning
from nemo.collections import llm
from nemo.collections.common.tokenizers import AutoTokenizer, SentencePieceTokenizer
from nemo.lightning import _strategy_lib, io

gpt_cpu.ABSENT.add("nemo.collections.llm.modelopt")  # idle for an unquantised model
for hook in ("set_modelopt_spec_if_exists_in_ckpt", "restore_modelopt_state", "save_modelopt_state"):
    gpt_cpu.SUPPLIED[hook] = gpt_cpu.nothing
GPU_KERNELS = dict(persist_layer_norm=False, masked_softmax_fusion=False, apply_rope_fusion=False)

io.pl._fix_tensors_device = lambda checkpoint: checkpoint  # moves loaded tensors between GPUs
_setup = lightning.MegatronStrategy.setup_distributed  # skips its groups when the ranks are already joined
lightning.MegatronStrategy.setup_distributed = lambda self: (
    _setup(self),
    _strategy_lib.init_model_parallel(self.model),
)


def trainer_for(case, **options):
    strategy = lightning.MegatronStrategy(
        tensor_model_parallel_size=case.get("tp", 1), ckpt_save_optimizer=False, always_save_context=True, **options
    )
    return lightning.Trainer(devices=case.get("tp", 1), accelerator="cpu", strategy=strategy, logger=False)


def save(case):
    dtype = getattr(torch, case["dtype"])
    settings = dict(bf16=dtype == torch.bfloat16, params_dtype=dtype, use_cpu_initialization=True)
    config = getattr(llm, case["config_class"])(**case["config"], **settings, **GPU_KERNELS)
    spm = case["tokenizer"][0] == "spm"
    kind, path = (
        (SentencePieceTokenizer, "tokenizer.model")
        if spm
        else (AutoTokenizer, shutil.copytree("tokenizer", "nemo_tokenizer"))
    )
    tokenizer = kind(path, **case.get("tokenizer_options", {}))
    model = getattr(llm, case["model_class"])(config, tokenizer=tokenizer)
    connector = io.ModelConnector(case["saved"])
    trainer = connector.nemo_setup(model, trainer_for(case))
    model.module.to_empty(device="cpu").to(dtype)
    gpt_common.randomise([model.module], case["seed"], config.share_embeddings_and_output_weights)
    connector.nemo_save(case["saved"], trainer)


def run(case):
    trainer = trainer_for(case, ddp="pytorch", setup_optimizers=False)
    model, _ = io.ModelConnector(case["saved"]).nemo_load(Path(case["saved"]), trainer)
    body, tokenizer = model, model.tokenizer
    while hasattr(body, "module"):
        body = body.module
    tensor_parallel.model_parallel_cuda_manual_seed(1)
    body.float()
    body.config.bf16, body.config.params_dtype = False, torch.float32
    for module in body.modules():
        if hasattr(module, "input_in_bf16"):
            module.input_in_bf16 = module.input_in_float16 = False
    pieces = gpt_common.pieces(tokenizer.tokenizer, tokenizer.vocab_size)
    gpt_common.record([body], body.config.hidden_size, tokenizer.text_to_ids, pieces, tokenizer.eos_id)


def describe(case):
    return (
        f"NeMo's {case['config_class']} at a tiny size, saved by ModelConnector.nemo_save (model.yaml and io.json "
        "included), loaded again by nemo_load, widened to float32 and run by megatron-core, one CPU process per rank "
        "(gloo). CUDA device, stream and RNG calls do nothing (gpt_cpu.py); GPU-only fusions are off; the layers are "
        "megatron-core's local spec, NeMo's own choice without Transformer Engine, so _extra_state holds None; "
        "ModelOpt and telemetry are import placeholders."
    )


if __name__ == "__main__":
    packages = ["nemo_toolkit", "megatron-core", "torch", "transformers"]
    gpt_common.main({"nemo2": (save, run, describe)}, lambda case: packages)
