"""Runs the steps of action.yml as GitHub's runner would, with the installed hubconv in place of the installation."""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml
from markdown_it import MarkdownIt

from support.corpus import HEADS, Case
from support.hub import WRITER
from support.hub_api import ID_REQUEST_TOKEN
from support.manifests import write_manifest
from support.project import ROOT

pytestmark = pytest.mark.posix("the action is for Linux runners")

ACTION = yaml.safe_load((ROOT / "action.yml").read_bytes())
AWKWARD = """it's "quoted" $(touch ran) `touch ran` ; | <img src=x> [link](x) ##[error]planted %0A"""
LINES = f"{AWKWARD}\n::error::planted\nEOF\nchanged=planted"
OTHER_OUTPUTS = Case("nemo-postln-e5").expected
QUICK = "gluonnlp"  # a target that is verified without importing a framework, for the tests that any would serve


class Job(NamedTuple):
    status: int
    outputs: dict
    summary: str  # as HTML
    log: str
    annotations: list


def expand(text, context):
    return re.sub(r"\$\{\{ (.*?) \}\}", lambda match: context[match[1]], text)


def read_outputs(text):
    outputs, lines = {}, iter(text.splitlines())
    for line in lines:
        name, end = line.split("<<")
        outputs[name] = "\n".join(iter(lines.__next__, end))
    return outputs


def obeyed(log):
    """The lines that the runner takes for commands."""
    resume = None
    for line in map(str.strip, log.splitlines()):
        if resume:
            resume = None if line == resume else resume
        elif line.startswith("::stop-commands::"):
            resume = f"::{line.split('::')[2]}::"
        elif line.startswith("::") or "##[" in line:
            yield line
    assert not resume


@pytest.fixture
def action(tmp_path_factory, monkeypatch):
    for name in ("HF_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_URL", "ACTIONS_ID_TOKEN_REQUEST_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    Path("json.py").write_text("raise SystemExit('the workspace was imported')")

    def run(**given):
        temp = tmp_path_factory.mktemp("runner")
        given = {name.strip("_").replace("_", "-"): str(value) for name, value in given.items()}
        assert given.keys() <= ACTION["inputs"].keys()
        inputs = {name: about.get("default", "") for name, about in ACTION["inputs"].items()} | given
        context = {f"inputs.{name}": value for name, value in inputs.items()} | {"runner.temp": str(temp)}
        files = {name: temp / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
        _, install, step = ACTION["runs"]["steps"]
        Path(expand(install["env"]["VENV"], context)).symlink_to(sys.prefix)
        variables = {name: expand(value, context) for name, value in step["env"].items()}
        done = subprocess.run(
            [step["shell"], "--noprofile", "--norc", "-eo", "pipefail", "-c", expand(step["run"], context)],
            env=os.environ | files | {"GITHUB_ACTIONS": "true", "RUNNER_TEMP": temp} | variables,
            capture_output=True,
            text=True,
        )
        assert done.stderr == ""
        written, summary = (path.read_text() for path in files.values())
        assert not [token for token in (WRITER, "hf_jwt_") if token in done.stdout + written + summary]
        assert not Path("ran").exists()
        set_ = read_outputs(written)
        assert set_.keys() <= ACTION["outputs"].keys()
        context = {f"steps.{step['id']}.outputs.{name}": set_.get(name, "") for name in ACTION["outputs"]}
        outputs = {name: expand(about["value"], context) for name, about in ACTION["outputs"].items()}
        html = MarkdownIt().enable("table").render(summary)
        assert "<img" not in html
        assert 'href="x"' not in html
        return Job(done.returncode, outputs, html, done.stdout, list(obeyed(done.stdout)))

    return run


@pytest.fixture
def id_token(hub, monkeypatch):
    """The job has `id-token: write`."""
    monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_URL", f"{hub.url}/actions/id-token")
    monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN", ID_REQUEST_TOKEN)


def manifest(*entries):
    return write_manifest(*({"license": "mit", "to": QUICK} | entry for entry in entries), name=f"-{LINES}.toml")


def statuses(job):
    return {model["name"]: model["status"] for model in json.loads(job.outputs["models"])}


def test_one_model_is_published_once_and_its_inputs_stay_text(action, hub, id_token):
    inputs = {"repo": "org/repo", "from": shutil.copy(HEADS.source, f"-{AWKWARD}.nemo"), "tag": "v1'$(id)"}
    options = f"--language en\n--out {shlex.quote(LINES)}"
    job = action(**inputs, license="mit", commit_message=LINES, options=options, token=WRITER)
    assert (job.status, job.annotations, hub.issued) == (0, [], {}), job.log
    repo, outputs = hub.repos["org/repo"], job.outputs
    commit = repo.tags[inputs["tag"]]
    assert (commit.title + "\n" + commit.message).startswith(LINES)
    assert (outputs["changed"], outputs["commit"], outputs["url"]) == ("true", commit.id, f"{hub.url}/org/repo")
    assert outputs["folder"] == str(Path(LINES).absolute())
    for line in Path(outputs["checksums"]).read_text().splitlines():
        digest, name = line.split("  ")
        assert hashlib.sha256(repo.files[name]).hexdigest() == digest
    assert "Verification passed" in job.summary
    assert re.search(r"<td>outputs</td>\s<td>passed</td>\s<td>[\d.e-]+</td>\s<td>5e-5</td>", job.summary)

    again = action(**inputs, license="mit", options="--language en")  # now as a trusted publisher
    assert (again.status, again.outputs["changed"], again.outputs["commit"]) == (0, "false", commit.id)
    assert set(hub.issued.values()) == {"org/repo"}


def test_a_dry_run_needs_no_credentials(action, hub):
    job = action(repo="org/repo", from_=HEADS.source, dry_run="true", options=f"--to {QUICK}")
    assert (job.status, statuses(job), job.outputs["changed"]) == (0, {"org/repo": "verified"}, "false")
    assert Path(job.outputs["checksums"]).exists()
    assert not hub.requests


def test_a_failed_verification_is_in_the_summary(action, hub):
    job = action(
        repo="org/repo", from_=HEADS.source, options=f"--to {QUICK} --reference '{OTHER_OUTPUTS}'", token=WRITER
    )
    assert (job.status, job.outputs["changed"], job.outputs["checksums"], hub.repos) == (3, "false", "", {})
    assert re.search(r"<td>reference</td>\s<td>FAILED</td>", job.summary)
    assert [line[:39] for line in job.annotations] == ["::error::org/repo: Verification failed:"]


@pytest.mark.parametrize(
    ("inputs", "status", "cause"),
    [
        ({}, 2, "Give the input repo"),
        ({"repo": "org/repo", "manifest": "m.toml"}, 2, "not both"),
        ({"repo": LINES}, 2, "not the name of a repository"),
        ({"repo": "org/repo", "recipe": "--help"}, 2, "no recipe"),
        ({"repo": "org/repo", "dry_run": "yes"}, 2, "true or false"),
        ({"repo": "org/repo", "plan": "true"}, 2, "only for a manifest: plan"),
        ({"manifest": "m.toml", "tag": "v1"}, 2, "only for one model: tag"),
        ({"repo": "org/repo", "options": "--license 'mit"}, 2, "no closing quotation"),
        ({"repo": "org/repo", "options": f"--token={WRITER}"}, 2, "Use the input token"),
        ({"repo": "org/repo", "options": "--licence mit"}, 2, "No such option '--licence'"),
        ({"repo": "org/repo", "options": f"--from {shlex.quote(LINES + WRITER)}", "token": WRITER}, 1, "planted"),
        ({"repo": "org/repo", "from": HEADS.source}, 1, "id-token: write"),
        ({"manifest": LINES, "plan": "true"}, 1, "planted"),
        ({"manifest": LINES}, 1, "planted"),
    ],
)
def test_a_refusal_is_explained_and_quotes_inputs_as_text(inputs, status, cause, action, hub):
    job = action(**inputs)
    assert (job.status, job.outputs["changed"], job.outputs["matrix"], hub.repos) == (status, "false", "", {}), job.log
    (annotation,) = job.annotations
    assert annotation.startswith("::error::")
    assert cause in annotation
    assert cause in job.summary
    assert "Traceback" not in job.summary


def test_a_manifest_goes_on_after_a_failure_and_summarises_each_verification(action, hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", WRITER)  # used, since the job has neither the input nor an id token
    path = manifest({"repo": "org/bad", "reference": str(OTHER_OUTPUTS)}, {"repo": "org/good"})
    job = action(manifest=path)
    assert (job.status, job.outputs["changed"], list(hub.repos)) == (1, "true", ["org/good"]), job.log
    assert statuses(job) == {"org/bad": "failed", "org/good": "published"}
    assert re.search(r"(?s)org/bad.*<td>FAILED</td>.*org/good.*Verification passed", job.summary)
    assert len(job.annotations) == 1


def test_a_plan_fans_out_and_each_repository_gets_its_own_trusted_token(action, hub, id_token):
    entries = [{"repo": "org/a", "revision": "step'$(id)"}, {"repo": "org/b"}, {"repo": "org/c"}]
    path, repos = manifest(*entries), [hub.add(entry["repo"]) for entry in entries]
    plan = action(manifest=path, plan="true")
    matrix = json.loads(plan.outputs["matrix"])
    assert matrix == {"include": [{"revision": "main"} | entry for entry in entries]}
    assert (plan.status, plan.outputs["count"], hub.issued) == (0, "3", {})

    first = action(manifest=path, only="{repo}@{revision}".format(**matrix["include"][0]))
    assert statuses(first) == {"org/a@step'$(id)": "published"}, first.log
    assert "SHA256SUMS" not in repos[1].files

    rest = action(manifest=path)
    assert (rest.status, list(statuses(rest).values())) == (0, ["up to date", "published", "published"]), rest.log
    assert set(hub.issued.values()) == {"org/a", "org/b", "org/c"}

    plan = action(manifest=path, plan="true")
    assert (plan.outputs["count"], json.loads(plan.outputs["matrix"])) == ("0", {"include": []})


def test_a_plan_is_cut_to_the_largest_matrix_that_github_runs(action):
    plan = action(manifest=manifest(*({"repo": f"org/m{n}"} for n in range(258))), plan="true", token=WRITER)
    assert (plan.outputs["count"], len(json.loads(plan.outputs["matrix"])["include"])) == ("256", 256)
    assert [line[:14] for line in plan.annotations] == ["::warning::258"]
