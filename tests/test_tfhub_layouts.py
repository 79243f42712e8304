"""The ways to name a model, fine-tuned checkpoints, and what is refused."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import transformers
from safetensors.torch import load_file

import hubconv
from support import loading, tfhub
from support.imports import FRAMEWORKS, imported_to_convert
from support.tfhub import CHECKPOINT, FLAT, GROUPS, KERAS, MODULE, config_of, convert, refusal


def assert_same_weights(run, release):
    assert run.status == 0, run.err
    assert Path("out/model.safetensors").read_bytes() == (release / "model.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("case", "part"),
    [
        *((KERAS, part) for part in ("saved_model.pb", "variables", "variables/variables", "assets/vocab.txt")),
        *((CHECKPOINT, f"bert_model.ckpt{end}") for end in ("", ".index", ".meta", ".data-00000-of-00001")),
        (CHECKPOINT, "bert_config.json"),
    ],
    ids=str,
)
def test_any_part_of_a_model_names_the_whole(case, part, cli, released):
    assert_same_weights(convert(cli, case.source / part, "--no-verify"), released(case))


@pytest.mark.parametrize(("case", "kind"), [(CHECKPOINT, "zip"), (MODULE, "zip"), (CHECKPOINT, "gztar")], ids=str)
def test_an_archive_may_have_a_top_folder(case, kind, cli, released):
    assert_same_weights(convert(cli, shutil.make_archive("packed", kind, case.folder, "source")), released(case))


def test_the_model_in_the_current_folder_is_found_by_its_recipe(cli, released):
    tfhub.copied(CHECKPOINT, "one"), tfhub.copied(GROUPS, "other")
    assert_same_weights(cli("convert", "tfhub-albert", "--save_dir", "out", "--no-verify"), released(GROUPS))
    run = cli("convert", "tfhub-bert", "--tf_hub_model_path", "one", "--save_dir", "out", "--no-verify")
    assert_same_weights(run, released(CHECKPOINT))


def test_albert_is_told_from_bert(cli):
    assert [hubconv.inspect(case.source).recipe for case in (GROUPS, MODULE)] == ["tfhub-albert", "tfhub-bert"]
    assert "needs the recipe tfhub-albert" in refusal(convert(cli, GROUPS.source))


def test_one_of_several_checkpoints_must_be_chosen(cli, released):
    tfhub.checkpoint(CHECKPOINT, {name: 0 * array for name, array in tfhub.variables(CHECKPOINT).items()})
    folder = tfhub.checkpoint(CHECKPOINT, name="model.ckpt-20")
    assert "  - model.ckpt-1\n  - model.ckpt-20\n" in refusal(convert(cli, folder))
    assert_same_weights(convert(cli, folder, "--member", "model.ckpt-20", "--no-verify"), released(CHECKPOINT))
    assert_same_weights(convert(cli, folder / "model.ckpt-20", "--no-verify"), released(CHECKPOINT))


def fine_tuned(case, scope, labels, prefix=""):
    random = np.random.default_rng(0)
    weights, bias = random.standard_normal((labels, 32), np.float32), random.standard_normal(labels, np.float32)
    body = {prefix + name: array for name, array in tfhub.variables(case).items() if name.startswith("bert/")}
    folder = tfhub.checkpoint(case, body | {f"{scope}output_weights": weights, f"{scope}output_bias": bias})
    expected = load_file(case.expected)
    inputs = {name: value for name, value in expected.items() if not value.is_floating_point()}
    scored = expected["last_hidden_state" if scope else "pooler_output"].numpy()
    return folder, inputs, scored @ weights.T + bias


@pytest.mark.parametrize(("case", "prefix"), [(CHECKPOINT, ""), (CHECKPOINT, "module/"), (GROUPS, "")], ids=str)
def test_a_classifier_is_kept_with_its_labels(case, prefix, cli):
    folder, inputs, wanted = fine_tuned(case, "", 3, prefix)
    assert "scores 3 labels" in refusal(convert(cli, folder, "--labels", "no,yes", recipe=case.recipe))
    config = config_of(convert(cli, folder, "--labels", "no,maybe,yes", recipe=case.recipe))
    assert config["id2label"] == {"0": "no", "1": "maybe", "2": "yes"}
    found = loading.load(transformers.AutoModelForSequenceClassification, "out")(**inputs).logits
    np.testing.assert_allclose(found.detach(), wanted, atol=1e-4)


@pytest.mark.parametrize("case", [CHECKPOINT, GROUPS], ids=str)
def test_a_squad_head_is_kept(case, cli):
    folder, inputs, wanted = fine_tuned(case, "cls/squad/", 2)
    assert config_of(convert(cli, folder, recipe=case.recipe))["architectures"][0].endswith("ForQuestionAnswering")
    found, real = loading.load(transformers.AutoModelForQuestionAnswering, "out")(**inputs), inputs["attention_mask"]
    logits = np.stack([found.start_logits.detach(), found.end_logits.detach()], -1)
    np.testing.assert_allclose(logits[real == 1], wanted[real == 1], atol=1e-4)


@pytest.mark.parametrize("scored", ["bert/pooler/dense/Tanh", "bert/encoder/Reshape_1"])
def test_a_tagger_is_not_taken_for_a_classifier(scored, cli):
    def add_head(meta):
        meta.graph_def.node.add(name="output_weights", op="VariableV2")
        meta.graph_def.node.add(name="output_weights/read", op="Identity", input=["output_weights"])
        meta.graph_def.node.add(name="loss/MatMul", op="MatMul", input=[scored, "output_weights/read"])

    folder, _, _ = fine_tuned(CHECKPOINT, "", 3)
    tfhub.edit_graphs(
        shutil.copyfile(CHECKPOINT.source / "bert_model.ckpt.meta", folder / "model.ckpt-1.meta"), add_head
    )
    if "pooler" in scored:
        assert config_of(convert(cli, folder))["architectures"] == ["BertForSequenceClassification"]
    else:
        assert "--drop 'output_*'" in refusal(convert(cli, folder))
        assert config_of(convert(cli, folder, "--drop", "output_*"))["architectures"] == ["BertModel"]


def test_an_unknown_head_is_dropped_only_on_request(cli):
    folder = tfhub.checkpoint(CHECKPOINT, tfhub.variables(CHECKPOINT) | {"crf/dense/kernel": np.ones((32, 5), "f")})
    assert "--drop 'crf/*'" in refusal(convert(cli, folder))
    config = config_of(convert(cli, folder, "--drop", "crf/*", "--drop", "cls/seq_relationship"))
    assert config["architectures"] == ["BertForMaskedLM"]


def test_albert_without_a_projection_gets_the_identity(cli):
    def widened(name, array):
        is_narrow = "embeddings/" in name or "/transform/" in name
        return np.concatenate([array, array[..., ::-1]], -1) if is_narrow else array

    arrays = {name: widened(name, array) for name, array in tfhub.variables(GROUPS).items() if "mapping_in" not in name}
    folder = tfhub.checkpoint(GROUPS, arrays, embedding_size=32)
    assert config_of(convert(cli, folder, recipe="tfhub-albert"))["embedding_size"] == 32


def test_albert_may_have_a_wordpiece_vocabulary(cli):
    folder = tfhub.checkpoint(GROUPS)
    (folder / "30k-clean.model").unlink()
    assert "--spm" in refusal(convert(cli, folder, recipe="tfhub-albert"))
    (folder / "vocab_chinese.txt").write_text("\n".join(CHECKPOINT.tokens["vocab"][:260]), "utf-8")
    assert config_of(convert(cli, folder, recipe="tfhub-albert"))["model_type"] == "albert"


def test_a_keras_checkpoint_needs_no_graph_if_it_has_a_config(cli, released):
    shutil.copytree(FLAT.source / "variables", "weights")
    vocabulary = ("--vocab", FLAT.source / "assets/vocab.txt")
    assert "give its settings with --config or --set" in refusal(convert(cli, "weights", *vocabulary))
    assert_same_weights(convert(cli, "weights", *vocabulary, "--set", "num_attention_heads=4"), released(FLAT))


def test_a_checkpoints_graph_stands_in_for_its_config(cli):
    folder = tfhub.copied(CHECKPOINT)
    (folder / "bert_config.json").unlink()
    assert config_of(convert(cli, folder, "--reference", CHECKPOINT.expected))["num_attention_heads"] == 4


def test_the_form_of_gelu_can_be_stated_where_no_graph_shows_it(cli):
    run = convert(cli, folder := tfhub.checkpoint(CHECKPOINT))
    assert config_of(run)["hidden_act"] == "gelu_pytorch_tanh"
    assert "No graph shows the form of GELU" in run.err
    assert config_of(convert(cli, folder, "--set", "hidden_act=gelu_erf"))["hidden_act"] == "gelu"


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"hidden_act": "swish"}, "hidden_act is swish"),
        ({"num_hidden_layers": 3}, "num_hidden_layers is 3, and the model itself shows 2"),
        ({"num_attention_heads": 5}, "do not divide"),
        ({"use_relative_position": True}, "use_relative_position"),
    ],
)
def test_a_config_that_does_not_fit_is_refused(config, message, cli):
    assert message in refusal(convert(cli, tfhub.checkpoint(CHECKPOINT, **config)))


def test_a_modules_graph_counts_for_more_than_a_config_among_its_assets(cli):
    folder = tfhub.copied(FLAT)
    (folder / "assets/bert_config.json").write_text(json.dumps({"num_attention_heads": 2}))
    assert "itself shows 4" in refusal(convert(cli, folder, "--config", folder / "assets/bert_config.json"))
    assert config_of(convert(cli, folder))["num_attention_heads"] == 4


def test_rows_without_tokens_are_dropped_only_on_request(cli):
    Path("short.txt").write_text("\n".join(MODULE.tokens["vocab"][:-5]), "utf-8")
    assert "--set spare_rows=5" in refusal(convert(cli, MODULE.source, "--vocab", "short.txt"))
    assert config_of(convert(cli, MODULE.source, "--vocab", "short.txt", "--set", "spare_rows=5"))["vocab_size"] == 295


def test_the_casing_can_be_stated(cli):
    config_of(convert(cli, MODULE.source, "--set", "lowercase=false"))
    assert transformers.AutoTokenizer.from_pretrained("out").tokenize("The the") == ["[UNK]", "the"]


def test_another_model_is_refused(cli):
    tfhub.save("model/ckpt", {"conv/kernel": np.ones(3, "f")})
    assert "no BERT or ALBERT" in refusal(convert(cli, "model"))


@pytest.mark.parametrize("missing", ["variables/variables.index", "variables/variables.data-00000-of-00001"])
def test_a_missing_file_is_named(missing, cli):
    (tfhub.copied(KERAS) / missing).unlink()
    assert f"lacks {missing}" in refusal(convert(cli, "model"))


def test_without_tensorflow_only_running_a_graph_is_refused(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    run = convert(cli, KERAS.source)
    assert "pip install 'hubconv[tf]'" in refusal(run)
    assert "Writing" not in run.err
    assert convert(cli, CHECKPOINT.source).status == 0


def test_converting_alone_imports_no_framework():
    assert not imported_to_convert("tfhub-albert", GROUPS.source) & FRAMEWORKS
