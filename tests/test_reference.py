"""The reference in docs/commands.md is generated from the program, and docs/python.md is true of the API."""

import inspect
import os
import shutil
from collections import defaultdict

import click

import hubconv
from hubconv.cli.main import COMMANDS, program
from support.project import ROOT, examples

HEADING = "## Reference\n\n"
PYTHON = (ROOT / "docs/python.md").read_text("utf-8")


def table(headings, rows):
    cells = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in cells)


def prose(help):
    return help.replace("<", r"\<").replace("*", r"\*")


def reference():
    yield "<!-- From here on, the page is written by `UPDATE_DOCS=1 pytest tests/test_reference.py`. -->"
    context = click.Context(program, **program.context_settings)
    records = (option.get_help_record(context) for option in program.get_params(context))
    yield table(["Before a command", "Effect"], [(f"`{name}`", prose(help)) for name, help in records])
    takers = defaultdict(lambda: defaultdict(list))
    for command in COMMANDS:
        sections = dict(command.sections)
        usage = " ".join(["hubconv", command.name, *command.collect_usage_pieces(click.Context(command))])
        yield from (f"### {command.name}", f"`{usage}`", command.help)
        if arguments := sections.pop("Arguments", []):
            yield "\n".join(f"- `{name}`: {prose(help)}" for name, help in arguments)
        yield "Options: " + ", ".join(f"[{group}](#{group.lower()}-options)" for group in sections) + "."
        yield "\n".join(["```sh", *command.examples, "```"])
        for group, rows in sections.items():
            for row in rows:
                takers[group][row].append(command.name)
    for group, options in takers.items():
        yield f"### {group} options"
        rows = [(f"`{name}`", prose(help), listed(commands)) for (name, help), commands in options.items()]
        yield table(["Option", "Effect", "Commands"], rows)


def listed(commands):
    return "all" if len(commands) == len(COMMANDS) else ", ".join(commands)


def test_the_reference_is_current():
    path = ROOT / "docs/commands.md"
    page = path.read_text("utf-8").partition(HEADING)[0] + HEADING + "\n\n".join(reference()) + "\n"
    if os.environ.get("UPDATE_DOCS"):
        path.write_text(page, "utf-8", newline="\n")
    assert path.read_text("utf-8") == page


def test_the_page_of_the_api_has_every_function_with_its_arguments():
    assert {command.name for command in COMMANDS} == {
        name for name in hubconv.__all__ if name.isalpha() and name.islower()
    }
    for command in COMMANDS:
        *arguments, _ = inspect.signature(getattr(hubconv, command.name)).parameters
        assert f"| `{command.name}({', '.join(arguments)})` |" in PYTHON


def test_the_examples_of_the_api_run(hub, capsys):
    shutil.copytree(ROOT / "examples", "examples")
    for example in examples(PYTHON, "python"):
        exec(example, {})
    *checks, pushed, failed = capsys.readouterr().out.splitlines()
    assert checks == ["tensors True", "outputs True", "tokenizer True"]
    assert pushed.startswith(f"{hub.url}/org/tiny-bert ")
    assert failed == "['outputs']"
