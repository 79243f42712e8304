"""Small files that ask for much are refused by the command line, under a cap on its memory and its time."""

import bz2
import copy
import gzip
import io
import json
import os
import pickle
import random
import re
import struct
import subprocess
import sys
import tarfile
import zipfile
from argparse import Namespace
from pathlib import Path

import pytest
import torch

import hubconv
from hubconv.containers import limits
from hubconv.containers.blob import Blob
from support.samples import sample, tarred, write, zipped

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the caps")

NEMO, DIST, ZARR = map(sample, ["nemo-postln-heads", "nemo-mcore-postln-final-norm", "nemo-mcore-preln-zarr-tp2"])
FAIRSEQ, BART, TFHUB = map(sample, ["fairseq-roberta-inproj", "hf-bart-safetensors", "tfhub-ckpt-bert-adam"])
GLUON, PARLAI = sample("gluonnlp-tf1-bert-uncased"), sample("parlai-prenorm-model-parallel")
CAPS = {"RLIMIT_DATA": 600 * 2**20, "RLIMIT_CPU": 30, "RLIMIT_FSIZE": 200 * 2**20}
_CAPPED = """
import json, resource, runpy, sys
for name, most in json.loads(sys.argv.pop(1)).items():
    resource.setrlimit(getattr(resource, name), (most, most))
runpy.run_module("hubconv", run_name="__main__")
"""


def capped(recipe, source, *options, **caps):
    words = ["convert", recipe, "--from", source, "--out", "out", "--quiet", *options]
    command = [sys.executable, "-B", "-c", _CAPPED, json.dumps(CAPS | caps), *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def refusal(recipe, source, **caps):
    before = set(Path().iterdir())
    run = capped(recipe, source, "--no-verify", "--to", "transformers", **caps)
    assert (run.returncode, run.stdout, set(Path().iterdir())) == (1, "", before), run.stderr
    assert run.stderr.startswith("Error: ") and len(run.stderr) < 500, run.stderr
    return run.stderr


def in_torch_zip(steps):
    return zipped({"archive/data.pkl": b"\x80\x02" + steps}, zipfile.ZIP_DEFLATED)


def saved(value, **options):
    torch.save(value, buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def doubled(make, times):
    value = None
    for _ in range(times):
        value = make(value)
    return value


def with_claimed_length(zipped):
    """A tensor of 2**31 - 1 values, whose storage says the same and has 70,000."""
    content = saved({"a": torch.zeros(70_000, dtype=torch.int8)}, _use_new_zipfile_serialization=zipped)
    true, claimed = (pickle.BININT + struct.pack("<i", length) for length in (70_000, 2**31 - 1))
    return rezipped(content, lambda member: member.replace(true, claimed)) if zipped else content.replace(true, claimed)


def rezipped(content, edit):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return zipped({name: edit(archive.read(name)) for name in archive.namelist()})


def aliases(pattern):
    return "\n".join(["a0: &a0 {x: 1}", *(f"a{n + 1}: &a{n + 1} {pattern.replace('@', f'*a{n}')}" for n in range(40))])


def safetensors(shape, size):
    header = json.dumps({"a": {"dtype": "F32", "shape": shape, "data_offsets": [0, size]}}).encode()
    return struct.pack("<Q", len(header)) + header


PICKLES = {
    "a huge place in the memo": (b"Nr\xff\xff\xff\x7f\xff.", "unknown step"),
    "a huge bytearray": (b"\x96" + struct.pack("<Q", 2**36) + b".", "claims a value of 68,719,476,736 bytes"),
    "a deep key": (b"})" + b"\x85" * 10**6 + b"Ns.", "limit"),
    "a key that doubles": (b"}N" + b"q\0h\0\x86" * 60 + b"Ns.", "repeat more values"),
    "a value that doubles": (b"N" + b"q\0h\0\x86" * 60 + b".", "repeat more values"),
    "a deep value": (b")" + b"\x85" * 10**6 + b".", "nested more than 100 deep"),
    "a list that holds itself": (b"]q\0h\0a.", "nested more than 100 deep"),
    "a long text many times": (pickle.dumps(["a" * 10**6] * 10**5, 2)[2:], "repeat more values"),
    "copies of a list": (b"ctorch\nSize\nq\0](" + b"N" * 10**5 + b"e\x85q\1" + b"h\0h\1R" * 10**5, "repeat more"),
    "colliding keys": (pickle.dumps({(2**61 - 1) * n: 0 for n in range(99)}, 2)[2:], "more than 64 bits"),
    "many classes": (b"".join(b"ca\nb%d\n" % n for n in range(10**5)), "more classes"),
    "steps without end": (b"N" * 50_000_000, "more than 10,000,000 steps"),
}
FILES = {
    "strides of 0": (NEMO, "model_weights.ckpt", lambda: saved({"a": torch.ones(1).expand(10**6, 10**6)}), "repeats"),
    "a zip's storage": (FAIRSEQ, "model.pt", lambda: with_claimed_length(True), "claims 2,147,483,647 bytes"),
    "a stream's storage": (PARLAI, "model", lambda: with_claimed_length(False), "another length"),
    "an index that doubles": (DIST, "model_weights/.metadata", lambda: PICKLES["a key that doubles"][0], "repeat"),
    "aliases": (NEMO, "model_config.yaml", lambda: aliases("[@, @]").encode(), "repeat more values"),
    "merged aliases": (NEMO, "model_config.yaml", lambda: aliases("{<<: [@, @]}").encode(), "repeat more values"),
    "an alias in itself": (GLUON, "model-7ebde318.yml", lambda: b"MODEL: &a [*a]", "nested more than 100 deep"),
    "deep YAML": (NEMO, "model_config.yaml", lambda: b"a: " + b"[" * 10**6, "nested"),
    "a long number": (NEMO, "model_config.yaml", lambda: b"a: 1" + b":1" * 10**5, "255 digits"),
    "long YAML": (NEMO, "model_config.yaml", lambda: b"#" * (limits.MAX_YAML + 1), "the limit for it is 4.2 MB"),
    "deep JSON": (BART, "config.json", lambda: b"[" * 10**6, "nested"),
    "JSON that only Python can nest": (TFHUB, "bert_config.json", lambda: b"[" * 400 + b"]" * 400, "nested"),
    "a long header": (BART, "model.safetensors", lambda: struct.pack("<Q", 2**60) + b"{}", "longer than the file"),
    "a large tensor": (BART, "model.safetensors", lambda: safetensors([2**40], 2**42), "cut off"),
    "a large empty tensor": (
        BART,
        "model.safetensors",
        lambda: safetensors([0, 2**62], 0),
        "more values than any disk",
    ),
    "many axes": (BART, "model.safetensors", lambda: safetensors([2**60] * 10**6, 0), "more than 32 axes"),
    "many arrays": (GLUON, "model_mlm.params", lambda: struct.pack("<3Q", 0x112, 0, 2**60), "cut off"),
}


@pytest.mark.parametrize("name", PICKLES)
def test_a_pickle(name):
    steps, cause = PICKLES[name]
    message = refusal("fairseq", write({"model.pt": in_torch_zip(steps)}, "a"))
    assert "model.pt" in message and cause in message


@pytest.mark.parametrize("seed", range(10))
def test_json_may_be_nested_up_to_the_limit(seed, tmp_path):
    choice = random.Random(seed).choice
    document = choice([[], {}, [1], {"a": "b"}])
    for _ in range(limits.MAX_DEPTH - 1):
        document = choice([[document], [[], 2.5, document], {"a": None, "b": document}])
    (tmp_path / "fits.json").write_text(json.dumps(document))
    (tmp_path / "deeper.json").write_text(json.dumps([document]))
    assert Blob.of(tmp_path / "fits.json").any_json() == document
    with pytest.raises(hubconv.HubconvError, match="nested more than 100 deep"):
        Blob.of(tmp_path / "deeper.json").any_json()


def test_settings_that_refer_to_each_other():
    settings = doubled(lambda inner: Namespace(**dict.fromkeys(map(str, range(100)), inner)), 8)
    message = refusal("fairseq", write({"model.pt": saved({"model": {}, "args": settings})}, "a"))
    assert "more than 2,000,000 values" in message


@pytest.mark.parametrize("name", FILES)
def test_a_file_of_a_checkpoint(name):
    source, file, make, cause = FILES[name]
    files = {name: content for name, content in source.files().items() if not name.startswith("model_mlm")}
    message = refusal(source.recipe, write(files | {file: make()}, "a"))
    assert file in message and cause in message


@pytest.mark.parametrize(
    "change",
    [{"shape": [2**50], "chunks": [1]}, {"shape": [2**50], "chunks": [2**50]}, {"shape": [0, 2**30], "chunks": [1, 1]}],
)
def test_a_zarr_array(change):
    files, name = ZARR.files(), "model_weights/model.binary_head.bias/.zarray"
    files[name] = json.dumps(json.loads(files[name]) | change).encode()
    message = refusal("nemo-bert", write(files, "a"))
    assert "model.binary_head.bias" in message and re.search("more chunks|bytes for", message)


def test_layers_that_only_the_index_and_the_config_have():
    files, layers = DIST.files(), 2**30
    index = pickle.loads(files["model_weights/.metadata"])
    name = next(name for name in index.state_dict_metadata if name.endswith("linear_fc2.weight"))
    entry = index.state_dict_metadata[name]
    entry.size = entry.chunks[0].sizes = torch.Size([layers, *entry.size[1:]])
    entry.chunks, index.state_dict_metadata = entry.chunks[:1], {name: entry}
    files["model_weights/.metadata"] = pickle.dumps(index)
    files["model_config.yaml"] = files["model_config.yaml"].replace(b"num_layers: 2", b"num_layers: %d" % layers)
    assert "claims more values" in refusal("nemo-bert", write(files, "a"))


def test_a_vocabulary_that_is_too_long():
    os.truncate(write(TFHUB.files(), "a") / "vocab.txt", limits.MAX_TEXT + 1)
    assert "vocab.txt has 268.4 MB; the limit" in refusal("tfhub-bert", "a")


def tar_header(size, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo("model_config.yaml")
    member.size, member.type = size, kind
    return member.tobuf(tarfile.GNU_FORMAT)


def understated(method, packed):
    """A zip whose one member expands to far more than it says."""
    content = bytearray(zipped({"model_config.yaml": packed}))
    for at in (8, content.rindex(b"PK\1\2") + 10):
        content[at] = method
    return bytes(content)


def overlapping():
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("0", bytes(2**24))
        for number in range(1, 1000):
            archive.filelist.append(twin := copy.copy(archive.filelist[0]))
            twin.filename = str(number)
    return packed.getvalue()


ARCHIVES = {
    "gzip": (lambda: gzip.compress(bytes(2**24)) * 64, "expands"),
    "bzip2": (lambda: bz2.compress(bytes(2**24)) * 10_000, "expands"),
    "bzip2 in a zip": (lambda: understated(zipfile.ZIP_BZIP2, bz2.compress(bytes(2**24)) * 10_000), "expands"),
    "one member many times": (overlapping, "expands"),
    "one in another": (
        lambda: tarred({"b.nemo": bz2.compress(bytes(2**24)) * 10**6}, "w:gz"),
        "b.nemo expands",
    ),
    "a huge member": (lambda: tar_header(2**60) + bytes(2048), "cut off"),
    "a huge name": (lambda: tar_header(2**40, tarfile.GNUTYPE_LONGNAME) + bytes(2048), "cut off"),
    "a member that leads back": (lambda: tar_header(0) + tar_header(-512) + bytes(2048), "damaged"),
}


@pytest.mark.parametrize("name", ARCHIVES)
def test_an_archive(name):
    make, cause = ARCHIVES[name]
    Path("a.nemo").write_bytes(make())
    message = refusal("nemo-bert", "a.nemo")
    assert "a.nemo" in message and cause in message


def test_links_that_multiply_folders(monkeypatch, refused):
    monkeypatch.setattr("hubconv.containers.folders.MAX_FOLDERS", 1000)
    for level in range(30):
        Path("a", str(level)).mkdir(parents=True)
        for name in "xy":
            Path("a", str(level), name).symlink_to(f"../{level + 1}")
    assert "a holds more than 1000 folders" in refused("a")


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.symlink_to("/dev/zero")], ids=["pipe", "device"])
def test_a_file_that_never_ends(make):
    (path := write(BART.files(), "a") / "model.safetensors").unlink()
    make(path)
    assert "model.safetensors is not a regular file" in refusal("hf-bart", "a")


def test_a_zip_may_have_more_members_than_a_process_has_files():
    Path("a.zip").write_bytes(zipped(ZARR.files(), zipfile.ZIP_DEFLATED))
    assert len(ZARR.files()) > 80
    assert capped("nemo-bert", "a.zip", "--no-verify", RLIMIT_NOFILE=40).returncode == 0


@pytest.mark.parametrize("source", [NEMO, FAIRSEQ, BART, TFHUB, GLUON, PARLAI], ids=str)
def test_a_disk_that_fills_while_writing_leaves_the_earlier_release(source):
    earlier = source.convert(source.folder)
    assert "out cannot be written: File too large" in refusal(source.recipe, source.folder, RLIMIT_FSIZE=50_000)
    assert {name: Path("out", name).read_bytes() for name in earlier} == earlier


@pytest.mark.parametrize(
    "pack", [lambda files: tarred(files, "w:gz"), lambda files: zipped(files, 8)], ids=["gz", "zip"]
)
def test_a_disk_that_fills_while_unpacking(pack):
    Path("a.nemo").write_bytes(pack(NEMO.files()))
    message = refusal("nemo-bert", "a.nemo", RLIMIT_FSIZE=50_000)
    assert "a.nemo" in message and "cannot be unpacked" in message and "TMPDIR" in message


def test_a_disk_that_fills_while_hdf5_is_laid_out():
    run = capped("hf-bart", BART.folder, "--no-verify", "--to", "lightseq", RLIMIT_FSIZE=50_000)
    assert run.returncode == 1 and "TMPDIR" in run.stderr and "Traceback" not in run.stderr


def test_a_disk_that_fills_while_the_source_is_copied_for_its_runner():
    Path("a.tar").write_bytes(tarred(PARLAI.files()))
    run = capped("auto", "a.tar", RLIMIT_FSIZE=50_000, RLIMIT_DATA=2**33)
    assert run.returncode == 1 and "TMPDIR" in run.stderr and "Traceback" not in run.stderr
