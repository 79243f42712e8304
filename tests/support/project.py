"""The checkout, and the examples in its pages and in model cards."""

import shlex
import tomllib
from itertools import dropwhile
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def examples(markdown, language):
    """The text of each block of code in that language."""
    return [token.content for token in MarkdownIt().parse(markdown) if (token.type, token.info) == ("fence", language)]


def card_example(folder):
    (example,) = examples(Path(folder, "README.md").read_text("utf-8"), "python")
    return example


def commands(markdown):
    """The words of each shell command, without the variables that are set before it."""
    lines = "".join(examples(markdown, "sh")).replace("\\\n", "").splitlines()
    found = (list(dropwhile(lambda word: "=" in word, shlex.split(line, comments=True))) for line in lines)
    return list(filter(None, found))
