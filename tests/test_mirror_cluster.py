"""Every corpus case on a real Dask cluster, which loses a worker."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import hubconv
from support.corpus import cases
from support.manifests import write_manifest


def test_a_killed_workers_model_is_run_again_and_makes_one_commit(hub, monkeypatch):
    def start(*words):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *words, *local, "--scheduler-file", "scheduler.json"]
        process = stack.enter_context(subprocess.Popen(command, env=environment))
        stack.callback(process.kill)
        return process

    def kill(method, path):
        if "/commit/" in path and len(hub.repos) >= 10:
            workers[0].kill()

    entries = [{"repo": f"org/{case}", "recipe": case.recipe, "from": case.source, **case.assets} for case in cases("")]
    write_manifest(*entries)
    environment, hub.before_request = dict(os.environ), kill
    monkeypatch.delenv("HF_TOKEN")  # only the workers have one
    with ExitStack() as stack:
        scheduler = start("scheduler", "--port", "0")
        workers = [start("worker", "--nthreads", "1", "--no-nanny", "--local-directory", "dask") for _ in range(2)]
        while not (file := Path("scheduler.json")).exists() or not file.read_text().endswith("}"):
            assert scheduler.poll() is None
            time.sleep(0.05)
        result = hubconv.mirror(scheduler=json.loads(file.read_text())["address"])
        assert [worker.poll() for worker in workers] == [1 if os.name == "nt" else -9, None]
    assert not result.failed
    assert {name: len(repo.commits) for name, repo in hub.repos.items()} == {entry["repo"]: 2 for entry in entries}
    assert not hubconv.mirror(plan=True).models
    monkeypatch.setattr("hubconv.mirroring.freshness.surely_the_same", lambda *arguments: False)
    assert not hubconv.mirror(plan=True).models  # the readers agree


def test_a_malformed_scheduler_is_explained(cli):
    write_manifest({"repo": "org/a"})
    run = cli("mirror", "--scheduler", "nonsense://127.0.0.1")
    assert run.status == 1 and "Error: Could not reach a Dask scheduler" in run.err
