"""Files as people have them give the same release as clean ones."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path, PurePosixPath

import pytest
import transformers

import hubconv
from support.samples import PAPERS, SAMPLES, is_text, sample, tarred, write, zipped

ONE_OF_EACH = [
    *map(sample, ["nemo-postln-e5", "fairseq-bart-cfg", "tfhub-ckpt-bert-adam", "hf-bart-legacy-bin"]),
    *map(sample, ["gluonnlp-tf1-bert-uncased", "parlai-prenorm-model-parallel"]),
    *map(sample, ["megatron-gpt-gpt2-legacy-tp2-pp2", "nemo-gpt-nemo2-llama32"]),
]
ODD_TOKENS = ["line\u2028break", "next\x85line", "two words", "form\x0cfeed"]


def edited(files, edit):
    return {name: edit(content) if is_text(name) else content for name, content in files.items()}


def from_windows(text):
    """With a byte-order mark, CRLF and a blank last line."""
    return b"\xef\xbb\xbf" + (text.rstrip(b"\n") + b"\n\n").replace(b"\n", b"\r\n")


def from_macos(files):
    """In a top folder, with the resource forks that tar and the Finder add."""
    paths = [PurePosixPath("my model", name) for name in files]
    forks = [str(path.with_name(f"._{path.name}")) for path in paths]
    litter = [*forks, *(f"__MACOSX/{fork}" for fork in forks), "my model/.DS_Store"]
    return dict.fromkeys(litter, b"\0\5\x16\7") | dict(zip(map(str, paths), files.values(), strict=True))


def as_the_hub_caches(files):
    blobs = {f"blobs/{number}": content for number, content in enumerate(files.values())}
    links = {
        f"snapshots/main/{name}": "../" * (2 + name.count("/")) + blob for name, blob in zip(files, blobs, strict=True)
    }
    return blobs, links


def with_backslashes(files):
    return {f"top/{name}".replace("/", "\\"): content for name, content in files.items()}


def with_links(files):
    blobs, links = as_the_hub_caches(files)
    return blobs | links


@pytest.mark.parametrize("sample", SAMPLES, ids=str)
def test_text_from_windows_in_a_folder_with_spaces_and_accents(sample):
    folder = write(edited(sample.files(), from_windows), "modèle [v2] für 日本")
    assert sample.convert(folder) == sample.clean()


@pytest.mark.parametrize("sample", [*ONE_OF_EACH, sample("hf-bart-safetensors")], ids=str)
def test_text_from_windows_is_verified_too(sample):
    assert sample.convert(write(edited(sample.files(), from_windows), "a"), no_verify=False) == sample.clean()


@pytest.mark.parametrize("sample", SAMPLES, ids=str)
def test_a_zip_from_macos_with_no_last_newlines(sample):
    files = edited(sample.files(), lambda text: text.rstrip(b"\n"))
    Path("a.zip").write_bytes(zipped(from_macos(files), zipfile.ZIP_DEFLATED))
    assert sample.convert("a.zip") == sample.clean()


@pytest.mark.parametrize("sample", ONE_OF_EACH, ids=str)
@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("macos.tar.gz", lambda files: tarred(from_macos(files), "w:gz")),
        ("stored.zip", zipped),
        ("bzip2 without an ending", lambda files: zipped(files, zipfile.ZIP_BZIP2)),
        ("powershell.zip", lambda files: zipped(with_backslashes(files), zipfile.ZIP_LZMA)),
        ("zstd.zip", lambda files: zipped(files, zipfile.ZIP_ZSTANDARD)),
        ("cache.tar", lambda files: tarred(with_links(files))),
        ("cache.zip", lambda files: zipped(with_links(files))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_other_packing(sample, name, pack):
    Path(name).write_bytes(pack(sample.files()))
    assert sample.convert(name) == sample.clean()


@pytest.mark.parametrize(("name", "inner"), [("hf-bart-legacy-bin", "a.tar.gz"), ("nemo-postln-heads", "a.nemo")])
def test_an_archive_with_a_top_folder_in_another(name, inner):
    Path("a.zip").write_bytes(zipped({inner: tarred(from_macos(sample(name).files()), "w:gz")}))
    assert sample(name).convert("a.zip") == sample(name).clean()


@pytest.mark.posix("symlinks and permissions")
@pytest.mark.parametrize("sample", SAMPLES, ids=str)
def test_a_read_only_folder_of_links_some_of_which_loop(sample):
    blobs, links = as_the_hub_caches(sample.files())
    cache = write(blobs, "cache")
    loops = {"here": ".", "up": "..", "itself": "itself", "lost": "nowhere", "a/b": "../b", "b/a": "../a"}
    for name, target in (links | {f"snapshots/main/{name}": target for name, target in loops.items()}).items():
        (cache / name).parent.mkdir(parents=True, exist_ok=True)
        (cache / name).symlink_to(target)
    paths = [path for path in cache.rglob("*") if not path.is_symlink()]
    for path in paths:
        path.chmod(0o555)
    times = [path.stat().st_mtime_ns for path in paths]  # permissions do not stop root
    assert sample.convert(cache / "snapshots/main") == sample.clean()
    assert [path.stat().st_mtime_ns for path in paths] == times


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere names are always Unicode")
def test_a_c_locale_and_names_that_are_not_utf8():
    folders = [write(sample.files(), f"{sample} é caf\udce9") for sample in ONE_OF_EACH]
    program = (
        "import hubconv, sys\n"
        "for number, (recipe, source) in enumerate(zip(sys.argv[1::2], sys.argv[2::2])):\n"
        "    hubconv.convert(recipe, source=source, out=str(number), to='transformers', no_verify=True)"
    )
    words = [word for sample, folder in zip(ONE_OF_EACH, folders, strict=True) for word in (sample.recipe, folder)]
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    subprocess.run([sys.executable, "-c", program, *words], env=ascii_only, check=True)
    for number, each in enumerate(ONE_OF_EACH):
        found = {path.name: path.read_bytes() for path in Path(str(number)).iterdir()}
        assert {name: content for name, content in found.items() if name not in PAPERS} == each.clean()
        assert json.loads(found["provenance.json"])["source"] == f"{each} é caf\ufffd"


@pytest.mark.parametrize(
    ("name", "file", "line", "first_id"),
    [
        ("nemo-postln-e5", "vocab.txt", "{}", 0),
        ("tfhub-ckpt-bert-adam", "vocab.txt", "{}", 0),
        ("fairseq-xlmr-hydra", "dict.txt", "{} 1", 4),
    ],
)
def test_odd_and_repeated_tokens_move_no_id(name, file, line, first_id):
    files, odd = sample(name).files(), [*ODD_TOKENS, "twice", "twice"]
    lines = files[file].decode().split("\n")
    lines[200 : 200 + len(odd)] = map(line.format, odd)
    folder = write(files | {file: "\n".join(lines).encode()}, "a")
    sample(name).convert(sample(name).folder, out="clean")
    sample(name).convert(folder, no_verify=False)
    before, after = (transformers.AutoTokenizer.from_pretrained(out).get_vocab() for out in ("clean", "out"))
    start = first_id + 200
    assert [after[token] - start for token in odd] == [0, 1, 2, 3, 5, 5]  # of a repeated token the last counts
    assert {token: index for token, index in before.items() if not 0 <= index - start < 6}.items() <= after.items()


def test_odd_and_repeated_tokens_in_a_transformers_vocabulary():
    sample("tfhub-ckpt-bert-adam").convert(sample("tfhub-ckpt-bert-adam").folder, out="a")
    tokens = sample("tfhub-ckpt-bert-adam").files()["vocab.txt"].decode().split("\n")
    tokens[200:206] = [*ODD_TOKENS, "twice", "twice"]
    for path in Path("a").glob("tokenizer*"):
        path.unlink()
    Path("a/vocab.txt").write_bytes(from_windows("\n".join(tokens).encode()))
    assert hubconv.convert("auto", source="a", out="out").report.passed
    ids = transformers.AutoTokenizer.from_pretrained("out").get_vocab()
    assert ids == {token: index for index, token in enumerate(tokens[:-1])}
