"""Loads a release as users do, with no code of hubconv. As a script, it serves a process with another transformers."""

import json
import sys
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file

TOLERANCE = 5e-5


def load(loader, folder, may_lack_pooler=False):
    model, info = loader.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    assert not [key for key in info["missing_keys"] if not (may_lack_pooler and "pooler" in key)]
    return model


@torch.no_grad()
def output_errors(folder, expected_file):
    expected = load_file(expected_file)
    inputs = {name: value for name, value in expected.items() if not value.is_floating_point()}
    if "logits" in expected and "decoder_input_ids" not in expected:
        found = dict(load(transformers.AutoModelForCausalLM, folder)(**inputs))
    elif "logits" in expected:
        found = dict(load(transformers.AutoModelForSeq2SeqLM, folder)(**inputs, use_cache=False))
    else:
        found = dict(load(transformers.AutoModel, folder, "pooler_output" not in expected)(**inputs))
    if "mlm_logits" in expected:
        found["mlm_logits"] = load(transformers.AutoModelForMaskedLM, folder)(**inputs).logits
    if "nsp_logits" in expected:
        found["nsp_logits"] = load(transformers.AutoModelForPreTraining, folder)(**inputs)[1]
    errors = {}
    for name in expected.keys() - inputs.keys():
        is_decoded = name == "logits" and "decoder_input_ids" in inputs
        real = inputs["attention_mask"].bool() if expected[name].ndim == 3 and not is_decoded else ...
        wanted = expected[name][real]
        errors[name] = float(
            (found[name][real][..., : wanted.shape[-1]] - wanted).abs().max() / wanted.abs().max().clamp(min=1)
        )
    return errors


def observe(folder, case_folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    texts = [row["text"] for row in json.loads(Path(case_folder, "tokens.json").read_bytes())["encode"]]
    return {
        "version": transformers.__version__,
        "errors": output_errors(folder, Path(case_folder, "expected.safetensors")),
        "vocab": sorted(vocab := tokenizer.get_vocab(), key=vocab.get),
        "encode": [{"text": text, "ids": tokenizer(text).input_ids} for text in texts],
    }


if __name__ == "__main__":
    print(json.dumps([observe(*pair) for pair in json.loads(sys.argv[1])]))
