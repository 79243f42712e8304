"""The README and the other pages say what the program does."""

import re
import shlex
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

import click
import pytest
from markdown_it import MarkdownIt

from hubconv.cli.main import program
from hubconv.cli.spellings import translated
from hubconv.formats.recipes import RECIPES
from hubconv.manifest import read
from support.project import PROJECT, ROOT, commands, examples

PAGES = [page for folder in (".", "docs", "examples", "tests/corpus") for page in sorted((ROOT / folder).glob("*.md"))]
README = (ROOT / "README.md").read_text("utf-8")
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def parsed(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them from headings."""
    tokens = parsed(page)
    headings = (tokens[at + 1].children for at, token in enumerate(tokens) if token.type == "heading_open")
    titles = ("".join(part.content for part in heading) for heading in headings)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    """The file and the anchor of each link or picture that stays in the repository."""
    parts = (part for token in parsed(page) for part in token.children or [])
    addresses = (urlsplit(address) for part in parts if (address := part.attrGet("href") or part.attrGet("src")))
    relative = (address for address in addresses if not address.scheme)
    return [((page.parent / unquote(to.path or page.name)).resolve(), to.fragment) for to in relative]


@every_page
def test_links_and_anchors_resolve(page):
    broken = [(to, anchor) for to, anchor in links(page) if not to.exists() or (anchor and anchor not in anchors(to))]
    assert broken == []


def test_the_readme_names_every_recipe_and_links_to_every_page():
    assert [name for name in RECIPES if f"`{name}`" not in README] == []
    assert set(ROOT.resolve().glob("docs/*.md")) <= {to for to, _ in links(ROOT / "README.md")}


@every_page
def test_commands_have_only_what_exists(page):
    for words in commands(page.read_text("utf-8")):
        match words:
            case ["make", target]:
                assert f"\n{target}:" in (ROOT / "Makefile").read_text("utf-8")
            case ["pip", "install", project]:
                assert project in (".", *(f".[{extra}]" for extra in PROJECT["optional-dependencies"]))
            case ["hubconv", name, *arguments] if not name.startswith("-"):
                program.commands[name].parse_args(click.Context(program.commands[name]), list(translated(arguments)))


def test_the_readmes_commands_run(cli, hub):
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copy("examples/tiny-bert.nemo", ".")
    for name, *arguments in commands(README):
        if name not in ("make", "pip"):
            run = cli(*arguments)
            assert (name, run.status) == ("hubconv", 0), run.err
    assert hub.repos.keys() == {"org/bert-base"}  # a dry run makes none


def test_the_readmes_python_runs(capsys):
    shutil.copytree(ROOT / "examples", "examples")
    for example in examples(README, "python"):
        exec(example, {})
    assert capsys.readouterr().out == "True release\n"


def test_the_demo_runs_and_is_what_its_page_says(cli):
    recipe = (ROOT / "Makefile").read_text("utf-8").replace("\\\n", "")
    words = shlex.split(re.search(r"/(hubconv publish .*)", recipe)[1])
    assert [words] == commands((ROOT / "examples/README.md").read_text("utf-8"))
    shutil.copytree(ROOT / "examples", "examples")
    assert cli(*words[1:]).out.startswith("Verification passed (evidence: framework)")


def test_the_example_of_a_manifest_is_valid():
    (manifest,) = examples((ROOT / "docs/mirroring.md").read_text("utf-8"), "toml")
    Path("hubconv.toml").write_text(manifest)
    assert [model.revision for model in read("hubconv.toml")] == ["main", "step-1000"]


def test_the_example_of_a_table_is_part_of_a_real_one():
    from hubconv.formats.parlai.names import table

    (example,) = examples((ROOT / "docs/adding-a-format.md").read_text("utf-8"), "python")
    exec(example, names := {})
    assert names["TABLE"] and all(row in table() for row in names["TABLE"])
