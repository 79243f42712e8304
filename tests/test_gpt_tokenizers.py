"""The tokenizers of language models: where they come from, their added tokens, and chat templates."""

import json
import shutil
from pathlib import Path

import pytest
import yaml
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from tokenizers import Tokenizer
from transformers import AutoTokenizer

from support.corpus import Case
from support.nemo import Nemo

GPT_2, LLAMA = Case("megatron-gpt-gpt2-legacy-tp2-pp2"), Case("megatron-gpt-llama-tp2-optimizer")
BRIDGE, NEMO_1, NEMO_2 = Case("megatron-gpt-bridge-qwen3"), Case("nemo-gpt-nemo1-llama"), Case("nemo-gpt-nemo2-llama32")
QWEN = Case("megatron-gpt-qwen2-interleaved-linear")
TALK = [{"role": "user", "content": "Is the café open?"}, {"role": "assistant", "content": "Until 4."}]
TEXTS = ["Zoë's 640 tickets,  please\n\n", "cafe\u0301 <extra>and", ""]


def folder_of(files):
    Path("given").mkdir()
    for name, content in files.items():
        Path("given", name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return Path("given")


def loaded(case, **options):
    return AutoTokenizer.from_pretrained(case.convert("out", **options).folder)


def assert_alike(found, wanted, texts=TEXTS):
    assert found.get_vocab() == wanted.get_vocab()
    assert (found.bos_token, found.eos_token, found.pad_token) == (wanted.bos_token, wanted.eos_token, wanted.pad_token)
    assert [found(text).input_ids for text in texts] == [wanted(text).input_ids for text in texts]


@pytest.mark.parametrize(
    ("case", "inner"), [(BRIDGE, "iter_0000000/tokenizer"), (NEMO_2, "context/nemo_tokenizer")], ids=str
)
def test_a_packaged_tokenizer_keeps_its_tokens_and_its_chat_template(case, inner, released):
    found, wanted = (AutoTokenizer.from_pretrained(folder) for folder in (released(case), case.source / inner))
    assert_alike(found, wanted)
    assert found.apply_chat_template(TALK)["input_ids"] == wanted.apply_chat_template(TALK)["input_ids"]
    assert list(found("Yes")) == ["input_ids", "attention_mask"]


def test_older_files_of_qwens_tokenizer():
    inner = next(QWEN.source.glob("iter_*/tokenizer"))
    saved, run = Tokenizer.from_file(str(inner / "tokenizer.json")), Path(shutil.copytree(QWEN.source, "run"))
    added = {token.content: index for index, token in saved.get_added_tokens_decoder().items()}
    config = {"tokenizer_class": "Qwen2Tokenizer", "eos_token": "<|im_end|>", "chat_template": "{{ messages }}"}
    given = folder_of({"tokenizer_config.json": config, "added_tokens.json": added | {"<extra>": 293}})
    saved.model.save("given")
    shutil.rmtree(next(run.glob("iter_*/tokenizer")))
    found = loaded(QWEN, source=run, tokenizer=given)
    assert_alike(found, AutoTokenizer.from_pretrained(given))
    assert (type(found).__name__, found.chat_template) == ("Qwen2Tokenizer", "{{ messages }}")


def test_older_files_of_llamas_tokenizer_add_a_start_token():
    config = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True, "pad_token": "<pad>"}
    files = {"tokenizer.model": LLAMA.assets["spm"].read_bytes(), "added_tokens.json": {"<pad>": 371}}
    given = folder_of(files | {"tokenizer_config.json": config})
    found = loaded(LLAMA, spm=None, tokenizer=given)
    assert_alike(found, AutoTokenizer.from_pretrained(given), TEXTS[:1])
    assert found("").input_ids == [1]


def test_a_sentencepiece_model_whose_spaces_the_framework_rescues_is_refused(refused):
    model = ModelProto.FromString(LLAMA.assets["spm"].read_bytes())
    model.normalizer_spec.remove_extra_whitespaces = True
    Path("squeezing.model").write_bytes(model.SerializeToString())
    options = ["--spm", "squeezing.model", "--set", "tokenizer_sentencepiece_ignore_extra_whitespaces=false"]
    assert "spaces are kept" in refused(LLAMA.source, *options, recipe="megatron-gpt")


def test_a_start_token_can_be_asked_for():
    assert loaded(LLAMA, set={"add_bos_token": True})("Yes").input_ids[0] == 1


def test_asking_for_a_start_token_keeps_the_end_token():
    config = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": False, "add_eos_token": True}
    given = folder_of({"tokenizer.model": LLAMA.assets["spm"].read_bytes(), "tokenizer_config.json": config})
    assert loaded(LLAMA, spm=None, tokenizer=given, set={"add_bos_token": True})("").input_ids == [1, 2]


@pytest.mark.parametrize("case", [LLAMA, NEMO_1], ids=str)
def test_roles_and_a_chat_template_can_be_stated(case):
    found = loaded(case, set={"pad_token": "<unk>", "eos_token": "<0x0A>", "chat_template": "{{ messages }}"})
    assert (found.pad_token_id, found.eos_token_id, found.chat_template) == (0, 13, "{{ messages }}")
    assert found(["Yes", ""], padding=True).input_ids[1][0] == 0


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("eos_token=<|eot|>", "Did you mean <|eot_id|>?"),
        ("tokenizer.eos_token=<|eot|>", "would have no effect"),
        ("chat_template=chat.jinja", "the text of a Jinja template"),
    ],
)
def test_a_misspelt_token_or_template_is_refused(setting, cause, refused):
    assert cause in refused(NEMO_2.source, "--set", setting, recipe="nemo-gpt")


def test_a_tokenizer_without_an_end_token_needs_one(refused):
    (Path(shutil.copytree(BRIDGE.source, "run")) / "iter_0000000/tokenizer/tokenizer_config.json").unlink()
    assert "--set eos_token=" in refused("run", recipe="megatron-gpt")
    assert loaded(BRIDGE, source="run", set={"eos_token": "<|im_end|>"}).eos_token_id == 346


def test_a_folder_with_only_a_sentencepiece_model():
    assert (
        len(loaded(LLAMA, spm=None, tokenizer=folder_of({"tokenizer.model": LLAMA.assets["spm"].read_bytes()}))) == 371
    )


def test_tokens_that_the_config_adds():
    nemo = Nemo(NEMO_1)
    nemo.config["tokenizer"] |= {
        "special_tokens": {"pad_token": "<pad>"},
        "additional_special_tokens": ["<turn>", "<s>"],
    }
    found = loaded(NEMO_1, source=nemo.pack("model.nemo"))
    assert (len(found), found.pad_token_id, found("<turn>").input_ids) == (391, 389, [390])


def test_nemo_2s_own_end_token_and_chat_template():
    file = Path(shutil.copytree(NEMO_2.source, "run")) / "context" / "model.yaml"
    model = yaml.safe_load(file.read_text())
    model["tokenizer"] |= {
        "eos_token": "<|end_of_text|>",
        "chat_template": "{{ a }}\r\nb",
        "additional_special_tokens": ["<x>"],
    }
    file.write_text(yaml.safe_dump(model))
    found = loaded(NEMO_2, source="run")
    assert (found.eos_token_id, found("<x>").input_ids, found.chat_template) == (385, [384, 389], "{{ a }}\nb")


def test_a_chat_template_that_is_cut_off_is_refused(refused):
    file = Path(shutil.copytree(BRIDGE.source, "run")) / "iter_0000000/tokenizer/chat_template.jinja"
    file.write_text(text := "{% for m in messages %}{%- generation %}{{ m }}{% endgeneration %}{% break %}{% endfor %}")
    assert AutoTokenizer.from_pretrained(BRIDGE.convert("../out", source="run").folder).apply_chat_template(TALK)
    file.write_text(text[:-12])
    assert "chat_template.jinja" in refused("run", recipe="megatron-gpt")


def test_several_chat_templates():
    inner = Path(shutil.copytree(BRIDGE.source, "run")) / "iter_0000000" / "tokenizer"
    (inner / "additional_chat_templates").mkdir()
    (inner / "additional_chat_templates" / "tool_use.jinja").write_text("tools")
    assert loaded(BRIDGE, source="run").chat_template == AutoTokenizer.from_pretrained(inner).chat_template


@pytest.mark.parametrize("case", [GPT_2, LLAMA], ids=str)
def test_files_in_the_runs_folder_are_found_and_else_asked_for(case, refused):
    run = Path(shutil.copytree(case.source, "run"))
    assert f"Supply it with --{next(iter(case.assets))} FILE" in refused(run, recipe="megatron-gpt")
    for path in case.assets.values():
        shutil.copy(path, run)
    assert len(loaded(case, source=run, **dict.fromkeys(case.assets))) == len(case.tokens["vocab"])


def test_another_models_tokenizer_is_refused(refused):
    other = Nemo(NEMO_1)
    Path("other.model").write_bytes(next(content for name, content in other.files.items() if name.endswith(".model")))
    message = refused(LLAMA.source, "--spm", "other.model", recipe="megatron-gpt")
    assert "389 tokens are padded to 512" in message and "comes from other.model" in message
    assert "holds its own" in refused(NEMO_1.source, *LLAMA.flags, recipe="nemo-gpt")
    assert "of the kind sentencepiece" in refused(LLAMA.source, *GPT_2.flags, recipe="megatron-gpt")
    assert "of the kind gpt2" in refused(GPT_2.source, *LLAMA.flags, recipe="megatron-gpt")
    assert "needs both" in refused(GPT_2.source, *GPT_2.flags[:2], recipe="megatron-gpt")
    mixed = ["--vocab", Case("megatron-gpt-llama-biases-zero-centred").assets["vocab"], *GPT_2.flags[2:]]
    assert "merges.txt does not fit" in refused(GPT_2.source, *mixed, recipe="megatron-gpt")
