"""Every kind of source to LightSeq. The oracle is a second restatement of the engine, in torch."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from safetensors.numpy import load_file

from hubconv.containers.protobuf import messages
from hubconv.formats.fairseq import read
from hubconv.formats.lightseq import limits
from hubconv.formats.lightseq.run import open_release
from hubconv.formats.runner import Batch, Constants
from hubconv.options import flag
from hubconv.verification.outputs import chosen, error
from oracles import lightseq_oracle
from support.corpus import HEADS, Case, cases
from support.fairseq import Fairseq
from support.imports import FRAMEWORKS, imported_to_convert
from support.planting import after

BART, LEGACY, SCALED = (Case(f"hf-bart-{name}") for name in ("safetensors", "legacy-bin", "sharded-fp16-scaled"))
PARTIAL, PRENORM = Case("fairseq-bart-cfg"), Case("fairseq-prenorm-model-parallel")
ENCODERS = [HEADS, *map(Case, ("nemo-mcore-postln-final-norm", "nemo-preln-tp2-bf16", "fairseq-xlmr-hydra"))]
PB = ("--lightseq-format", "pb")


@pytest.fixture
def convert(cli):
    def run(case, *options, status=0):
        assets = (f"{flag(option)}={path}" for option, path in case.assets.items())
        ran = cli("convert", case.recipe, "--from", case.source, "--to", "lightseq", "--out", "out", *assets, *options)
        assert ran.status == status, ran.err
        assert Path("out").exists() == (status == 0)
        return ran.err

    return run


def drift():
    return {item["kind"]: item for item in json.loads(Path("out/verification.json").read_bytes())["drift"]}


def datasets():
    return lightseq_oracle.read_hdf5(Path("out/model.hdf5"))


def edited(case, name, **changes):
    """A copy of a transformers case, with other values in one of its JSON files."""
    copy = Case(case.name)
    copy.source = shutil.copytree(case.source, Path("edited"), copy_function=shutil.copyfile)
    (copy.source / name).write_text(json.dumps(json.loads((case.source / name).read_bytes()) | changes))
    return copy


@pytest.mark.parametrize("container", ["hdf5", "pb"])
@pytest.mark.parametrize("case", [*cases("hf-bart-"), *cases("fairseq-bart-")], ids=str)
def test_the_oracle_finds_the_recorded_outputs(convert, monkeypatch, case, container):
    convert(case, "--lightseq-format", container)
    monkeypatch.setattr(sys, "argv", ["oracle", f"out/model.{container}", str(case.folder)])
    assert lightseq_oracle.main() == 0
    assert 5e-5 < drift()["engine-constants"]["error"] < 1e-2


@pytest.mark.parametrize("case", [BART, LEGACY], ids=str)
def test_with_the_exporters_settings_the_files_are_the_exporters(convert, case):
    theirs = case.folder / "targets/lightseq"
    convert(case, *PB, "--max-step", 50, "--no-verify")
    assert Path("out/model.pb").read_bytes() == (theirs / "model.pb").read_bytes()
    convert(case, "--max-step", 50, "--no-verify")
    wanted = {path: array for path, array in lightseq_oracle.read_hdf5(theirs / "model.hdf5").items() if array.size}
    np.testing.assert_equal(datasets(), wanted)


@pytest.mark.parametrize("container", ["hdf5", "pb"])
@pytest.mark.parametrize("case", ENCODERS, ids=str)
def test_an_encoder_gives_the_recorded_states_of_single_texts(convert, case, container):
    convert(case, "--lightseq-format", container)
    expected = load_file(case.expected)
    ids, mask = expected["input_ids"], expected["attention_mask"].astype(bool)
    single = ~(expected.get("token_type_ids", 0 * ids) * mask).any(1)
    stack = json.loads(Path("out/provenance.json").read_bytes())["model"]["architecture"]["encoder"]
    runner = open_release(Path("out"), Constants(stack["activation"] == "gelu", stack["epsilon"]))
    found = chosen(runner.run(Batch(ids, mask, 0 * ids)), ())["last_hidden_state"]
    assert error(expected["last_hidden_state"][single], found[single], mask[single]) < 1e-5
    assert ("pairs" in drift()) == (stack["token_types"] > 1)


def test_berts_protobuf_has_its_own_schema_and_no_heads(convert):
    convert(HEADS, *PB)
    conf = {1: "int32 head_num", 2: "int32 src_padding_id", 3: "bool is_post_ln", 4: "bool use_gelu"}
    root = {1: "bytes src_embedding", 2: "bytes[] encoder_stack", 3: "Conf model_conf"}
    bert = messages({"Bert": root, "Conf": conf})["Bert"].FromString(Path("out/model.pb").read_bytes())
    stack = json.loads(Path("out/provenance.json").read_bytes())["model"]["architecture"]["encoder"]
    assert (len(bert.encoder_stack), bert.model_conf.head_num) == (stack["layers"], stack["heads"])
    assert bert.model_conf.is_post_ln and bert.model_conf.use_gelu
    card = Path("out/README.md").read_text("utf-8")
    assert "lightseq.inference.Bert(" in card and "of a head that LightSeq has no place for" in card


def test_prenorm_layers_with_sinusoids(convert):
    convert(PRENORM)
    assert not datasets()["model_conf/is_post_ln"] and "forced-bos" not in drift()


def test_a_decoder_with_its_own_vocabulary():
    run = Fairseq("bart-args-fp16")
    lines = run.case.assets["dict"].read_text("utf-8").splitlines()
    Path("target.txt").write_text("".join(f"{line}\n" for line in reversed(lines)), "utf-8")
    names = [name for name in run.state if name.startswith(("decoder.embed_tokens", "decoder.output_projection"))]
    run.state |= dict.fromkeys(names, run.state[names[0]].flip(0))
    run.settings["share_all_embeddings"] = False
    assert run.convert(to="lightseq", **run.case.assets, target_dict="target.txt").report.passed
    assert Path("out/target_tokenizer/tokenizer.json").read_bytes() != Path("out/tokenizer.json").read_bytes()
    assert "target_tokenizer/tokenizer.json" in Path("out/README.md").read_text("utf-8")


def test_relu(convert):
    convert(edited(BART, "config.json", activation_function="relu"))
    assert not datasets()["model_conf/use_gelu"]
    assert "GELU" not in drift()["engine-constants"]["description"]


def test_another_start_token(convert):
    convert(edited(BART, "generation_config.json", decoder_start_token_id=0, forced_bos_token_id=None))
    assert datasets()["model_conf/trg_start_id"] == 0


def test_the_card_lists_what_the_engine_lacks(convert):
    convert(edited(BART, "generation_config.json", num_beams=8, no_repeat_ngram_size=3, length_penalty=2.0))
    assert (datasets()["model_conf/beam_size"], datasets()["model_conf/length_penalty"]) == (8, 1)
    card = Path("out/README.md").read_text("utf-8")
    for words in ("length_penalty=2.0, no_repeat_ngram_size=3.", "forced_bos_token_id", "epsilon 1e-12", "tanh form"):
        assert words in card


@pytest.mark.parametrize("container", ["hdf5", "pb"])
def test_the_search_options_reach_the_file_and_verify_repeats_them(convert, cli, container):
    given = {"beam_size": 8, "extra_decode_length": 0, "length_penalty": -0.5, "topk": 32, "topp": 0.5}
    words = [f"{flag(key)}={value}" for key, value in given.items()]
    convert(BART, *words, "--generation-method=topp", "--max-step=4", "--lightseq-format", container)
    found = datasets() if container == "hdf5" else lightseq_oracle.read_protobuf(Path("out/model.pb"))
    assert {key: found[f"model_conf/{key}"] for key in given} == given
    assert bytes(found["model_conf/sampling_method"]) == b"topp"
    assert (
        found["src_embedding/position_embedding"].size == 4 * 32 and "first 4 of" in drift()["positions"]["description"]
    )
    assert cli("verify", "out", "--from", BART.source).status == 0


@pytest.mark.parametrize("container", ["hdf5", "pb"])
def test_only_the_decoder(convert, cli, container):
    convert(PARTIAL, "--only-decoder", "--lightseq-format", container)
    found = datasets() if container == "hdf5" else lightseq_oracle.read_protobuf(Path("out/model.pb"))
    assert not [path for path in found if path.startswith(("src_", "encoder_"))]
    assert "encoder" in drift() and "TransformerDecoder(" in Path("out/README.md").read_text("utf-8")
    assert cli("verify", "out").status == 0


def test_float16_is_the_cast_and_is_measured(convert):
    convert(BART, "--no-verify")
    wide = datasets()
    convert(BART, "--dtype", "float16")
    for path, array in datasets().items():
        wanted = wide[path] if path.startswith("model_conf") else wide[path].astype(np.float16)
        np.testing.assert_array_equal(array, wanted, strict=True)
    assert 5e-5 < drift()["dtype"]["error"] < 1e-2


def test_scaled_tables_are_not_rounded(convert):
    convert(SCALED, "--dtype", "float16")
    wide = {path for path, array in datasets().items() if array.dtype == np.float32}
    assert wide == {"src_embedding/token_embedding", "trg_embedding/token_embedding"} and "dtype" not in drift()


def test_tokens_that_the_source_lacks_are_never_generated(convert):
    convert(PARTIAL)
    rows = json.loads(Path("out/provenance.json").read_bytes())["model"]["architecture"]["decoder"]["vocabulary"]
    with h5py.File("out/model.hdf5") as file:
        bias = file["trg_embedding/shared_bias"][()]
    assert not bias[:rows].any() and bias[rows:].max() < -1000


def test_transformers_loads_the_tokenizer(convert):
    from transformers import AutoTokenizer

    convert(BART, "--no-verify")
    ours, theirs, text = AutoTokenizer.from_pretrained("out"), AutoTokenizer.from_pretrained(BART.source), "A <mask> é."
    assert ours(text)["input_ids"] == theirs(text)["input_ids"] and ours.pad_token_id == theirs.pad_token_id


def test_another_process_writes_the_same_bytes_without_a_framework(convert):
    convert(BART, "--no-verify")
    assert not imported_to_convert("hf-bart", BART.source, out="again") & {*FRAMEWORKS, "tokenizers"}
    assert Path("again/model.hdf5").read_bytes() == Path("out/model.hdf5").read_bytes()


@pytest.mark.parametrize(
    "option",
    [
        *("--beam-size=3", "--beam-size=64", "--topk=0", "--topp=1.5", "--topp=nan", "--max-step=1025"),
        *("--max-step=0", "--max-step=8.5", "--extra-decode-length=-1", "--length-penalty=1e39"),
        *("--generation-method=ppl", "--lightseq-format=h5", "--max-shard-size=1GB", "--delimiter=x"),
    ],
)
def test_a_bad_option_is_wrong_usage(convert, option):
    assert option.partition("=")[0] in convert(BART, option, status=2)


def test_the_options_need_this_target(convert):
    assert "--topk needs --to lightseq" in convert(PARTIAL, "--topk=2", "--to=parlai", status=2)


@pytest.mark.parametrize(
    ("case", "options", "reasons"),
    [
        (Case("fairseq-mbart"), [], ["both pre-norm layers", "Use --to transformers"]),
        (Case("fairseq-inproj-two-dicts"), [], ["follow no norm", "own output matrix", "Moses"]),
        (Case("tfhub-tf1-albert"), ["--no-verify"], ["ALBERT"]),
        (BART, [*PB, "--dtype=float16", "--max-step=65"], ["only float32", "64 positions"]),
        (BART, ["--dtype=bfloat16"], ["bfloat16"]),
        (HEADS, ["--only-decoder", "--beam-size=2"], ["use for --only-decoder", "use for --beam-size"]),
    ],
)
def test_a_refusal_has_every_reason(convert, case, options, reasons):
    message = convert(case, *options, status=1)
    assert [reason for reason in reasons if reason not in message] == []


def test_unlike_stacks_and_forced_tokens_are_refused(convert, monkeypatch):
    def changed(model):
        decoder = replace(model.architecture.decoder, heads=model.architecture.decoder.width, activation="tanh")
        tokenizer = replace(model.tokenizer, special={**model.tokenizer.special, "eos": "<s>"})
        architecture = replace(model.architecture, decoder=decoder)
        return replace(model, architecture=architecture, tokenizer=tokenizer, decoder_start=("</s>", "<unk>"))

    after(monkeypatch, read, "read", changed)
    message = convert(PARTIAL, status=1)
    for reason in ("numbers of heads", "different activations", "is tanh", "is odd", "the id 0", "must be given <unk>"):
        assert reason in message


def test_files_too_large_for_the_engine_are_refused(convert, monkeypatch):
    monkeypatch.setattr(limits, "LARGEST_PROTOBUF", 10**5)
    monkeypatch.setattr(limits, "MOST_VALUES", 10**4)
    message = convert(BART, *PB, status=1)
    assert "2 GiB" in message and "32 bits" in message


@pytest.mark.parametrize(("option", "method"), [("--topk=4", "topk"), ("--topp=0.3", "topp")])
def test_sampling_options_need_a_method(convert, option, method):
    assert f"Add --generation-method {method}." in convert(BART, option, status=2)


def test_an_option_that_the_named_method_ignores_gets_a_warning(convert):
    message = convert(BART, "--generation-method=topk", "--topk=4", "--beam-size=8", "--no-verify")
    assert "--beam-size is written to the file, but has no effect" in message and "--topk is" not in message


@pytest.mark.parametrize("option", ["--only-decoder", "--max-step=8", "--beam-size=2"])
def test_the_card_says_when_its_table_describes_only_the_source(convert, option):
    convert(BART, option, "--no-verify")
    card, is_cut = Path("out/README.md").read_text("utf-8"), option != "--beam-size=2"
    assert ("| Source's encoder |" in card, " in the source, float32 |" in card) == (is_cut, is_cut)
    assert ("| Encoder |" in card) != is_cut


@pytest.mark.parametrize("container", ["hdf5", "pb"])
def test_a_release_cannot_be_a_source(convert, cli, container):
    convert(BART, "--no-verify", "--lightseq-format", container)
    for source in ("out", f"out/model.{container}"):
        ran = cli("inspect", source)
        assert ran.status == 1 and "LightSeq" in ran.err and "cannot be a source" in ran.err
