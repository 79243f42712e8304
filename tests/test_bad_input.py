"""Bad input gets an error that names the cause, runs nothing and leaves nothing. `refused` checks the last."""

import gzip
import os
import pickle
import random
from pathlib import Path

import pytest
import torch

import hubconv
from support.corpus import CASES, HEADS, NAMED, Case
from support.nemo import Nemo

MCORE = Case("nemo-mcore-postln-final-norm")
POOLER = "model.language_model.pooler.dense.weight"


def changed(case, **config):
    nemo = Nemo(case)
    nemo.config |= config
    return nemo.pack("a.nemo")


@pytest.mark.parametrize("case", [HEADS, MCORE, Case("nemo-preln-gzip-old")], ids=str)
def test_an_archive_cut_off_anywhere(case, refused):
    content = case.source.read_bytes().rstrip(b"\0")
    for end in [0, 1, 512, 1024, 1536, 4096, len(content) - 1, *random.Random(0).sample(range(len(content)), 12)]:
        Path("a.nemo").write_bytes(content[:end])
        message = refused("a.nemo", "--no-verify")
        assert "a.nemo" in message
        assert "cut off" in message


def test_a_flipped_bit_in_the_weights(refused):
    content = bytearray(HEADS.source.read_bytes())
    content[content.index(Nemo(HEADS).state()[POOLER].numpy().tobytes())] ^= 1
    Path("a.nemo").write_bytes(content)
    assert "checksum" in refused("a.nemo", "--no-verify")


@pytest.mark.parametrize("case", CASES, ids=str)
def test_random_damage_never_gives_a_traceback(case):
    generator = random.Random(case.name)
    refusals = 0
    for _ in range(25):
        nemo = Nemo(case)
        name = generator.choice([name for name in nemo.files if not name.endswith(".yaml")])
        content = bytearray(nemo.files[name])
        content[generator.randrange(min(len(content), 6000))] = generator.randrange(256)
        nemo.files[name] = bytes(content[: generator.choice([None, None, len(content) // 2])])
        try:
            case.convert("out", source=nemo.pack("a.nemo"), no_verify=True)
        except hubconv.HubconvError:
            refusals += 1
    assert refusals


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"<!DOCTYPE html>Sign in", "a web page"), (b"version https://git-lfs", "LFS pointer"), (b"a" * 999, "not a tar")],
)
def test_a_file_that_is_no_archive(content, cause, refused):
    Path("a.nemo").write_bytes(content)
    assert cause in refused("a.nemo")


def test_another_kind_of_model(refused):
    assert "needs the recipe nemo-gpt" in refused(changed(HEADS, target="nemo.x.MegatronGPTModel"))
    assert "holds NeMo's MegatronT5Model" in refused(changed(HEADS, target="nemo.x.MegatronT5Model"))


def test_weights_of_another_kind_of_model(refused):
    assert "not those of a BERT" in refused(Nemo(HEADS).set_state({"conv.weight": torch.ones(2)}).pack("a.nemo"))


@pytest.mark.parametrize(
    ("case", "settings"),
    [
        (HEADS, {"normalization": "rmsnorm", "position_embedding_type": "rope", "kv_channels": 16}),
        (HEADS, {"transformer_block_type": "normformer", "activation": "swiglu"}),
        (MCORE, {"num_query_groups": 2, "window_size": [8, 8], "mcore_customization_config": {"a": 1}}),
        (MCORE, {"pipeline_model_parallel_size": 2}),
    ],
)
def test_every_unsupported_setting_is_named_at_once(case, settings, refused):
    message = refused(changed(case, **settings))
    assert [key for key in settings if f"- {key} is" not in message] == []


def test_mcore_ignores_the_position_type(cli):
    assert (
        cli("convert", "nemo-bert", "--from", changed(MCORE, position_embedding_type="rope"), "--out", "x").status == 0
    )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"num_layers": 3}, "the weights have 2 layers"),
        ({"num_layers": 10**12}, "the weights have 2 layers"),
        ({"ffn_hidden_size": 64}, "contradicts"),
        ({"num_attention_heads": 5}, "do not divide"),
        ({"num_attention_heads": None}, "lacks num_attention_heads"),
        ({"hidden_size": "${.x}"}, "hidden_size is the text '${.x}'"),
        ({"bias_gelu_fusion": "maybe"}, "true or false"),
    ],
)
def test_a_config_that_does_not_fit(settings, cause, refused):
    assert cause in refused(changed(HEADS, **settings))


@pytest.mark.parametrize("count", [200, 400])
def test_a_vocabulary_that_does_not_fit_the_weights(count, refused):
    Path("v.txt").write_text("\n".join([*NAMED.tokens["vocab"], *map(str, range(1000, 2000))][:count]))
    message = refused(NAMED.source, "--vocab", "v.txt")
    assert "does not fit the weights" in message and "comes from v.txt" in message


@pytest.mark.parametrize("count", [270, 340])
def test_a_vocabulary_that_contradicts_the_packaged_one(count, refused):
    Path("v.txt").write_text("\n".join([*HEADS.tokens["vocab"], *"1234567"][:count]), encoding="utf-8")
    assert "does not fit the checkpoint" in refused(HEADS.source, "--vocab", "v.txt")


@pytest.mark.parametrize("value", [float("nan"), float("inf")])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_weights_that_are_not_numbers(value, dtype, refused):
    nemo = Nemo(HEADS)
    state = nemo.state()
    state[POOLER] = state[POOLER].to(dtype).index_fill(0, torch.tensor(7), value)
    assert f"{POOLER} holds NaN" in refused(nemo.set_state(state).pack("a.nemo"), "--no-verify")


def test_values_too_large_for_the_dtype(refused):
    nemo = Nemo(HEADS)
    state = nemo.state() | {POOLER: torch.full((32, 32), 1e6)}
    assert "too large for float16" in refused(nemo.set_state(state).pack("a.nemo"), "--dtype", "float16")


class Call:
    def __init__(self, function, *arguments):
        self.reduction = function, arguments

    def __reduce__(self):
        return self.reduction


@pytest.mark.parametrize(
    ("key", "call", "named"),
    [
        ("x._extra_state", Call(os.mkdir, "called"), "mkdir"),
        ("x", Call(exec, "open('called', 'w')"), "exec"),
        (POOLER, Call(torch.save, 1, "called"), "torch.serialization.save"),
    ],
)
def test_a_pickle_that_tries_to_call_something(key, call, named, refused):
    nemo = Nemo(HEADS)
    message = refused(nemo.set_state(nemo.state() | {key: call}).pack("a.nemo"))
    assert named in message
    assert "Nothing was run" in message


def test_an_index_that_tries_to_call_something(refused):
    nemo = Nemo(MCORE)
    nemo.files["model_weights/.metadata"] = pickle.dumps(Call(os.mkdir, "called"))
    assert "Nothing was run" in refused(nemo.pack("a.nemo"))


def test_a_config_that_tries_to_call_something(refused):
    folder = Nemo(HEADS).unpack(Path("a"))
    (folder / "model_config.yaml").write_text("a: !!python/object/apply:os.mkdir [called]")
    assert "model_config.yaml" in refused(folder)


@pytest.mark.parametrize(
    ("name", "member"),
    [
        ("nemo-preln-tp2-bf16", "mp_rank_01/model_weights.ckpt"),
        ("nemo-postln-tp2-pp2", "tp_rank_00_pp_rank_001/model_weights.ckpt"),
        ("nemo-mcore-postln-final-norm", "model_weights/__0_1.distcp"),
        ("nemo-mcore-preln-zarr-tp2", "model_weights/model.encoder.layers.mlp.linear_fc2.weight/1.0.1"),
    ],
)
def test_a_missing_piece_is_named(name, member, refused):
    nemo = Nemo(Case(name))
    del nemo.files[member]
    assert f"lacks {member.removeprefix('model_weights/')}" in refused(nemo.pack("a.nemo"))


def test_pieces_of_two_models(refused):
    nemo = Nemo(Case("nemo-preln-tp2-bf16"))
    nemo.files["mp_rank_01/model_weights.ckpt"] = Nemo(HEADS).files["model_weights.ckpt"]
    assert "not pieces of one model" in refused(nemo.pack("a.nemo"))


def test_a_member_name_that_leaves_the_archive(refused):
    assert "leaves the archive" in refused(Nemo(HEADS).pack("a.nemo", prefix="../"))


def test_an_archive_that_expands_without_end(refused):
    Path("a.nemo").write_bytes(gzip.compress(bytes(2**24)) * 8)
    assert "expands" in refused("a.nemo")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--sha256", "0" * 64], "has the SHA-256"),
        (["--drop", "clasifier.*"], "matches no tensor"),
        (["--drop", "*.mlp.dense_h_to_4h.bias"], "The model needs"),
        (["--set", "lowercse=true"], "Did you mean lowercase?"),
        (["--vocab", "missing.txt"], "missing.txt does not exist"),
        (["--tokenizer", "./missing"], "./missing does not exist"),
        (["--reference", HEADS.source], "not a safetensors file"),
    ],
)
def test_options_that_do_not_fit_the_source(options, cause, refused):
    assert cause in refused(HEADS.source, *options)
