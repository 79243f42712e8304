"""An import can cost as much as a whole conversion, so each light command has a list of those that it may make."""

import json
import subprocess
import sys

import pytest

from support.corpus import HEADS, Case

# Prints the libraries that hubconv, and not another library, has loaded. No other library may bring in a heavy one.
WATCHED = """
import atexit, builtins, sys
direct, real = set(), builtins.__import__

def watching(name, globals=None, *rest, **more):
    if (globals or {}).get("__name__", "").startswith("hubconv"):
        direct.add(name.partition(".")[0])
    return real(name, globals, *rest, **more)

builtins.__import__ = watching
atexit.register(lambda: print("\\n", *direct - sys.stdlib_module_names - {"hubconv"}, "/", *sys.modules))
from hubconv.cli.main import main
main()
"""
HEAVY = {"torch", "transformers", "tensorflow", "ml_dtypes", "huggingface_hub", "httpx2", "pydantic", "rich", "asyncio"}
READING = {"click", "isal", "numpy", "yaml"}
WRITING = READING | {"filelock", "jinja2"}


def converting(name, target):
    case = Case(name)
    assets = [f"--{option.replace('_', '-')}={path}" for option, path in case.assets.items()]
    return ["convert", case.recipe, "--from", case.source, "--to", target, "--out", "out", "--no-verify", *assets]


@pytest.mark.parametrize(
    ("words", "allowed"),
    [
        (["--help"], {"click"}),
        (["publish", "--help"], {"click"}),
        (["inspect", HEADS.source], READING),
        (["inspect", Case("hf-bart-safetensors").source], READING),
        (["inspect", Case("tfhub-ckpt-bert-adam").source], READING | {"google", "google_crc32c"}),
        (converting("nemo-postln-heads", "transformers"), WRITING),
        (converting("fairseq-bart-cfg", "parlai"), WRITING),
        (converting("hf-bart-safetensors", "lightseq"), WRITING | {"h5py"}),
        (converting("tfhub-tf1-albert", "gluonnlp"), WRITING | {"google", "google_crc32c", "sentencepiece"}),
    ],
)
def test_a_light_command_imports_only_what_it_needs(words, allowed):
    shown = subprocess.check_output([sys.executable, "-c", WATCHED, *words], text=True)
    direct, loaded = (set(names.split()) for names in shown.splitlines()[-1].split("/"))
    assert "click" in direct
    assert direct - allowed == set()
    assert loaded & HEAVY == set()


def test_telling_the_format_imports_no_reader_but_its_own():
    shown = subprocess.check_output([sys.executable, "-c", WATCHED, "inspect", Case("fairseq-bart-cfg").source])
    loaded = shown.decode().splitlines()[-1].split()
    assert [name for name in loaded if name.endswith(".read")] == ["hubconv.formats.fairseq.read"]
    assert "yaml" not in loaded


HOST = """
import gc, json, logging, os, sys

def settings():
    logs = [(log.level, len(log.handlers)) for log in (logging.root, logging.getLogger("hubconv"))]
    print(json.dumps([dict(os.environ), gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(), logs]))

settings()
import hubconv
hubconv.convert("nemo-bert", source=sys.argv[1], out="out", no_verify=True)
settings()
"""


def test_the_api_leaves_the_settings_of_its_process_alone(monkeypatch):
    monkeypatch.delenv("OPENBLAS_THREAD_TIMEOUT", raising=False)
    before, after = subprocess.check_output([sys.executable, "-c", HOST, HEADS.source]).splitlines()
    assert json.loads(before) == json.loads(after)
