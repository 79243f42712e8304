"""Runners and releases against what the real frameworks computed."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file

from hubconv.formats import recipes
from hubconv.formats.runner import Batch
from hubconv.source import Source
from support import loading
from support.corpus import CASES as NEMO_CASES
from support.corpus import DECODERS, cases

CASES = NEMO_CASES + cases("fairseq-") + DECODERS
TWO_GELUS = {"nemo-preln-gzip-old", "nemo-mcore-preln-ckpt"}
every_case = pytest.mark.parametrize("case", CASES, ids=str)


def without_nemos_start(case, ids):
    """NeMo's decoders skip their tokenizer's start token. A release keeps it, and so does the runner."""
    skips = case.recipe == "nemo-gpt" and {"text": "", "ids": []} in case.tokens["encode"]
    return ids[1:] if skips and ids and case.tokens["vocab"][ids[0]] == "<|begin_of_text|>" else ids


@every_case
def test_the_runner_computes_what_the_framework_computed(case):
    expected = load_file(case.expected)
    ids, mask = expected.pop("input_ids"), expected.pop("attention_mask") == 1
    batch = Batch(ids, mask, expected.pop("token_type_ids", 0 * ids), expected.pop("decoder_input_ids", None))
    with Source(case.source, case.assets) as source:
        runner = recipes.runners(recipes.RECIPES[case.recipe].format).open_source(source)
        found = {output.name: output.values for output in runner.run(batch) if not output.without}
        profile = runner.profile()
        encodings = runner.encode([(row["text"], None) for row in case.tokens["encode"]])
    assert {name for name in found if "layer " not in name} == {*expected, *["last_hidden_state"] * profile.causal}
    for name, wanted in expected.items():
        real = batch.mask if wanted.ndim == 3 and (name != "logits" or profile.causal) else ...
        assert found[name].dtype == np.float32
        difference = (found[name][..., : wanted.shape[-1]] - wanted)[real]
        assert np.abs(difference).max() <= 1e-5 * max(1, np.abs(wanted[real]).max()), name
    assert profile.ids == {token: index for index, token in enumerate(case.tokens["vocab"])}
    if profile.decoder:
        assert list(profile.decoder.ids) == case.tokens.get("target_vocab", case.tokens["vocab"])
        assert (batch.decoder_ids[:, : len(profile.decoder.start)] == profile.decoder.start).all()
    for encoding, row in zip(encodings, case.tokens["encode"], strict=True):
        assert without_nemos_start(case, encoding.ids) == row["ids"]


def assert_right(case, seen):
    for name, error in seen["errors"].items():
        assert error <= (1e-3 if name == "mlm_logits" and case.name in TWO_GELUS else loading.TOLERANCE), (case, name)
    vocab = case.tokens["vocab"]
    if "bpe_codes" not in case.assets:  # FSMTTokenizer has another way to mark the end of a word
        assert seen["vocab"][: len(vocab)] == vocab
    for found, wanted in zip(seen["encode"], case.tokens["encode"], strict=True):
        # A token that the dictionary lacks has a copy of the unknown token's row.
        ids = [index if index < len(vocab) else vocab.index("<unk>") for index in found["ids"]]
        assert without_nemos_start(case, ids) == wanted["ids"], case


@every_case
def test_the_release_computes_what_the_framework_computed(case, released):
    assert_right(case, loading.observe(released(case), case.folder))


@pytest.mark.skipif("OLD_TRANSFORMERS" not in os.environ, reason="`make test` installs transformers 4")
def test_releases_are_right_in_transformers_4_too(released):
    pairs = json.dumps([[str(released(case)), str(case.folder)] for case in CASES])
    environment = os.environ | {"PYTHONPATH": os.environ["OLD_TRANSFORMERS"]}
    done = subprocess.run([sys.executable, "-P", loading.__file__, pairs], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-999:]
    for case, seen in zip(CASES, json.loads(done.stdout), strict=True):
        assert seen["version"].startswith("4.57")
        if "Use transformers 5" in (released(case) / "README.md").read_text(encoding="utf-8"):
            assert case.name == "fairseq-inproj-two-dicts"
            assert seen["errors"]["logits"] > 0.1
            continue
        assert_right(case, seen)


@every_case
def test_drift_is_measured_exactly_where_there_are_two_gelus(case, released):
    drift = json.loads((released(case) / "verification.json").read_bytes())["drift"]
    drift = [item for item in drift if item["error"]]
    assert [(item["kind"], item["output"]) for item in drift] == [("second-gelu", "mlm_logits")] * (
        case.name in TWO_GELUS
    )
    assert all(5e-5 < item["error"] < 1e-3 for item in drift)


@every_case
def test_a_reference_makes_the_evidence_the_frameworks(case):
    report = case.convert("out", reference=case.expected).report
    assert report.evidence == "framework"
    own = {"encoder": [], "seq2seq": ["generation"], "decoder": ["positions", "generation"]}[case.about["kind"]]
    wanted = ["tensors", "outputs", "tokenizer", *own, "reference"]
    assert [check.name for check in report.checks if check.passed] == wanted


@pytest.mark.parametrize(
    ("name", "model_class", "dtype"),
    [
        ("nemo-postln-heads", "BertForPreTraining", "float32"),
        ("nemo-postln-e5", "BertModel", "float32"),
        ("nemo-preln-tp2-bf16", "MegatronBertForMaskedLM", "bfloat16"),
        ("nemo-mcore-preln-zarr-tp2", "MegatronBertForPreTraining", "bfloat16"),
        ("fairseq-bart-args-fp16", "BartForConditionalGeneration", "float16"),
        ("fairseq-mbart", "MBartForConditionalGeneration", "float32"),
        ("fairseq-inproj-two-dicts", "FSMTForConditionalGeneration", "float32"),
        ("fairseq-prenorm-model-parallel", "M2M100ForConditionalGeneration", "float32"),
        ("fairseq-roberta-inproj", "RobertaForMaskedLM", "float32"),
        ("fairseq-xlmr-hydra", "XLMRobertaForMaskedLM", "float32"),
        ("megatron-gpt-gpt2-legacy-tp2-pp2", "GPT2LMHeadModel", "float16"),
        ("megatron-gpt-llama-tp2-optimizer", "LlamaForCausalLM", "bfloat16"),
        ("megatron-gpt-bridge-qwen3", "Qwen3ForCausalLM", "bfloat16"),
        ("megatron-gpt-mistral-tp2-uneven", "MistralForCausalLM", "bfloat16"),
        ("megatron-gpt-qwen2-interleaved-linear", "Qwen2ForCausalLM", "bfloat16"),
        ("megatron-gpt-qkv-bias-spm", "LlamaForCausalLM", "bfloat16"),
        ("nemo-gpt-nemo1-classic-tp2", "GPT2LMHeadModel", "float32"),
    ],
)
def test_the_config_names_the_largest_filled_class_and_the_sources_dtype(name, model_class, dtype, released):
    (case,) = (case for case in CASES if case.name == name)
    config = json.loads((released(case) / "config.json").read_bytes())
    assert (config["architectures"], config["dtype"]) == ([model_class], dtype)
