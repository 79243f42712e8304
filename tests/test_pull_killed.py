"""A publish that is killed at any step leaves the previous release whole, and succeeds when run again."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

import hubconv
from support.corpus import HEADS

# The command, with one function wrapped so that the process and its worker are killed just before or after it.
KILLED = """
import os, pkgutil, signal, sys
from hubconv.cli.main import main

moment, owner, name = sys.argv.pop(1).split()
function = getattr(pkgutil.resolve_name(owner), name)

def fatal(*arguments, **keywords):
    if moment == "after":
        function(*arguments, **keywords)
    os.killpg(0, signal.SIGKILL)

setattr(pkgutil.resolve_name(owner), name, fatal)
main()
"""
STEPS = {
    "download": "before hubconv.pull.store:Entry keep",
    "write": "before hubconv.containers.disk cut",
    "verify": "before hubconv.verification.gate:Gate judge",
    "papers": "after hubconv.release.folder write_papers",
    "upload": "after huggingface_hub:HfApi preupload_lfs_files",
    "commit": "after huggingface_hub:HfApi create_commit",
}


@pytest.mark.posix("kills a process group")
@pytest.mark.parametrize("step", STEPS)
def test_a_killed_publish_succeeds_when_run_again(hub, web, cli, release, step):
    hubconv.push(release, "org/repo")
    repo, address = hub.repos["org/repo"], web.add("/bert.nemo", HEADS.source.read_bytes())
    before, commits = dict(repo.files), len(repo.commits)
    out = ["--out", str(release)] if step in ("write", "papers") else []
    words = ["publish", "nemo-bert", "org/repo", "--from", address, "--dtype", "float16", *out]
    killed = subprocess.run([sys.executable, "-c", KILLED, STEPS[step], *words], start_new_session=True)
    assert killed.returncode == -signal.SIGKILL
    assert (repo.files == before) == (step != "commit")
    assert Path(release, "model.safetensors").read_bytes() == before["model.safetensors"]
    assert hubconv.verify(release).passed
    assert cli(*words).status == 0
    assert len(repo.commits) == commits + 1 and repo.files["model.safetensors"] != before["model.safetensors"]
    assert "outputs" in [check.name for check in hubconv.verify("hf://org/repo").checks]
