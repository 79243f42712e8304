"""The target gluonnlp, against the folders that real MXNet saved and the outputs that the sources' frameworks gave."""

import hashlib
import io
import itertools
import json
import re
import shutil
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import sentencepiece
import torch
import yaml
from safetensors.numpy import load_file

import hubconv
from hubconv.containers import mxnet
from hubconv.containers.blob import Blob
from hubconv.formats import recipes
from hubconv.formats.gluonnlp import run, write
from hubconv.formats.runner import Batch
from hubconv.model.architecture import LanguageHead, Sharing
from hubconv.source import Source
from support.corpus import HEADS, NAMED, Case, cases
from support.imports import FRAMEWORKS, imported_to_convert
from support.nemo import Nemo

ENCODERS = [*cases("nemo-mcore-"), *cases("nemo-p"), *cases("tfhub-")]
REFUSED = [case for case in ENCODERS if "preln" in case.name or case.name.endswith("-groups")]
HELD = [case for case in ENCODERS if case not in REFUSED]
SAVED_BY_MXNET = [case for case in ENCODERS if (case.folder / "targets/gluonnlp").exists()]
ALBERT, HALF = Case("tfhub-tf1-albert"), Case("nemo-mcore-postln-torchdist")


def convert(case, out="out", **options):
    return case.convert(out, to="gluonnlp", **options)


def file_of(folder, plain):
    (path,) = Path(folder).glob(plain.replace(".", "-????????."))
    return path


def arrays_of(folder, plain):
    return {name: tensor.load() for name, tensor in mxnet.load(Blob.of(file_of(folder, plain))).items()}


def drift_of(result):
    return {item.kind: item for item in result.report.drift}


def outputs_of(runner, case):
    """The runner's outputs and the recorded ones, without the padding."""
    expected = load_file(case.expected)
    batch = Batch(expected.pop("input_ids"), expected.pop("attention_mask") == 1, expected.pop("token_type_ids"))
    found = {output.name: output.values for output in runner.run(batch) if not output.name.startswith("layer ")}
    return ({name: x[batch.mask] if x.ndim == 3 else x for name, x in side.items()} for side in (found, expected))


def assert_computes(runner, case):
    found, expected = outputs_of(runner, case)
    assert found.keys() == expected.keys() - {"nsp_logits", "sentence_embedding"}
    for name, values in found.items():
        assert np.abs(values - expected[name]).max() <= 1e-5 * max(1, np.abs(expected[name]).max()), name
    assert list(runner.profile().ids) == case.tokens["vocab"]
    for row in case.tokens["encode"]:
        text = row["text"]
        if case.recipe == "tfhub-albert":  # as the card tells the caller to
            text = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
        assert runner.encode([(text, None)])[0].ids == row["ids"]


def stored_as(dtype):
    nemo = Nemo(HEADS)
    state = {name: tensor.to(getattr(torch, dtype)) for name, tensor in nemo.state().items() if tensor is not None}
    return nemo.set_state(state).pack(f"{dtype}.nemo")


def two_gelus():
    nemo = Nemo(HEADS)
    nemo.config["bias_gelu_fusion"] = True
    return nemo.pack("gelus.nemo")


def without_types_or_pooler():
    nemo = Nemo(HEADS)
    state = {name: tensor for name, tensor in nemo.state().items() if not re.search("tokentype|pooler|binary", name)}
    return nemo.set_state(state).pack("bare.nemo")


def with_pieces(**training):
    """With a SentencePiece model, to which NeMo appends the special tokens that it lacks."""
    model, words = io.BytesIO(), map("".join, itertools.permutations("aehinorst", 4))
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=words, model_writer=model, model_type="bpe", vocab_size=270, minloglevel=2, **training
    )
    nemo = Nemo(HEADS)
    nemo.files["0_tokenizer.model"] = model.getvalue()
    special = {f"{role}_token": f"<{role}>" for role in ("pad", "cls", "sep", "mask")}
    nemo.config["tokenizer"] = {"library": "sentencepiece", "model": "nemo:0_tokenizer.model"}
    nemo.config["tokenizer"]["additional_special_tokens"] = special
    return nemo.pack("pieces.nemo")


def test_the_corpus_has_what_these_tests_count_on():
    assert (len(HELD), len(REFUSED), len(SAVED_BY_MXNET)) == (13, 5, 4)


@pytest.mark.parametrize("case", SAVED_BY_MXNET, ids=str)
def test_the_runner_computes_the_sources_outputs_from_mxnets_own_files(case):
    lower = case.about["architecture"]["do_lower_case"]
    casing = {"lowercase": lower, "strip_accents": lower, "handle_chinese_chars": True}
    assert_computes(run.Bert(run.find_files(case.folder / "targets/gluonnlp"), casing), case)


@pytest.mark.parametrize("case", SAVED_BY_MXNET, ids=str)
def test_the_files_are_those_that_mxnet_saved(case):
    convert(case, no_verify=True)
    theirs = run.find_files(case.folder / "targets/gluonnlp")
    assert run.find_files(Path("out")).keys() == {*theirs, "casing.json"}
    for plain, blob in theirs.items():
        if plain == "model.yml":
            ours, wanted = yaml.safe_load(file_of("out", plain).read_bytes()), yaml.safe_load(blob.read())
            wanted["MODEL"] = {key: value for key, value in wanted["MODEL"].items() if not key.endswith("layout")}
            assert ours == {key: value for key, value in wanted.items() if key != "GENERATOR"}
        elif mxnet.is_npz(blob):
            with np.load(blob.file) as wanted:
                ours = arrays_of("out", plain)
                assert list(ours) == list(wanted)
                np.testing.assert_equal(ours, dict(wanted))
        else:
            assert Path("out", blob.name).read_bytes() == blob.read()


@pytest.mark.parametrize("case", HELD, ids=str)
def test_the_release_is_verified_and_computes_what_the_framework_computed(case):
    assert convert(case, reference=case.expected).report.passed
    assert_computes(run.open_release(Path("out")), case)


@pytest.mark.parametrize("case", REFUSED, ids=str)
def test_what_gluonnlp_cannot_hold_is_refused_with_the_reason(case):
    reason = "its layers are pre-LN" if "preln" in case.name else "inner_group_num"
    with pytest.raises(hubconv.HubconvError, match=f"(?s)gluonnlp cannot hold.*{reason}.*Use --to transformers"):
        convert(case, no_verify=True)
    assert not Path("out").exists()


def test_every_reason_is_given_at_once(refused):
    message = refused(Case("nemo-mcore-preln-zarr-tp2").source, "--to", "gluonnlp", "--dtype", "bfloat16")
    assert all(reason in message for reason in ("pre-LN", "LM head is not tied", "does not load bfloat16"))


@pytest.mark.parametrize(
    ("stack", "head", "reason"),
    [
        ({"sharing": Sharing(groups=2, inner_layers=1)}, {}, "does not divide its depth"),
        ({"embedding_width": 32}, {}, "already have the hidden size"),
        ({"sharing": None}, {}, "its layers are not shared"),
        ({"final_norm": True}, {}, "followed by a norm"),
        ({"embedding_norm": False}, {}, "no norm on the embeddings"),
        ({"position_offset": 2}, {}, "starts at row 0"),
        ({"embedding_scale": True}, {}, "are scaled"),
        ({"activation": "relu_squared"}, {"activation": "relu_squared"}, "is relu_squared"),
        ({}, {"activation": "relu"}, "differ in their activation"),
        ({}, {"tied": False}, "not tied"),
        ({}, {"bias": False}, "no bias"),
    ],
)
def test_each_other_architecture_is_refused(stack, head, reason):
    with Source(ALBERT.source, {}) as source:
        model = recipes.reader("tfhub").read(source)
    encoder, head = replace(model.architecture.last, **stack), {"activation": "gelu_tanh", "tied": True} | head
    changed = model.extended(replace(model.architecture, encoder=encoder, lm_head=LanguageHead(**head)), {}, "")
    (found,) = write.refusals(changed, {})
    assert reason in found


def test_an_untied_head_is_refused_and_can_be_dropped(refused):
    nemo = Nemo(case := Case("nemo-mcore-preln-ckpt"))
    nemo.config |= {"share_embeddings_and_output_weights": False, "transformer_block_type": "post_ln"}
    post_ln = {
        "self_attention.linear_qkv.layer_norm_": "post_att_layernorm.",
        "mlp.linear_fc1.layer_norm_": "post_mlp_layernorm.",
        "final_layernorm.": "initial_layernorm.",
    }
    with torch.serialization.safe_globals([io.BytesIO]):  # megatron-core's _extra_state
        state = {re.sub("|".join(post_ln), lambda old: post_ln[old[0]], name): x for name, x in nemo.state().items()}
    state = {name: tensor for name, tensor in state.items() if "lm_head.output_layer" not in name}
    state["model.output_layer.weight"] = state["model.embedding.word_embeddings.weight"].flip(0)
    source = nemo.set_state(state).pack("untied.nemo")
    assert "not tied to the token embedding (--drop" in refused(source, "--to", "gluonnlp")
    assert convert(case, source=source, drop="*lm_head*").report.passed
    assert not list(Path("out").glob("model_mlm*"))


def test_tokenizers_that_gluonnlp_would_not_load_are_refused(refused):
    assert "no control pieces: '<cls>'" in refused(with_pieces(user_defined_symbols=["<cls>"]), "--to", "gluonnlp")
    nemo = Nemo(HEADS)
    nemo.files[nemo.vocab_member] = nemo.files[nemo.vocab_member].replace(b"[unused7]", b"[unused8]")
    assert "repeats '[unused8]'" in refused(nemo.pack("a.nemo"), "--to", "gluonnlp")


def test_names_checksums_and_casing_are_in_the_release_and_on_the_card():
    convert(NAMED, no_verify=True)
    files, card = sorted(Path("out").glob("*-*")), Path("out/README.md").read_text(encoding="utf-8")
    lines = [f"{file.name} {hashlib.sha1(file.read_bytes()).hexdigest()} {file.stat().st_size}\n" for file in files]
    assert [re.fullmatch(r"(\w+)-(\w{8})\.\w+ \2\w{32} \d+\n", line)[1] for line in lines] == [
        *("casing", "model", "model", "vocab")
    ]
    assert Path("out/checksums.txt").read_text() == "".join(lines)
    assert f"```text\n{''.join(lines)}```" in card
    assert json.loads(file_of("out", "casing.json").read_bytes())["lowercase"] is True
    assert "lowercase=True" in card


def test_heads_without_a_place_are_listed_under_the_sources_names(cli):
    done = cli("convert", "nemo-bert", "--from", HEADS.source, "--to", "gluonnlp", "--out", "out")
    assert "no place for these heads: sentence order" in done.err
    report = json.loads(Path("out/verification.json").read_bytes())
    assert "heads" in [item["kind"] for item in report["drift"]]
    assert [item["name"] for item in report["dropped"] if "no place" in item["reason"]] == [
        *("model.binary_head.bias", "model.binary_head.weight")
    ]
    assert "| Heads | pooler, masked language model |" in Path("out/README.md").read_text(encoding="utf-8")


def test_the_text_handling_that_gluonnlp_imposes_is_named_with_an_example():
    assert not unicodedata.is_normalized("NFKD", drift_of(convert(ALBERT))["accents"].example)
    assert "<pad>" in drift_of(convert(HEADS, source=with_pieces()))["special-tokens-in-text"].example


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_is_widened_exactly(dtype):
    assert "dtype" not in drift_of(convert(HEADS, source=stored_as(dtype)))
    convert(HEADS, "full", no_verify=True)
    for plain in ("model.params", "model_mlm.params"):
        widened = arrays_of("out", plain)
        for name, array in arrays_of("full", plain).items():
            wanted = torch.tensor(array).to(getattr(torch, dtype)).float().numpy()
            np.testing.assert_array_equal(widened[name], wanted, strict=True)
    assert re.search(r"\| Parameters \| [\d,]+ in the source, float32", Path("out/README.md").read_text("utf-8"))


@pytest.mark.parametrize("case", [HEADS, HALF], ids=str)
def test_float16_is_written_on_request_and_its_rounding_is_measured(case):
    result = convert(case, dtype="float16")
    assert {array.dtype.name for array in arrays_of("out", "model.params").values()} == {"float16"}
    assert "cast_dtype=True" in Path("out/README.md").read_text(encoding="utf-8")
    if case is HEADS:
        assert 5e-5 < drift_of(result)["dtype"].error < 1e-2
    assert hubconv.verify("out", source=case.source, **case.assets).passed


def test_float64_is_rounded_only_on_request(refused):
    source = stored_as("float64")
    assert "--dtype float32" in refused(source, "--to", "gluonnlp")
    assert "dtype" in drift_of(convert(HEADS, source=source, dtype="float32"))


def test_the_second_gelu_is_measured_as_drift():
    drift = drift_of(convert(HEADS, source=two_gelus()))["second-gelu"]
    assert drift.output == "mlm_logits"
    assert 5e-5 < drift.error < 1e-3


def test_missing_token_types_are_zeros_and_only_the_masked_lm_file_gets_a_pooler():
    assert convert(HEADS, source=without_types_or_pooler()).report.passed
    backbone, masked_lm = arrays_of("out", "model.params"), arrays_of("out", "model_mlm.params")
    assert "pooler.weight" not in backbone
    assert not backbone["token_type_embed.weight"].any()
    assert not masked_lm["backbone_model.pooler.weight"].any()


def test_verify_card_and_push_work_on_the_release(cli, hub):
    convert(HEADS, no_verify=True)
    assert cli("push", "out", "org/repo").status == 1
    assert cli("verify", "out").status == 0
    assert cli("verify", "out", "--from", HEADS.source).status == 0
    assert cli("card", "out", "--license", "mit").status == 0
    assert cli("push", "out", "org/repo").status == 0
    card = hub.repos["org/repo"].files["README.md"].decode()
    assert "hf download org/repo" in card
    assert Path("out/checksums.txt").read_text() in card


def test_publishing_again_changes_nothing_and_another_model_leaves_no_stale_file(cli, hub):
    def publish(case):
        return hubconv.publish("nemo-bert", "org/repo", source=case.source, to="gluonnlp", **case.assets)

    assert cli("publish", "nemo-bert", "org/repo", "--from", HEADS.source, "--to", "gluonnlp", "--dry-run").status == 0
    assert publish(HEADS).pushed.added
    assert not publish(HEADS).pushed.added
    assert publish(NAMED).files.keys() == hub.repos["org/repo"].files.keys() - {".gitattributes"}


def test_an_output_folder_can_be_used_again():
    convert(HEADS, no_verify=True)
    shutil.copytree(convert(NAMED, no_verify=True).folder, "first")
    assert {path.name for path in Path("first").iterdir()} == convert(NAMED, "fresh", no_verify=True).files.keys()


def test_converting_imports_no_framework():
    assert not imported_to_convert("nemo-bert", HEADS.source, no_verify=False, to="gluonnlp") & FRAMEWORKS
