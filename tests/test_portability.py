"""Rules of Windows that can be checked on Linux."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import hubconv
from support.corpus import HEADS, Case

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks at the files that processes have mapped")


def held_under(path):
    """The files there that this process or a worker has open or mapped."""
    processes = [psutil.Process(), *psutil.Process().children()]
    maps = [line for process in processes for line in Path(f"/proc/{process.pid}/maps").read_text().splitlines()]
    names = {line.split(maxsplit=5)[-1] for line in maps}
    names |= {file.path for process in processes for file in process.open_files()}
    return sorted(name for name in names if f"{name}/".startswith(f"{Path(path).absolute()}/"))


@pytest.fixture
def held(monkeypatch):
    """Collects the files that were in use when they were moved, replaced or removed, which Windows does not allow.

    The lock beside a release folder is left out: its removal may fail, and there filelock removes it.
    """
    found = []

    def watch(owner, name):
        def watched(*paths, **how):
            found.extend((name, file) for path in paths for file in held_under(path) if Path(file).name != "lock")
            return function(*paths, **how)

        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, watched)

    for owner, name in ((os, "rename"), (os, "replace"), (Path, "unlink"), (shutil, "rmtree")):
        watch(owner, name)
    return found


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("nemo-postln-heads", {"dtype": "float16"}),
        ("hf-bart-legacy-bin", {"to": "lightseq"}),
        ("megatron-gpt-qkv-bias-spm", {}),
        ("hf-bart-safetensors", {"to": "transformers"}),
        ("fairseq-bart-cfg", {"to": "parlai"}),
        ("tfhub-tf2-bert-v1-cased", {"to": "gluonnlp"}),
    ],
)
def test_a_conversion_moves_and_removes_no_file_that_is_in_use(held, case, options):
    Case(case).convert("out", **options)
    assert held == []


def test_nor_do_a_download_a_push_an_audit_and_the_clearing_of_the_cache(held, web):
    hubconv.publish("nemo-bert", "org/repo", source=web.add("/bert.nemo", HEADS.source.read_bytes()))
    hubconv.verify("hf://org/repo")
    Path(os.environ["HUBCONV_CACHE"], ".hubconv-0.claim").touch()  # as a kill leaves it
    hubconv.cache(clear=True)
    assert held == []


def test_a_result_is_printed_where_the_encoding_lacks_its_letters():
    command = [sys.executable, "-m", "hubconv", "convert", "nemo-bert", "--from", HEADS.source, "--no-verify"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert rb"The release is in \u03a3" in subprocess.check_output([*command, "--out", "Σ"], env=environment)
