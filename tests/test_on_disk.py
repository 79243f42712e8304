"""transformers computes the same with its matrices left on disk."""

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from hubconv.formats import blocks
from hubconv.formats.transformers.run.on_disk import Matrix, matrices_on_disk

pytestmark = pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")

SIZES = {"vocab_size": 101, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "eos_token_id": None}
LLAMA = {**SIZES, "intermediate_size": 56, "num_key_value_heads": 2}
MODELS = {
    "llama": ("llama", LLAMA),
    "tied": ("llama", {**LLAMA, "tie_word_embeddings": True}),
    "qwen3": ("qwen3", LLAMA),
    "gpt2": ("gpt2", SIZES),
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "_VALUES_AT_ONCE", 300)
    monkeypatch.setattr(blocks, "_MAPPED_AT_ONCE", 1100)


def saved(folder, name, dtype):
    """With matrices in `dtype`, and float32 vectors that it cannot hold."""
    torch.manual_seed(0)
    kind, sizes = MODELS[name]
    config = transformers.AutoConfig.for_model(kind, **sizes)
    transformers.AutoModelForCausalLM.from_config(config).to(dtype).save_pretrained(folder)
    tensors = load_file(folder / "model.safetensors")
    tensors = {
        key: (torch.randn(t.shape) / 4).to(dtype if t.ndim == 2 else torch.float32) for key, t in tensors.items()
    }
    save_file(tensors, folder / "model.safetensors")
    return tensors


def loaded(folder):
    with matrices_on_disk():
        return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", MODELS)
def test_it_computes_what_the_whole_model_does(tmp_path, name, dtype):
    saved(tmp_path, name, dtype)
    whole, model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32), loaded(tmp_path)
    assert all(isinstance(weight, Matrix) == (weight.ndim == 2) for weight in model.parameters())
    ids = torch.randint(101, (2, 40))
    with torch.inference_mode():
        torch.testing.assert_close(model(ids).logits, whole(ids).logits, atol=1e-5, rtol=0)
    assert model.generate(ids, max_new_tokens=4).equal(whole.generate(ids, max_new_tokens=4))


@pytest.mark.parametrize("change", [0, 1])
def test_a_second_copy_is_tied_only_if_it_is_equal(tmp_path, change):
    tensors = saved(tmp_path, "tied", torch.bfloat16)
    tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].clone()
    tensors["lm_head.weight"][-1, -1] += change
    save_file(tensors, tmp_path / "model.safetensors")
    model = loaded(tmp_path)
    assert (model.lm_head.weight is model.model.embed_tokens.weight) == (change == 0)


def test_a_parent_can_read_a_matrix_and_cannot_change_it(tmp_path):
    stored = saved(tmp_path, "llama", torch.bfloat16)["lm_head.weight"].float()
    weight = loaded(tmp_path).lm_head.weight
    with torch.no_grad():
        assert (weight.T * 2).equal(stored.T * 2) and weight[3:5].equal(stored[3:5])
        with pytest.raises(NotImplementedError):
            weight.zero_()
