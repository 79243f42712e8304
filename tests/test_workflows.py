"""The action, the workflows and the examples, as far as they can be checked without GitHub."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from support.project import PROJECT, ROOT

ACTION = ROOT / "action.yml"
OURS, EXAMPLES = (sorted(ROOT.glob(f"{folder}/workflows/*.yml")) for folder in (".github", "examples"))
MIRROR = ROOT / ".github/workflows/mirror.yml"


def load(path):
    return yaml.load(path.read_text(), yaml.BaseLoader)


def lint(program, *words):
    done = subprocess.run([program, *words], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def installed(name):
    return Path(sys.executable).with_name(name)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on the PATH")
def test_actionlint():
    newer_than_actionlint = 'property "workflow_(repository|sha)" is not defined in object type {check_run_id'
    lint("actionlint", "-ignore", newer_than_actionlint, *OURS, *EXAMPLES)


def test_zizmor():
    lint(installed("zizmor"), "--offline", "--strict-collection", ACTION, *OURS, *EXAMPLES)


def test_schemas():
    lint(installed("check-jsonschema"), "--builtin-schema", "vendor.github-actions", ACTION)
    lint(installed("check-jsonschema"), "--builtin-schema", "vendor.github-workflows", *OURS, *EXAMPLES)


@pytest.mark.parametrize("path", [MIRROR, ROOT / "examples/workflows/release-model.yml"], ids=lambda path: path.name)
def test_callers_use_only_what_the_action_declares(path):
    """No linter can follow a placeholder, or a checkout that has not happened."""
    action = load(ACTION)
    steps = [step for job in load(path)["jobs"].values() for step in job["steps"] if "hubconv" in step["uses"]]
    assert steps
    assert {name for step in steps for name in step["with"]} <= action["inputs"].keys()
    assert set(re.findall(r"steps\.\w+\.outputs\.([\w-]+)", path.read_text())) <= action["outputs"].keys()


def test_the_nightly_example_gives_the_reusable_workflow_what_it_needs():
    caller, called = load(ROOT / "examples/workflows/nightly-mirror.yml")["jobs"]["mirror"], load(MIRROR)
    assert caller["uses"].startswith(f"OWNER/hubconv/{MIRROR.relative_to(ROOT)}@")
    assert caller["secrets"].keys() <= called["on"]["workflow_call"]["secrets"].keys()
    assert all(job["permissions"].items() <= caller["permissions"].items() for job in called["jobs"].values())


def test_the_reusable_workflow_uses_the_action_of_its_own_commit():
    for job in load(MIRROR)["jobs"].values():
        *_, checkout, action = job["steps"]
        assert checkout["with"]["repository"] == "${{ job.workflow_repository }}"
        assert checkout["with"]["ref"] == "${{ job.workflow_sha }}"
        assert action["uses"] == f"./{checkout['with']['path']}"


def test_the_package_and_the_action_name_the_python_that_ci_runs():
    version = (ROOT / ".python-version").read_text().strip()
    assert re.findall(r"Python :: (3\.\d+)", "\n".join(PROJECT["classifiers"])) == [version]
    assert PROJECT["requires-python"] == f">={version}"
    assert f"--python {version} " in (ROOT / "action.yml").read_text()


def test_a_release_runs_the_makefiles_demo():
    def options(command):
        return [Path(word).name for word in shlex.split(command.partition(" publish ")[2].partition("--out")[0])]

    step = load(ROOT / ".github/workflows/release.yml")["jobs"]["demo"]["steps"][-1]
    assert options(step["run"]) == options((ROOT / "Makefile").read_text().replace("\\\n", "")) != []


def test_the_docs_name_every_input_and_output():
    action, page = load(ACTION), (ROOT / "docs/github-actions.md").read_text()
    names = [*action["inputs"], *action["outputs"], *load(MIRROR)["on"]["workflow_call"]["inputs"]]
    assert [name for name in names if f"`{name}`" not in page] == []
