"""The checkout, and the examples in its pages and in model cards."""

from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]


def examples(markdown, language):
    """The text of each block of code in that language."""
    return [token.content for token in MarkdownIt().parse(markdown) if (token.type, token.info) == ("fence", language)]


def card_example(folder):
    (example,) = examples(Path(folder, "README.md").read_text("utf-8"), "python")
    return example
