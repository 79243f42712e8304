"""Language models: finding the checkpoint, its settings, and what is refused."""

import json
import shutil
import tarfile
from argparse import Namespace
from pathlib import Path

import pytest
import torch
import transformers
import yaml

import hubconv
from hubconv.containers import distributed, torch_file
from support.corpus import Case
from support.nemo import Nemo

RANKS, SHARDED = Case("megatron-gpt-gpt2-legacy-tp2-pp2"), Case("megatron-gpt-llama-tp2-optimizer")
BRIDGE, NEMO_1, NEMO_2 = Case("megatron-gpt-bridge-qwen3"), Case("nemo-gpt-nemo1-llama"), Case("nemo-gpt-nemo2-llama32")
TRACKER = "latest_checkpointed_iteration.txt"


def document(folder, name="config.json"):
    return json.loads((folder / name).read_bytes())


def unverified(case, **options):
    return case.convert("out", no_verify=True, **options).folder


def copied(case):
    return Path(shutil.copytree(case.source, "run"))


def with_model_yaml(change):
    file = copied(NEMO_2) / "context" / "model.yaml"
    change(content := yaml.safe_load(file.read_text()))
    file.write_text(yaml.safe_dump(content))
    return "run"


@pytest.mark.parametrize(
    ("case", "part"),
    [
        (RANKS, ".."),
        (RANKS, TRACKER),
        (RANKS, "iter_0000020"),
        (RANKS, "iter_0000020/mp_rank_01_000"),
        (RANKS, "iter_0000020/mp_rank_01_001/model_optim_rng.pt"),
        (SHARDED, "iter_0000020/__1_0.distcp"),
        (SHARDED, "iter_0000020/metadata.json"),
        (BRIDGE, "iter_0000000/run_config.yaml"),
        (NEMO_2, "weights"),
        (NEMO_2, "weights/.metadata"),
        (NEMO_2, "context/model.yaml"),
    ],
    ids=str,
)
def test_any_part_of_a_checkpoint_finds_the_whole(case, part, released):
    folder = hubconv.convert("auto", source=case.source / part, out="out", **case.assets).folder
    assert (folder / "model.safetensors").read_bytes() == (released(case) / "model.safetensors").read_bytes()
    assert document(folder, "provenance.json")["recipe"] == case.recipe


@pytest.mark.parametrize("case", [RANKS, BRIDGE, NEMO_2], ids=str)
def test_a_packed_checkpoint_and_the_one_in_the_current_folder(case, released):
    with tarfile.open("../packed.tar.gz", "w:gz") as archive:
        archive.add(case.source, "top")
    copied(case)
    for source in ({"source": "../packed.tar.gz"}, {}):
        folder = hubconv.convert(case.recipe, out="../out", no_verify=True, **source, **case.assets).folder
        assert (folder / "model.safetensors").read_bytes() == (released(case) / "model.safetensors").read_bytes()


def test_the_run_says_which_iteration_and_that_is_recorded(refused, cli):
    run = copied(BRIDGE)
    shutil.copytree(run / "iter_0000000", run / "iter_0000300")
    (run / "iter_0000400").mkdir()  # being written
    (run / TRACKER).write_bytes(b"300\r\n")
    for options, iteration in (({}, 300), ({"member": "iter_0000000"}, 0)):
        folder = unverified(BRIDGE, source=run, **options)
        assert document(folder, "provenance.json")["model"]["iteration"] == iteration
        assert f"at iteration {iteration} " in (folder / "README.md").read_text(encoding="utf-8")
    assert cli("verify", folder, "--from", run).status == 0
    shutil.rmtree(folder)
    (run / TRACKER).write_text("400")
    assert "says '400'" in refused(run, recipe="megatron-gpt")
    (run / TRACKER).unlink()
    assert "several models" in refused(run, recipe="megatron-gpt")
    (run / "iter_0000300").rename(run / "release")
    (run / TRACKER).write_text("release")
    assert document(unverified(BRIDGE, source=run), "provenance.json")["inputs"][1]["name"].startswith("release/")


def test_a_folder_that_is_named_by_a_number_is_not_that_iteration():
    folder = unverified(BRIDGE, source=shutil.copytree(BRIDGE.source / "iter_0000000", "2024"))
    assert document(folder, "provenance.json")["model"].get("iteration") != 2024


def test_optimizer_state_is_never_decoded(monkeypatch):
    wanted, opened = [], []
    chunk, load = distributed._Index.blob, torch_file.load
    monkeypatch.setattr(distributed._Index, "blob", lambda self, name, at: wanted.append(name) or chunk(self, name, at))
    monkeypatch.setattr(torch_file, "load", lambda blob: opened.append(blob.size) or load(blob))
    report = SHARDED.convert("out").report
    assert wanted and not [name for name in wanted if "optimizer" in name]
    assert len(opened) < 80  # the weights have 31 chunks, which each side opens, and the optimizer 120
    assert {"optimizer.*", "rng_state.*"} <= {item.name for item in report.dropped}


@pytest.mark.parametrize(
    ("case", "setting", "named"),
    [
        (SHARDED, "num_experts=8", "a mixture of experts"),
        (NEMO_2, "num_moe_experts=8", "a mixture of experts"),
        (SHARDED, "fp8=hybrid", "fp8 is set"),
        (NEMO_1, "fp8=true", "fp8 is set"),
        (SHARDED, "multi_latent_attention=true", "multi_latent_attention"),
        (SHARDED, "rotary_percent=0.5", "rotary_percent is 0.5"),
        (NEMO_1, "rotary_percentage=0.5", "rotary_percentage is 0.5"),
        (RANKS, "squared_relu=true", "squared_relu"),
        (RANKS, "position_embedding_type=none", "position_embedding_type is"),
        (BRIDGE, "softmax_type=learnable", "softmax_type"),
        (BRIDGE, "softmax_scale=0.1", "softmax_scale"),
        (BRIDGE, "checkpoint.ckpt_format=fsdp_dtensor", "fsdp_dtensor"),
        (BRIDGE, "activation_func._target_=torch._C._nn.gelu", "activation_func is gelu, with a gate"),
        (BRIDGE, "_target_=megatron.bridge.models.gemma.gemma_provider.GemmaModelProvider", "GemmaModelProvider"),
        (NEMO_2, "model_class=nemo.collections.llm.gpt.model.gemma.GemmaModel", "GemmaModel"),
        (NEMO_2, "transformer_layer_spec._target_=my.layer_spec", "my.layer_spec"),
        (NEMO_2, "seq_len_interpolation_factor=2", "on top of Llama 3's scaling"),
        (NEMO_1, "name=megatron_gemma2", "name is megatron_gemma2"),
        (NEMO_1, "apply_embedding_scaling=true", "apply_embedding_scaling"),
        (NEMO_1, "peft.peft_scheme=lora", "peft_scheme is lora"),
        (NEMO_1, "activation=geglu", "activation is geglu"),
        (NEMO_1, "num_query_groups=4", "4 groups cannot share"),
        (NEMO_1, "num_layers=4", "the weights have 3 layers"),
        (SHARDED, "group_query_attention=false", "config contradicts its tensors"),
        (BRIDGE, "qk_layernorm=false", "describes layers without these tensors"),
        (BRIDGE, "share_embeddings_and_output_weights=false", "output_layer.weight, which the checkpoint lacks"),
    ],
    ids=str,
)
def test_what_has_no_exact_mapping_is_refused_by_name(case, setting, named, refused):
    assert named in refused(case.source, "--set", setting, *case.flags, recipe=case.recipe)


def test_every_reason_comes_at_once(refused):
    message = refused(
        with_model_yaml(lambda model: model["config"].update(fp8="e4m3", use_mup=True)), recipe="nemo-gpt"
    )
    assert "fp8" in message and "use_mup" in message


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"window_size": [8, 8]}, "window_size is not"),
        ({"scale_factor": None}, "scale_factor is missing"),
        ({"rotary_base": None}, "lacks rotary_base"),
        ({"num_layers": "2"}, "num_layers is the text '2'"),
        ({"window_size": [8, 0], "position_embedding_type": "rope", "kv_channels": 15}, "rotary positions need pairs"),
    ],
)
def test_settings_that_no_class_has(changes, cause, refused):
    assert cause in refused(with_model_yaml(lambda model: model["config"].update(changes)), recipe="nemo-gpt")


def test_a_mix_of_two_families_is_refused_by_the_target(refused):
    Path("window.yaml").write_text("window_size: [8, 0]")
    message = refused(RANKS.source, "--config", "window.yaml", *RANKS.flags, recipe="megatron-gpt")
    assert "transformers cannot hold" in message and "a sliding window with learned positions" in message


def test_an_adapter_and_the_wrong_recipe(refused):
    assert "needs the recipe nemo-gpt" in refused(NEMO_1.source, recipe="nemo-bert")
    assert "needs the recipe megatron-gpt" in refused(BRIDGE.source, recipe="nemo-gpt")
    (copied(NEMO_2) / "weights" / "adapter_metadata.json").write_text("{}")
    assert "holds an adapter" in refused("run", recipe="nemo-gpt")


def test_a_rank_or_a_stage_that_was_copied_over_another(refused):
    folder = copied(RANKS) / "iter_0000020"
    shutil.copy(folder / "mp_rank_00_001/model_optim_rng.pt", folder / "mp_rank_01_001")
    assert "mp_rank_01_001/model_optim_rng.pt hold the same" in refused("run", *RANKS.flags, recipe="megatron-gpt")
    shutil.copy(folder / "mp_rank_00_001/model_optim_rng.pt", folder / "mp_rank_00_000")
    assert "mp_rank_00_001/model_optim_rng.pt hold the same" in refused("run", *RANKS.flags, recipe="megatron-gpt")
    bert = Nemo(Case("nemo-preln-tp2-bf16"))
    bert.files["mp_rank_01/model_weights.ckpt"] = bert.files["mp_rank_00/model_weights.ckpt"]
    assert "hold the same weights" in refused(bert.pack("bert.nemo"))
    first, second = sorted(
        Path(shutil.copytree(Case("fairseq-prenorm-model-parallel").source.parent, "f")).glob("*.pt")
    )
    shutil.copy(first, second)
    assert second.name in refused(first, recipe="fairseq")


def test_tokenizer_files_are_found_around_a_packed_run():
    shutil.make_archive("run", "zip", RANKS.folder, "source")
    assert RANKS.convert("out", source="run.zip", vocab=None, merges=None).report.passed


def test_rank_files_that_are_missing_mixed_or_from_before_megatron_core(refused):
    def refusal():
        return refused("run", *RANKS.flags, recipe="megatron-gpt")

    folder = copied(RANKS) / "iter_0000020"
    torch.save({"iteration": 19, "model": {}}, last := folder / "mp_rank_01_001" / "model_optim_rng.pt")
    assert "their iterations differ" in refusal()
    last.unlink()
    assert "lacks mp_rank_01_001/model_optim_rng.pt" in refusal()
    shutil.rmtree(folder)
    (folder / "mp_rank_00").mkdir(parents=True)
    arguments = Namespace(num_layers=1, hidden_size=8, num_attention_heads=2, max_position_embeddings=8)
    for model, cause in (({"language_model": {}}, "before megatron-core"), ({"a": torch.ones(1)}, "start with a")):
        torch.save({"args": arguments, "model": model}, folder / "mp_rank_00" / "model_optim_rng.pt")
        assert cause in refusal()


@pytest.mark.parametrize(
    ("case", "length"), [(SHARDED, 256), (RANKS, 96), (BRIDGE, 512), (NEMO_1, 4096), (NEMO_2, 131072)], ids=str
)
def test_the_context_length_is_everywhere(case, length, released):
    folder = released(case)
    assert transformers.AutoConfig.from_pretrained(folder).max_position_embeddings == length
    assert document(folder, "tokenizer_config.json")["model_max_length"] == length


def test_a_length_that_bridge_has_lost_can_be_stated(released):
    assert "records only the length of its training" in (released(BRIDGE) / "README.md").read_text(encoding="utf-8")
    folder = BRIDGE.convert("out", set={"max_position_embeddings": 40960}).folder
    assert document(folder)["max_position_embeddings"] == 40960


@pytest.mark.parametrize(("version", "factor"), [("2.1.0", 8), ("2.2.0rc1", 32), ("2.10.0", 32)])
def test_nemo_1_reads_the_keys_of_llama_3s_scaling_from_2_2(version, factor):
    nemo = Nemo(NEMO_1)
    nemo.config |= {"scale_positional_embedding": True, "scale_factor": 32, "nemo_version": version}
    assert document(NEMO_1.convert("out", source=nemo.pack("model.nemo")).folder)["rope_scaling"]["factor"] == factor


def test_generation_settings(refused, released):
    assert document(released(NEMO_2), "generation_config.json") == {
        "bos_token_id": 384,
        "eos_token_id": 388,
        "pad_token_id": 388,
        "do_sample": False,
        "max_new_tokens": 1024,
    }
    given = {"eos_token_id": [385, 388], "do_sample": True, "temperature": 0.6}
    Path("search.json").write_text(json.dumps(given))
    folder = NEMO_2.convert("../sampling", generation_config="search.json").folder
    assert given.items() <= document(folder, "generation_config.json").items()
    faults = {
        "must keep the eos_token_id 388": {"eos_token_id": [385]},
        "not the id of a token": {"eos_token_id": [388, 389]},
        "top_p, which needs": {"top_p": 0.9},
        "a temperature above 0": {"do_sample": True, "temperature": 0},
    }
    for cause, settings in faults.items():
        Path("search.json").write_text(json.dumps(settings))
        assert cause in refused(NEMO_2.source, "--generation-config", "search.json", recipe="nemo-gpt")


def test_a_narrower_dtype_is_measured_as_drift():
    report = RANKS.convert("out", dtype="bfloat16").report
    assert report.passed and [(item.kind, item.error > 1e-4) for item in report.drift] == [("dtype", True)]
