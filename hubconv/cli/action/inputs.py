"""The action's inputs, as arguments of the command line. No shell ever reads them."""

import os
import shlex
import tempfile
from dataclasses import dataclass
from pathlib import Path

from hubconv.errors import UsageError
from hubconv.formats.recipes import recipe_named
from hubconv.hub.pushed import check_repo_name

_PUBLISH_OPTIONS = ("license", "revision", "tag", "commit-message")


@dataclass(frozen=True)
class Inputs:
    repo: str  # empty for a manifest
    manifest: str
    only: list[str]  # at most one name
    plan: bool
    command: list[str]  # the subcommand and its arguments
    options: list[str]

    @classmethod
    def read(cls) -> Inputs:
        repo, manifest = given("repo"), given("manifest")
        if bool(repo) == bool(manifest):
            raise UsageError("Give the input repo, for one model, or the input manifest, and not both.")
        _switch("tf")  # the installation takes anything but true for false
        plan, dry_run = _switch("plan"), _switch("dry-run")
        if repo:
            _refuse("a manifest", {"only": given("only"), "plan": plan})
        else:
            named = {name: given(name) for name in ("from", *_PUBLISH_OPTIONS)}
            _refuse("one model", {"recipe": given("recipe") not in ("auto", ""), **named})
        command = _publish(repo) if repo else ["mirror", str(Path(manifest).absolute())]
        only = [given("only")] if given("only") else []
        return cls(repo, manifest, only, plan, command, ["--dry-run"] * (dry_run and not plan) + _options())


def given(name: str) -> str:
    return os.environ.get("INPUT_" + name.upper().replace("-", "_"), "").strip()


def _switch(name: str) -> bool:
    if (value := given(name).lower()) not in ("true", "false", ""):
        raise UsageError(f"The input {name} must be true or false, and is {given(name)!r}.")
    return value == "true"


def _refuse(owner: str, inputs: dict[str, str | bool]) -> None:
    if misplaced := [name for name, value in inputs.items() if value]:
        raise UsageError(f"These inputs are only for {owner}: {', '.join(misplaced)}.")


def _publish(repo: str) -> list[str]:
    check_repo_name(repo)  # with the recipe's check, this keeps either from passing for an option
    recipe_named(recipe := given("recipe") or "auto")
    sources = [f"--from={line.strip()}" for line in given("from").split("\n") if line.strip()]
    named = [f"--{name}={given(name)}" for name in _PUBLISH_OPTIONS if given(name)]
    out = Path(tempfile.mkdtemp(prefix="hubconv-", dir=os.environ["RUNNER_TEMP"]), "release")
    return ["publish", recipe, repo, f"--out={out}", *sources, *named]


def _options() -> list[str]:
    try:
        words = shlex.split(given("options"))
    except ValueError as error:
        raise UsageError(f"The input options cannot be split into words: {str(error).lower()}.") from None
    names = {word.partition("=")[0] for word in words}
    for name in ("token", "only", "plan"):  # these decide which credentials a command gets
        if f"--{name}" in names:
            raise UsageError(f"Use the input {name}, and not --{name} among the options.")
    return words
