"""Every test talks to a Hub of its own on loopback. The client reads its variables once, so they are set first."""

import os
import shutil
import sys
import tempfile
from typing import NamedTuple

import pytest

from support.hub import WRITER, Hub
from support.servers import Server

HUB = Hub()
HOME = tempfile.TemporaryDirectory()
SETTINGS = ("HF_", "HUGGING_FACE_", "GH_", "GITHUB_", "KAGGLE_", "NGC_")
for name in [name for name in os.environ if name.startswith(SETTINGS)]:
    del os.environ[name]
os.environ.update(HF_ENDPOINT=HUB.url, HF_HOME=HOME.name, HF_TOKEN=WRITER, HF_HUB_DISABLE_XET="1")
os.environ.update(HF_HUB_DISABLE_PROGRESS_BARS="1", DISABLE_SAFETENSORS_CONVERSION="1", NO_PROXY="127.0.0.1")
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # the tests themselves run side by side


def pytest_runtest_setup(item):
    if os.name == "nt" and (mark := item.get_closest_marker("posix")):
        pytest.skip(f"needs POSIX: {mark.args[0]}")


@pytest.fixture(autouse=True)
def hub(tmp_path_factory, tmp_path, monkeypatch):
    HUB.reset()
    shutil.rmtree(f"{HOME.name}/hub", ignore_errors=True)
    monkeypatch.setenv("HUBCONV_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.chdir(tmp_path)
    return HUB


class Run(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capsys):
    """The command line in this process, where it shares one worker with the other tests."""
    from hubconv.cli.main import main

    def run(*words):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["hubconv", *map(str, words)])
        with pytest.raises(SystemExit) as ending:
            main()
        return Run(ending.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """Each case's verified release, made once. Tests must not change it."""
    folders = {}

    def folder_of(case):
        if case.name not in folders:
            folders[case.name] = case.convert(tmp_path_factory.mktemp("release")).folder
        return folders[case.name]

    return folder_of


@pytest.fixture
def release(released, tmp_path):
    """A verified release that the test may change."""
    from support.corpus import HEADS

    return shutil.copytree(released(HEADS), tmp_path / "release")


@pytest.fixture
def refused(cli, tmp_path):
    """Converts a source that must be refused, and returns the message."""

    def convert(source, *options, recipe="nemo-bert"):
        before = set(tmp_path.iterdir())
        run = cli("convert", recipe, "--from", source, "--out", "out", *options)
        assert (run.status, run.out) == (1, ""), run.err
        assert set(tmp_path.iterdir()) == before
        return run.err.partition("Error: ")[2]

    return convert


@pytest.fixture
def servers(monkeypatch):
    """Starts web servers."""
    monkeypatch.setenv("HUBCONV_RETRY_WAIT", "0.001")
    started = []
    yield lambda: started.append(Server()) or started[-1]
    for server in started:
        server.stop()


@pytest.fixture
def web(servers):
    return servers()
