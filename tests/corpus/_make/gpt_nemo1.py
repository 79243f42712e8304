"""Writes the NeMo 1 decoder cases with NeMo's own MegatronGPTModel, save_to and restore_from, on a CPU.

    python gpt_nemo1.py gpt_cases.py OUTPUT_DIR [CASE ...]

The environment is the NeMo 2.1.0 one pinned in the header of nemo_make.py (Python 3.10, torch==2.5.1,
nemo-toolkit==2.1.0, megatron-core==0.10.0, transformers==4.46.3, tokenizers==0.20.3, zarr==2.18.3).
conda-forge's CPU build of torch 2.5.1 also serves, and is much smaller.
The Apex stand-ins come from nemo_cpu.py, and the Transformer Engine ones from gpt_te.py.
"""

import functools

import gpt_cpu
import nemo_cpu
import gpt_common
import gpt_te
import torch
from lightning.pytorch import Trainer
from megatron.core import parallel_state
from nemo.collections.nlp.models.language_modeling.megatron_gpt_model import MegatronGPTModel
from nemo.collections.nlp.parts.nlp_overrides import NLPDDPStrategy
from nemo.utils import logging
from omegaconf import OmegaConf, open_dict

logging.setLevel(logging.ERROR)
nemo_cpu.te_layers = functools.cache(lambda: gpt_te.layers(lambda: nemo_cpu.fp8_off_state(None)))
parallel_state.get_context_parallel_world_size = lambda: 1  # the classic model asks before NeMo has made its groups
torch.Tensor.type = gpt_cpu._type  # the classic softmax needs true type names, and no optimizer runs here


def trainer_for(case, precision):
    options = dict(logger=False, enable_checkpointing=False, precision=precision)
    return Trainer(devices=case.get("tp", 1), accelerator="cpu", strategy=NLPDDPStrategy(), **options)


def connect(model):
    model.trainer.strategy.connect(model)
    model.trainer.strategy.setup_distributed()


def save(case):
    config = OmegaConf.create({"model": case["config"]}).model
    model = MegatronGPTModel(config, trainer_for(case, config.precision))
    connect(model)
    chunks = model.get_model_module_list()
    gpt_common.randomise(
        chunks, case["seed"], config.share_embeddings_and_output_weights, config.normalization == "layernorm1p"
    )
    if config.megatron_amp_O2:
        model.to(dtype=model.torch_dtype)
    model.save_to(case["saved"])


def run(case):
    config = MegatronGPTModel.restore_from(case["saved"], trainer=trainer_for({}, 32), return_config=True)
    with open_dict(config):
        config.precision, config.megatron_amp_O2 = 32, False
    trainer = trainer_for(case, 32)
    model = MegatronGPTModel.restore_from(case["saved"], config, map_location="cpu", trainer=trainer)
    if not config.get("mcore_gpt"):  # restore_from makes the groups only for a distributed checkpoint
        connect(model)
    tokenizer = model.tokenizer
    pieces = gpt_common.pieces(tokenizer.tokenizer, tokenizer.vocab_size)
    gpt_common.record(
        model.get_model_module_list(), config.hidden_size, tokenizer.text_to_ids, pieces, tokenizer.eos_id
    )


def describe(case):
    if not case["config"].get("mcore_gpt"):
        return (
            "Saved by NeMo's MegatronGPTModel.save_to, loaded again by restore_from into a float32 model and run by "
            "NeMo's own pre-megatron-core layers, one CPU process per rank (gloo). The config given to NeMo was written "
            "by hand, with the model keys of NeMo's GPT pretraining config; a real one has more keys. CUDA device calls "
            "do nothing (gpt_cpu.py, nemo_cpu.py); GPU-only fusions are off; torch's layer norm stands in for Apex's; "
            "the context-parallel size is patched to answer 1."
        )
    return (
        "Saved by NeMo's MegatronGPTModel.save_to, loaded again by restore_from into a float32 model and run by "
        "megatron-core, one CPU process per rank (gloo). The config given to NeMo was written by hand, with the model "
        "keys of NeMo's GPT pretraining config; a real one has more keys. CUDA device calls do nothing (gpt_cpu.py, "
        "nemo_cpu.py); GPU-only fusions are off. The layers are megatron-core's own non-TE layers and torch's norms "
        "under Transformer Engine's parameter names, with imitated _extra_state entries (gpt_te.py)."
    )


if __name__ == "__main__":
    packages = ["nemo_toolkit", "megatron-core", "torch", "transformers"]
    gpt_common.main({"nemo1": (save, run, describe)}, lambda case: packages)
