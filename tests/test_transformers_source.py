"""transformers folders as sources, saved by transformers itself."""

import json
import os
import shutil
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import hubconv
from hubconv.formats.source_card import inherited_metadata
from hubconv.formats.transformers import read, read_encoder, read_seq2seq
from hubconv.source import Source
from support.corpus import HEADS, Case, cases
from support.imports import FRAMEWORKS, imported_to_convert
from support.planting import after

BART, LEGACY = Case("hf-bart-safetensors"), Case("hf-bart-legacy-bin")
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}


def edit(path, **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | changes))


def rewrite(folder, change):
    tensors = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    save_file({name: tensor.contiguous() for name, tensor in change(tensors).items()}, folder / "model.safetensors")


def save(kind, vocabulary, **settings):
    torch.manual_seed(0)
    model_class = getattr(transformers, kind)
    config = model_class.config_class(vocab_size=vocabulary, initializer_range=0.3, **SIZES, **settings)
    model_class(config).save_pretrained("model")
    return Path("model")


def bert(kind="BertForPreTraining", **settings):
    folder = save(kind, len(HEADS.tokens["vocab"]), **settings)
    (folder / "vocab.txt").write_text("\n".join(HEADS.tokens["vocab"]) + "\n")
    return folder


def convert(source, **options):
    return hubconv.convert("auto", **{"source": source, "out": "out", "to": "transformers", **options})


def written(name):
    return json.loads(Path("out", name).read_text())


@pytest.fixture
def bart():
    return Path(shutil.copytree(BART.source, "bart"))


@pytest.mark.parametrize("case", cases("hf-bart"), ids=str)
def test_the_result_has_the_recorded_outputs_and_tokens(case):
    assert convert(case.source, reference=case.expected).report.passed
    tokenizer = transformers.AutoTokenizer.from_pretrained("out")
    assert all(tokenizer(row["text"])["input_ids"] == row["ids"] for row in case.tokens["encode"])
    assert "weights, settings and tokenizer were run by transformers" in Path("out/README.md").read_text()


def test_decoding_settings_come_from_an_old_config_and_nothing_is_added():
    convert(LEGACY.source, no_verify=True)
    ids = {"pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2, "decoder_start_token_id": 2}
    search = {"forced_bos_token_id": 0, "forced_eos_token_id": 2, "no_repeat_ngram_size": 3, "num_beams": 4}
    assert written("generation_config.json") == ids | search


def test_a_bare_model_without_a_row_for_its_mask(bart):
    def cut(tensors):
        del tensors["final_logits_bias"]
        tensors["model.decoder.embed_tokens.weight"] = tensors.pop("model.shared.weight")[:-1]
        return {name.removeprefix("model."): tensor for name, tensor in tensors.items()}

    rewrite(bart, cut)
    edit(bart / "config.json", vocab_size=399, architectures=["BartModel"])
    for target in ("transformers", "parlai", "lightseq"):
        assert "tokens-without-rows" in [drift.kind for drift in convert(bart, to=target).report.drift]


@pytest.mark.parametrize("target", ["transformers", "gluonnlp", "lightseq"])
def test_old_names_in_a_pickle(target):
    folder = bert()
    saved = transformers.BertForPreTraining.from_pretrained(folder).state_dict()
    old = {name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): saved[name] for name in saved}
    torch.save(old | {"bert.embeddings.position_ids": torch.arange(512)[None]}, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    assert convert(folder, to=target).report.passed


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("BertModel", {"hidden_act": "relu"}),
        ("BertForMaskedLM", {"tie_word_embeddings": False}),
        ("BertForQuestionAnswering", {}),
        ("BertForNextSentencePrediction", {}),
        ("MegatronBertForPreTraining", {}),
        ("BertForSequenceClassification", {"num_labels": 3, "problem_type": "multi_label_classification"}),
    ],
)
def test_each_head_is_kept(kind, settings):
    assert convert(bert(kind, **settings)).report.passed
    config = written("config.json")
    assert (config["architectures"], config.get("problem_type")) == ([kind], settings.get("problem_type"))


@pytest.mark.parametrize("target", ["transformers", "gluonnlp"])
def test_albert_with_only_its_sentencepiece_model(target):
    case = Case("tfhub-tf1-albert")
    folder = save("AlbertForPreTraining", len(case.tokens["vocab"]), embedding_size=8)
    shutil.copy(next(case.folder.glob("targets/gluonnlp/spm-*")), folder / "spiece.model")
    assert convert(folder, to=target).report.passed


def test_xlm_roberta_with_only_its_sentencepiece_model():
    from sentencepiece import SentencePieceProcessor

    pieces = next(Case("fairseq-xlmr-hydra").folder.glob("source/**/*.model"))
    folder = save("XLMRobertaForMaskedLM", len(SentencePieceProcessor(str(pieces))) + 2)
    shutil.copy(pieces, folder / "sentencepiece.bpe.model")
    assert convert(folder).report.passed


def test_a_head_without_a_place_is_refused_with_the_way_to_drop_it(refused):
    folder = bert("BertForTokenClassification")
    assert "--drop 'classifier.*'" in refused(folder, recipe="auto")
    assert convert(folder, drop=["classifier.*"]).report.passed


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("position_embedding_type", "relative_key"),
        ("is_decoder", True),
        ("hidden_act", "silu"),
        ("pruned_heads", {"0": [1]}),
        ("auto_map", {"AutoModel": "own.Model"}),
        ("quantization_config", {"bits": 4}),
        ("model_type", "t5"),
    ],
)
def test_settings_that_change_the_function_are_refused_by_name(refused, key, value):
    edit(bert() / "config.json", **{key: value})
    assert key in refused("model", recipe="auto")


def test_another_models_tokenizer_is_refused(refused, bart):
    edit(bart / "config.json", vocab_size=300)
    assert "400 tokens, and the model 300 rows" in refused(bart, recipe="hf-bart")


def test_a_pickle_is_never_run(refused, bart):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(Path("ran").absolute()),)

    torch.save(load_file(bart / "model.safetensors") | {"extra": MakesFolder()}, bart / "pytorch_model.bin")
    (bart / "model.safetensors").unlink()
    assert "Nothing was run" in refused(bart, recipe="hf-bart")


def test_transformers_sees_no_setting_that_names_code_or_other_files(bart):
    edit(bart / "config.json", attn_implementation="no-such-kernel", transformers_weights="other.safetensors")
    edit(bart / "tokenizer_config.json", fast_tokenizer_files=["tokenizer.4.0.json"], tokenizer_file="other.json")
    (bart / "adapter_config.json").write_text("not JSON")
    assert convert(bart).report.passed


def test_only_one_set_of_weights_is_used_and_no_framework_is_imported(bart):
    (bart / "pytorch_model.bin").write_text("not read")
    assert not imported_to_convert("auto", "bart") & FRAMEWORKS
    assert "pytorch_model.bin" not in [item["name"] for item in written("provenance.json")["inputs"]]


def test_only_plain_values_are_taken_from_the_sources_card(bart):
    front = "license: mit\nlanguage: [no, en]\ntags: [summarization, pytorch, '<b>', [1]]\nlicense_link: LICENSE"
    (bart / "README.md").write_text(f"---\n{front}\n---\nText")
    with Source(bart, {}, hashing=False) as source:
        found = inherited_metadata(source.open(source.path))
    assert found == {"license": "mit", "language": ["no", "en"], "tags": ["summarization"]}


def in_stack(owner, **changes):
    return lambda patch: after(patch, owner, "_stack", lambda stack: replace(stack, **changes))


def in_model(change):
    return lambda patch: after(patch, read, "read", change)


def without_bias(model):
    bias = model.weights["lm_head.output.bias"]
    return replace(model, weights={**model.weights, "lm_head.output.bias": bias.filled(bias.shape, bias.dtype, 0)})


@pytest.mark.parametrize(
    ("source", "plant"),
    [
        (lambda: BART.source, in_stack(read_seq2seq.Seq2Seq, embedding_scale=True)),
        (lambda: BART.source, in_stack(read_seq2seq.Seq2Seq, activation="gelu_tanh")),
        (lambda: LEGACY.source, in_model(lambda model: replace(model, decoder_start=("</s>",)))),
        (lambda: BART.source, in_model(without_bias)),
        (lambda: BART.source, in_model(lambda m: replace(m, tokenizer=replace(m.tokenizer, prefix_space=True)))),
        (bert, in_stack(read_encoder.Encoder, epsilon=1e-3)),
        (bert, in_stack(read_encoder.Encoder, heads=4)),
        (bert, in_model(lambda model: replace(model, tokenizer=replace(model.tokenizer, lowercase=False)))),
    ],
    ids=["scale", "gelu", "start", "bias", "prefix", "epsilon", "heads", "casing"],
)
def test_a_fault_in_the_reader_fails_verification(cli, monkeypatch, source, plant):
    plant(monkeypatch)
    assert cli("convert", "auto", "--from", source(), "--to", "transformers", "--out", "out").status == 3


def test_a_named_file_of_weights_is_never_passed_over(refused, bart):
    shutil.copy(bart / "model.safetensors", bart / "averaged.safetensors")
    assert "not among the weights" in refused(bart / "averaged.safetensors", recipe="auto")
    torch.save(load_file(bart / "model.safetensors"), bart / "pytorch_model.bin")
    assert hubconv.inspect(bart / "pytorch_model.bin").model.layout == "one torch file"


def test_auto_does_not_take_a_folder_for_the_model_around_it(bart):
    inner = shutil.copytree(Case("tfhub-tf1-albert").folder / "targets/gluonnlp", bart / "inner")
    assert hubconv.inspect(inner).model.origin == "GluonNLP ALBERT"


def test_an_archive_of_a_folder(bart):
    assert convert(shutil.make_archive("packed", "gztar", ".", "bart")).report.passed


def test_a_tokenizer_class_in_the_models_config_counts(refused):
    edit(bert() / "config.json", tokenizer_class="BertJapaneseTokenizer")
    assert "BertJapaneseTokenizer" in refused("model", recipe="auto")


def test_rows_are_padding_only_if_the_config_counts_them(refused):
    tokens = HEADS.tokens["vocab"]
    (bert(return_dict=False) / "vocab.txt").write_text("\n".join(tokens[:-3]))
    assert any("pad the vocabulary" in item.reason for item in convert("model").report.dropped)
    edit("model/config.json", vocab_size=len(tokens) - 3)
    assert "contradicts its tensors" in refused("model", recipe="auto")


@pytest.mark.parametrize("name", ["config.json", "generation_config.json", "tokenizer_config.json", "tokenizer.json"])
def test_any_wrong_value_in_a_file_is_taken_or_refused_without_a_crash(bart, name):
    original = json.loads((bart / name).read_text())
    for key, value in product(original, [None, -1, "x", [], [[1]], {"a": 1}, 10**12]):
        (bart / name).write_text(json.dumps(original | {key: value}))
        with suppress(hubconv.HubconvError):
            assert hubconv.inspect(bart).model.parameters


def test_only_a_logits_bias_of_zeros_can_be_dropped(bart, refused):
    message = refused(bart, "--drop", "final_logits_bias", "--no-verify", recipe="hf-bart")
    assert "needs final_logits_bias, which is left out with --drop" in message
    rewrite(bart, lambda tensors: tensors | {"final_logits_bias": tensors["final_logits_bias"] * 0})
    convert(bart, drop=["final_logits_bias"], no_verify=True)


def test_one_layer_is_singular(bart, cli):
    edit(bart / "config.json", decoder_layers=1)
    rewrite(bart, lambda tensors: {name: value for name, value in tensors.items() if "decoder.layers.1." not in name})
    convert(bart, no_verify=True)
    assert "| Decoder | 1 post-LN layer, " in Path("out/README.md").read_text(encoding="utf-8")
    assert "1 post-LN layer of" in cli("inspect", bart).out
