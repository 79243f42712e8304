"""A transformers model, laid out as a Megatron run, comes back bit for bit."""

import json
import os
import random
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file

import hubconv
from hubconv.formats.megatron.run.rotary import Rotary
from hubconv.formats.runner import Profile
from hubconv.verification.positions import check_positions
from support.corpus import Case
from support.megatron import save_run

TOKENIZER = Case("megatron-gpt-bridge-qwen3").source / "iter_0000000" / "tokenizer"
LLAMA_3 = {
    "rope_type": "llama3",
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}


def assert_comes_back(config, weights, tokenizer, ranks, **options):
    run = save_run(Path("run"), config, weights, ranks)
    result = hubconv.convert("megatron-gpt", source=run, tokenizer=tokenizer, out="out", **options)
    assert result.report.passed
    back = {name: tensor for file in result.folder.glob("*.safetensors") for name, tensor in load_file(file).items()}
    assert back.keys() == weights.keys()
    tokens = json.loads((result.folder / "config.json").read_bytes())["vocab_size"]
    for name, tensor in weights.items():
        wanted = tensor[:tokens] if len(tensor) == config.vocab_size else tensor
        assert back[name].dtype == wanted.dtype
        assert torch.equal(back[name].view(torch.uint8), wanted.contiguous().view(torch.uint8)), name
    return result.folder


def stored(model):
    is_tied = model.config.tie_word_embeddings
    return {name: tensor for name, tensor in model.state_dict().items() if not (is_tied and name == "lm_head.weight")}


@pytest.mark.parametrize("seed", range(9))
def test_random_models(seed):
    pick, kind = random.Random(seed).choice, ("llama", "qwen2", "gpt2")[seed % 3]
    sizes = {"vocab_size": 347, "num_hidden_layers": pick([1, 11]), "hidden_size": 32, "num_attention_heads": 4}
    if kind != "gpt2":
        scaling = pick([{"rope_type": "default"}, LLAMA_3 | {"factor": 16.0}]) | {"rope_theta": pick([1e4, 5e5])}
        sizes |= {"num_key_value_heads": pick([1, 2, 4]), "intermediate_size": 40, "head_dim": pick([4, 8, 12])}
        sizes |= {"rope_parameters": scaling, "max_position_embeddings": 9000}
    config = transformers.AutoConfig.for_model(kind, tie_word_embeddings=pick([True, False]), **sizes)
    torch.manual_seed(seed)
    dtype = pick([torch.float32, torch.bfloat16, torch.float16])
    shapes = stored(transformers.AutoModelForCausalLM.from_config(config))
    weights = {name: (tensor + 0.1 * torch.randn_like(tensor)).to(dtype) for name, tensor in shapes.items()}
    folder = assert_comes_back(config, weights, TOKENIZER, ranks=pick([1, 2, 4]), max_shard_size="20KB")
    assert len(list(folder.glob("model-*.safetensors"))) > 1


@pytest.mark.skipif("REAL_MODEL" not in os.environ, reason="REAL_MODEL names a downloaded Llama, Qwen2 or GPT-2")
def test_a_published_model():
    origin = os.environ["REAL_MODEL"]
    model, tokenizer = (
        auto.from_pretrained(origin) for auto in (transformers.AutoModelForCausalLM, transformers.AutoTokenizer)
    )
    ranks = 2 if model.config.num_attention_heads % 2 == 0 else 3
    again = transformers.AutoTokenizer.from_pretrained(assert_comes_back(model.config, stored(model), origin, ranks))
    assert (again.get_vocab(), again.chat_template) == (tokenizer.get_vocab(), tokenizer.chat_template)
    assert (again.bos_token_id, again.eos_token_id) == (tokenizer.bos_token_id, tokenizer.eos_token_id)


@pytest.mark.parametrize("channels", [48, 64, 80, 96, 128, 256])
def test_rounding_alone_never_fails_the_check_of_frequencies(channels):
    """At the sizes of real models, where a blend of two frequencies multiplies the error of each."""
    for base in (1e4, 5e4, 1e5, 5e5, 1e6, 5e6, 1e7):
        for factor in (2.0, 8.0, 16.0, 32.0):
            yarn = {"rope_type": "yarn", "original_max_position_embeddings": 4096}
            spellings = [
                ({"rope_type": "linear"}, {"seq_len_interpolation_factor": factor}),
                (LLAMA_3, {"scale_factor": factor}),
                (yarn, {"position_embedding_type": "yarn", "yarn_rotary_scaling_factor": factor}),
            ]
            for theirs, ours in spellings:
                parameters = theirs | {"rope_theta": base, "factor": factor}
                config = transformers.LlamaConfig(
                    head_dim=channels, rope_parameters=parameters, max_position_embeddings=2**17
                )
                found = transformers.models.llama.modeling_llama.LlamaRotaryEmbedding(config).inv_freq.tolist()
                wanted = Rotary((ours | {"rotary_base": base}).get, channels, is_nemo_1=False).frequencies
                profiles = (
                    Profile(ids={}, special={}, rows=0, positions=1, frequencies=side) for side in (wanted, found)
                )
                assert check_positions(*profiles).problems == [], parameters
