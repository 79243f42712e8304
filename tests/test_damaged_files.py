"""In every format, damage is refused by the name of the file, and never gives another model."""

import io
import json
import random
import re
import zipfile
from pathlib import Path, PurePosixPath

import pytest
import torch
from sentencepiece.sentencepiece_model_pb2 import ModelProto

import hubconv
from support.samples import SAMPLES, is_text, sample, tarred, write, zipped

ONE_OF_EACH = ["nemo-postln-heads", "fairseq-bart-cfg", "tfhub-ckpt-bert-adam", "hf-bart-safetensors"]
ONE_OF_EACH += [
    "gluonnlp-tf1-bert-uncased",
    "parlai-prenorm-model-parallel",
    "megatron-gpt-bridge-qwen3",
    "nemo-gpt-nemo2-llama32",
]
RANKS = "megatron-gpt-gpt2-legacy-tp2-pp2"
RANK = "checkpoints/iter_0000020/mp_rank_01_001/model_optim_rng.pt"


def refusal(sample, source, **options):
    before = set(Path().iterdir())
    with pytest.raises(hubconv.HubconvError) as raised:
        sample.convert(source, **options)
    assert raised.value.exit_status == 1 and len(str(raised.value)) < 700
    assert set(Path().iterdir()) == before
    return str(raised.value)


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


def called(name):
    """A zarr chunk is called by its array."""
    return path.parent.name if (path := PurePosixPath(name)).name.replace(".", "").isdecimal() else path.name


@pytest.mark.parametrize("sample", SAMPLES, ids=str)
def test_a_file_cut_off_anywhere(sample):
    """Lines of text can be cut where nothing shows it. They have tests of their own."""
    files, generator = sample.files(), random.Random(sample.name)
    names = [name for name in files if name.endswith(".json") or not (is_text(name) or name.endswith(".jinja"))]
    folder, refusals = write(files, "a"), 0
    for name in [max(names, key=lambda name: len(files[name])), *generator.sample(names, min(3, len(names)))]:
        size = len(files[name].rstrip())
        for end in (generator.randrange(min(size, 9)), generator.randrange(size), size - 1):
            (folder / name).write_bytes(files[name][:end])
            try:
                assert sample.convert(folder) == sample.clean()  # what was lost is of no use
                break
            except hubconv.HubconvError as error:
                assert called(name) in str(error)
                refusals += 1
        (folder / name).write_bytes(files[name])
    assert refusals


@pytest.mark.parametrize("name", ONE_OF_EACH)
@pytest.mark.parametrize("packing", ["tar", "tar.gz", "zip"])
def test_an_archive_cut_off_anywhere(name, packing):
    files = sample(name).files()
    content = (zipped(files) if packing == "zip" else tarred(files, f"w:{packing[4:]}")).rstrip(b"\0")
    for end in [0, 512, len(content) - 1, *random.Random(name).sample(range(len(content)), 4)]:
        Path(f"a.{packing}").write_bytes(content[:end])
        assert re.match(rf"a\.{packing}.* cut off", refusal(sample(name), f"a.{packing}"))


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("fairseq-roberta-inproj", "vocab.bpe"),
        ("fairseq-roberta-inproj", "dict.txt"),
        ("hf-bart-legacy-bin", "merges.txt"),
        (RANKS, "merges.txt"),
        ("parlai-prenorm-model-parallel", "model.dict-merges.txt"),
        ("parlai-prenorm-model-parallel", "model.dict"),
        ("tfhub-ckpt-bert-adam", "vocab.txt"),
    ],
)
def test_a_list_that_has_lost_its_last_lines(name, file):
    files = sample(name).files()
    lines = files[file].splitlines(keepends=True)
    for count in (0, 1, len(lines) // 2, len(lines) - 9):
        assert file in refusal(sample(name), write(files | {file: b"".join(lines[:count])}, "a"))


def test_one_lost_merge_shows_and_tokens_that_were_put_in_by_hand_do_no_harm():
    bart = sample("hf-bart-legacy-bin")
    files = bart.files()
    fewer = b"".join(files["merges.txt"].splitlines(keepends=True)[:-1])
    assert "lacks the merges for 1 of" in refusal(bart, write(files | {"merges.txt": fewer}, "a"))
    last = "".join(files["merges.txt"].decode().split()[-2:])
    vocabulary = {
        "hand-made" if token == last else token: index for token, index in json.loads(files["vocab.json"]).items()
    }
    write({"vocab.json": json.dumps(vocabulary).encode()}, "a")
    assert b"hand-made" in bart.convert("a")["tokenizer.json"]


def test_a_sentencepiece_model_cut_off_between_its_parts():
    xlmr, name = sample("fairseq-xlmr-hydra"), "sentencepiece.bpe.model"
    model = ModelProto.FromString(xlmr.files()[name])
    model.ClearField("normalizer_spec")
    assert xlmr.files()[name].startswith(start := model.SerializeToString())
    assert name in refusal(xlmr, write(xlmr.files() | {name: start}, "a"))


@pytest.mark.parametrize(
    ("name", "file", "at"),
    [
        ("nemo-postln-heads", "model_weights.ckpt", 20_000),
        ("nemo-mcore-postln-final-norm", "model_weights/__0_0.distcp", 20_000),
        (RANKS, RANK, 200),
        ("nemo-gpt-nemo2-llama32", "model/weights/__0_0.distcp", 20_000),
        ("fairseq-bart-cfg", "checkpoint_best.pt", 200),
        ("tfhub-tf1-albert", "variables/variables.index", 200),
        ("tfhub-tf1-albert", "variables/variables.data-00000-of-00001", 20_000),
        ("gluonnlp-tf1-bert-uncased", "model-764e60d1.params", 20_000),
        ("gluonnlp-tf2-albert-v1", "model-b8b9a66f.params", 20_000),
        ("parlai-prenorm-model-parallel", "model", 20_000),
    ],
)
def test_a_flipped_bit_in_a_file_with_a_checksum(name, file, at):
    files = sample(name).files()
    message = refusal(sample(name), write(files | {file: flipped(files[file], at)}, "a"))
    assert file in message and re.search("checksum|SHA-1", message)


@pytest.mark.parametrize("name", ONE_OF_EACH)
@pytest.mark.parametrize("method", ["gzip", "ZIP_STORED", "ZIP_DEFLATED", "ZIP_BZIP2", "ZIP_LZMA", "ZIP_ZSTANDARD"])
def test_a_flipped_bit_in_an_archive_with_a_checksum(name, method):
    files = dict(sorted(sample(name).files().items(), key=lambda item: -len(item[1])))  # so that the bit is read
    content = tarred(files, "w:gz") if method == "gzip" else zipped(files, getattr(zipfile, method))
    Path("a").write_bytes(flipped(content, 20_000))
    assert re.match(r"a(/\S+)? is damaged", refusal(sample(name), "a"))


@pytest.mark.parametrize(
    ("name", "file", "named"),
    [
        ("fairseq-prenorm-model-parallel", "checkpoint_last-model_part-0.pt", ""),
        ("fairseq-prenorm-model-parallel", "checkpoint_last-model_part-1.pt", ""),
        ("hf-bart-sharded-fp16-scaled", "model-00002-of-00003.safetensors", ""),
        ("hf-bart-legacy-bin", "merges.txt", ""),
        (RANKS, RANK, "mp_rank_01_001/model_optim_rng.pt"),
        ("megatron-gpt-bridge-qwen3", "checkpoints/iter_0000000/__1_0.distcp", "__1_0.distcp"),
        ("megatron-gpt-bridge-qwen3", "checkpoints/iter_0000000/.metadata", ".metadata"),
        ("megatron-gpt-bridge-qwen3", "checkpoints/iter_0000000/metadata.json", "metadata.json"),
        ("nemo-gpt-nemo2-llama32", "model/weights/.metadata", ".metadata"),
        ("tfhub-tf1-albert", "variables/variables.data-00000-of-00001", ""),
        ("tfhub-tf1-albert", "variables/variables.index", ""),
        ("gluonnlp-tf1-bert-uncased", "model-764e60d1.params", "model.params"),
        ("gluonnlp-tf2-albert-v1", "spm-8638d7eb.model", "spm.model"),
        ("parlai-prenorm-model-parallel", "model", ""),
        ("parlai-prenorm-model-parallel", "model.dict", ""),
    ],
)
def test_a_missing_file(name, file, named):
    files = sample(name).files()
    del files[file]
    assert f"lacks {named or file}" in refusal(sample(name), write(files, "a"))


@pytest.mark.posix("symlinks")
def test_a_link_to_a_file_that_was_never_fetched():
    bart = sample("hf-bart-safetensors")
    (path := write(bart.files(), "a") / "model.safetensors").unlink()
    path.symlink_to("../../blobs/1f")
    assert "model.safetensors is a link to ../../blobs/1f, where there is no file" in refusal(bart, "a")


@pytest.mark.parametrize(
    ("name", "file", "other", "its_file", "cause"),
    [
        (
            "fairseq-prenorm-model-parallel",
            "checkpoint_last-model_part-1.pt",
            "fairseq-mbart",
            "model.pt",
            "not pieces",
        ),
        (
            "hf-bart-sharded-fp16-scaled",
            "model-00002-of-00003.safetensors",
            "hf-bart-safetensors",
            "model.safetensors",
            "",
        ),
        (RANKS, RANK, "megatron-gpt-mistral-tp2-uneven", "", "not pieces"),
        ("nemo-gpt-nemo2-llama32", "model/weights/__0_0.distcp", "nemo-gpt-nemo2-mistral-spm", "", ""),
        ("hf-bart-legacy-bin", "merges.txt", "fairseq-bart-cfg", "vocab.bpe", "does not fit"),
        ("tfhub-tf1-albert", "variables/variables.data-00000-of-00001", "tfhub-tf1-albert-groups", "", "checksum"),
        ("nemo-mcore-postln-torchdist", "model_weights/__0_0.distcp", "nemo-mcore-postln-final-norm", "", ""),
        (
            "gluonnlp-tf1-bert-uncased",
            "model_mlm-cab8ca8e.params",
            "gluonnlp-tf2-albert-v1",
            "model-b8b9a66f.params",
            "",
        ),
    ],
)
def test_a_piece_of_another_model(name, file, other, its_file, cause):
    files = sample(name).files() | {file: sample(other).files()[its_file or file]}
    message = refusal(sample(name), write(files, "a"))
    assert file in message and cause in message


@pytest.mark.parametrize(
    ("name", "file", "keys"),
    [
        ("nemo-postln-heads", "model_config.yaml", ["num_layers", "hidden_size", "max_position_embeddings"]),
        ("megatron-gpt-bridge-qwen3", "checkpoints/iter_0000000/run_config.yaml", ["num_layers", "ffn_hidden_size"]),
        ("nemo-gpt-nemo2-llama32", "model/context/model.yaml", ["num_layers", "ffn_hidden_size"]),
        ("hf-bart-safetensors", "config.json", ["encoder_layers", "d_model", "max_position_embeddings"]),
        ("tfhub-ckpt-bert-adam", "bert_config.json", ["num_hidden_layers", "hidden_size", "vocab_size"]),
        ("gluonnlp-tf1-bert-uncased", "model-7ebde318.yml", ["num_layers", "units", "max_length", "vocab_size"]),
        ("parlai-prenorm-model-parallel", "model.opt", ["n_encoder_layers", "embedding_size", "n_positions"]),
    ],
)
@pytest.mark.parametrize("value", [5, 20, 10**12])
def test_a_config_that_contradicts_the_tensors(name, file, keys, value):
    files = sample(name).files()
    for key in keys:
        config, count = re.subn(rf'(\b{key}"?: )-?\d+', rf"\g<1>{value}", files[file].decode())
        assert count
        message = refusal(sample(name), write(files | {file: config.encode()}, "a"))
        assert re.search(r"contradicts|config (says|gives)|model\.yml has|vocab\.json has|layers\.\d.* lacks", message)
        assert file.rpartition("/")[2] in message or "vocab.json has" in message


@pytest.mark.parametrize(
    ("name", "file", "key"),
    [
        ("hf-bart-safetensors", "config.json", "encoder_layers"),
        ("gluonnlp-tf1-bert-uncased", "model-7ebde318.yml", "num_layers"),
    ],
)
def test_layers_that_the_config_lacks_are_not_taken_for_a_head(name, file, key):
    files = sample(name).files()
    files[file] = re.sub(rf'({key}"?: )2', r"\g<1>1", files[file].decode()).encode()
    message = refusal(sample(name), write(files, "a"))
    assert "fewer layers" in message and "--drop" not in message


@pytest.mark.parametrize("name", ONE_OF_EACH)
@pytest.mark.parametrize("pack", [tarred, zipped])
@pytest.mark.parametrize("member", ["../escaped", "top/../../escaped", "/escaped", "..\\escaped"])
def test_a_member_name_that_leaves_the_archive(name, pack, member):
    Path("a.zip").write_bytes(pack(sample(name).files() | {member: b"1"}))
    assert "a.zip has a member whose name leaves the archive" in refusal(sample(name), "a.zip")


@pytest.mark.parametrize("pack", [tarred, zipped])
def test_a_link_in_an_archive_never_leads_to_the_disk(pack):
    bart = sample("hf-bart-safetensors")
    for target in (str(bart.folder / "config.json"), "config.json"):
        Path("a.zip").write_bytes(pack(bart.files() | {"config.json": target}))
        assert re.match("a.zip/config.json is a link to .* no file of the archive", refusal(bart, "a.zip"))


@pytest.mark.parametrize("settings", [{"args": "text"}, {"cfg": [1]}])
def test_fairseq_settings_that_are_no_mapping(settings):
    torch.save({"model": {}, **settings}, saved := io.BytesIO())
    assert "model.pt" in refusal(sample("fairseq-mbart"), write({"model.pt": saved.getvalue()}, "a"))


def test_a_special_token_that_is_no_text():
    gluon, name = sample("gluonnlp-tf1-bert-uncased"), "vocab-e14bf67a.json"
    vocabulary = json.loads(gluon.files()[name])
    vocabulary["special_token_key_value"]["unk_token"] = 12345
    assert "lacks 12345" in refusal(gluon, write(gluon.files() | {name: json.dumps(vocabulary).encode()}, "a"))


@pytest.mark.parametrize("name", ["nemo-postln-heads", "nemo-gpt-nemo1-classic-1p"])
def test_an_embedding_that_is_no_matrix(name):
    files, words = sample(name).files(), "model.language_model.embedding.word_embeddings.weight"
    state = torch.load(io.BytesIO(files["model_weights.ckpt"]), weights_only=True)
    torch.save(state | {words: torch.tensor(1.0)}, saved := io.BytesIO())
    assert f"{words} has the shape ()" in refusal(
        sample(name), write(files | {"model_weights.ckpt": saved.getvalue()}, "a")
    )


def test_a_tokenizer_with_what_is_no_number():
    qwen, name = sample("megatron-gpt-bridge-qwen3"), "checkpoints/iter_0000000/tokenizer/tokenizer.json"
    files = qwen.files() | {name: qwen.files()[name].replace(b'"Isolated"', b"NaN")}
    assert "tokenizer is damaged" in refusal(qwen, write(files, "a"))


def test_parlai_may_save_an_infinite_option():
    parlai = sample("parlai-prenorm-model-parallel")
    files = parlai.files()
    files["model.opt"] = json.dumps(json.loads(files["model.opt"]) | {"max_train_time": float("inf")}).encode()
    assert parlai.convert(write(files, "a"), no_verify=False) == parlai.clean()


def test_half_of_a_character_in_json():
    bart = sample("hf-bart-legacy-bin")
    files = bart.files()
    files["vocab.json"] = files["vocab.json"].replace(b'"!"', rb'"\ud83d"')
    assert "vocab.json is damaged" in refusal(bart, write(files, "a"))
