"""No text from a checkpoint or an option changes a card's front matter, its Markdown or its code."""

import ast
import json
import random
import shutil
import subprocess
import sys
from dataclasses import fields, is_dataclass, replace
from functools import cache
from pathlib import Path

import pytest
import torch
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

import hubconv
from hubconv.options.parsers import settings
from hubconv.release.card import Card
from hubconv.release.command import setting
from hubconv.release.folder import read_release
from hubconv.release.release import Place
from hubconv.release.render import render
from support.corpus import HEADS, Case
from support.nemo import Nemo

PIECES = [
    *"`*_~#[]()<>|\\&$!\"'{}:;=-+.@% \t\n\r\x1b\x85\u2028\u202eaé1",
    *("```", "~~~", "\n```\n", "\n---\n", "===", "    ", "- ", "1. ", "> ", "**", "~~", "\\|", '"""', "&lt;", "\\x"),
    *("<img src=x>", "[a](b)", "![a](b)", "https://example.org/", "www.example.org", "$(echo no)", "{print(1)}"),
    *("<!-- hubconv:end -->", "\nlicense: mit\n", "{{ 7 * 7 }}", "\0span:61\0"),
]
# These are hubconv's own words, which choose a template or stand in the example as names.
NAMES = {"target", "loader", "model_class", "language_setting"}
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def awkward(chance):
    return "".join(chance.choices(PIECES, k=chance.choice([1, 1, 2, 3, 8])))


def shape_of_python(code):
    return [
        type(node.value) if isinstance(node, ast.Constant) else (type(node), getattr(node, "id", None))
        for node in ast.walk(ast.parse(code))
    ]


def shape(page):
    """All that a parser finds, but for the text. An address may be shown as a link or as code."""
    found = []
    for token in MARKDOWN.parse(page):
        inline = [child for child in token.children or [] if child.type not in ("text", "text_special")]
        inline = [child for child in inline if (child.type, child.markup) != ("link_close", "autolink")]
        found.append((token.type, token.info, ["code_inline" if c.markup == "autolink" else c.type for c in inline]))
        if token.info == "python":
            found.append(shape_of_python(token.content))
        elif token.info == "sh":
            found.append([line.split()[0] for line in token.content.splitlines()])
    return found


def shape_of_card(content, usage=None):
    card, kept = ModelCard(content.decode()), Card.parse(content, usage)
    assert (kept.before, kept.after, kept.is_edited_inside) == ("", "", False)
    return {key: type(value) for key, value in card.data.to_dict().items()}, shape(card.text)


def with_texts(value, change, name=""):
    """The same data, with each text in it changed."""
    if is_dataclass(value):
        parts = {part.name: getattr(value, part.name) for part in fields(value) if part.name != "architecture"}
        return replace(value, **with_texts(parts, change))
    if isinstance(value, dict):
        return {key: with_texts(item, change, key) for key, item in value.items()}
    if isinstance(value, list):
        return [with_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) and value and name not in NAMES else value


def card_with(release, seed, word):
    """The seed decides which texts are replaced, and `word` by what. Equal texts stay equal, and others unequal."""
    chance, taken = random.Random(seed), set()

    @cache
    def change(text):
        while (new := word()) in taken:
            pass
        taken.add(new)
        return new if chance.random() < 0.7 else text

    place = Place(f"org/{change('repo')}", change("branch")) if seed % 2 else None
    provenance = replace(release.provenance, address="https://example.org/", notes=[*release.provenance.notes, "Note."])
    provenance = replace(provenance, options=provenance.options | {"set": {"key": "value"}, "labels": ["label"]})
    provenance, report = (with_texts(part, change) for part in (provenance, release.report))
    provenance.usage.tags[:] = [f"{index}{tag}" for index, tag in enumerate(provenance.usage.tags)]
    papers = replace(release, provenance=provenance, report=report, place=place).papers()
    return shape_of_card(papers["README.md"], provenance.usage)


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("nemo-preln-gzip-old", {}),
        ("fairseq-mbart", {"no_verify": True}),
        ("fairseq-inproj-two-dicts", {"no_verify": True}),
        ("nemo-postln-heads", {"to": "gluonnlp"}),
        ("tfhub-tf1-albert", {"to": "gluonnlp", "no_verify": True}),
        ("fairseq-bart-cfg", {"to": "parlai"}),
        ("hf-bart-safetensors", {"to": "lightseq", "no_verify": True}),
    ],
)
def test_any_text_in_any_value_leaves_the_card_in_shape(case, options):
    release, chance = read_release(Case(case).convert("out", **options).folder), random.Random(case)
    for seed in range(20):
        front, body = card_with(release, seed, lambda: awkward(chance))
        plain_front, plain_body = card_with(release, seed, lambda: f"w {chance.random()}")
        assert body == plain_body
        assert front == plain_front


@pytest.mark.parametrize(
    "template",
    [
        "{{ v }}",
        "Above.\n{{ v }}.\nBelow.",
        "# {{ v }}",
        "- {{ v }} and {{ v }}\n> {{ v }} and",
        "**a{{ v }}b** [a]{{ v }} [a {{ v }}](b) [a](b/{{ v }}) <https://example.org/{{ v }}>",
        "`{{ v }}` {{ v | code }} {{ v | link }} {{ v | literal }}",
        "| a | b | c |\n| - | - | - |\n| {{ v }} | {{ v | code }} | `{{ v }}` |",
        "```\n{{ v }}\n```\nAfter.",
        "~~~ json\n{{ v }}{{ v | code }}\n~~~\nAfter.",
        "{% macro m() %}a {{ v }}{% endmacro %}{{ m() }} and {{ m() | safe }} and {{ (v | code) ~ v }}",
        "{% filter upper %}# a {{ v }} {{ v | code }}{% endfilter %}",
    ],
)
def test_a_template_needs_no_filter_to_be_safe_in_markdown(template):
    chance, wanted = random.Random(template), shape(render(template, v="word"))
    for value in (f"{awkward(chance)}w" for _ in range(100)):
        assert shape(render(template, v=value)) == wanted, value


@pytest.mark.parametrize(
    ("change", "wanted"),
    [("upper", r"# A \*BJ"), ("lower", r"# a \*bj"), ("title", r"# A \*bj"), ("replace('a', 'b')", r"# b \*Bj")],
)
def test_a_filter_on_a_block_changes_its_values_too(change, wanted):
    assert render(f"{{% filter {change} %}}# a {{{{ v }}}}{{% endfilter %}}", v="*Bj") == wanted


def test_a_filter_that_cuts_a_printed_value_is_refused():
    with pytest.raises(hubconv.HubconvError, match="Apply it to the value"):
        render("{% filter truncate(12, true) %}{{ v }}{% endfilter %}", v="a long name of a model")


def test_the_text_that_is_shown_is_the_value():
    chance = random.Random(0)
    for value in filter(str.isprintable, (awkward(chance) for _ in range(300))):
        _, inline, _ = MARKDOWN.parse(render("{{ v | code }}x{{ v }}x", v=value))
        assert inline.children[0].content == value
        assert inline.children[1].content.split() == f"x{value}x".split()


def test_no_bare_address_is_left_for_the_hub_to_link():
    assert render("{{ v }}", v="www.a.org me@a.org http://a.org") == r"www\.a.org me\@a.org http\://a.org"


def test_a_value_in_python_stays_that_value():
    code = "# it's {{ v }}\nfound = [{{ v | literal }}, {{ v }}, '{{ v }}', f\"{{ v }}\", '''\\\n{{ v }}''']  # {{ v }}"
    chance = random.Random(1)
    for value in (awkward(chance).replace("\0", "") + "." for _ in range(200)):
        [block], names = MARKDOWN.parse(render(f"```python\n{code}\n```", v=value)), {}
        assert shape_of_python(block.content) == shape_of_python(render(f"```python\n{code}\n```", v="w w")[10:-3])
        exec(block.content, names)
        assert names["found"] == [value] * 5


@pytest.mark.posix("runs commands in bash")
def test_a_value_in_a_shell_stays_one_word():
    chance = random.Random(2)
    values = [awkward(chance).replace("\0", "") for _ in range(300)]
    line = "printf '%s\\0' {{ v }} '{{ v }}' \"{{ v }}\" # it's {{ v }}\n"
    [block] = MARKDOWN.parse(render("```sh\n{% for v in values %}\n" + line + "{% endfor %}\n```", values=values))
    printed = subprocess.run(["bash"], input=block.content.encode(), capture_output=True, check=True).stdout
    assert printed.decode().split("\0")[:-1] == [value for value in values for _ in range(3)]


def test_a_setting_is_shown_as_the_option_reads_it():
    chance = random.Random(3)
    for value in [True, None, 3, 0.5, 1e-12, "no", "1", "", *(awkward(chance) for _ in range(300))]:
        assert settings(setting(("key", value))) == {"key": value}


def converted_with(word, folder):
    """A checkpoint that has the word in its file's name, a member's, a tensor's and an option."""
    nemo, name = Nemo(HEADS), word.replace("\\", "")  # in an archive, a backslash divides folders
    nemo.set_state(nemo.state() | {f"extra.{word}": torch.zeros(1)})
    archive = shutil.make_archive(folder, "tar", Path(nemo.pack(f"{name}.nemo")).parent, f"{name}.nemo")
    source = Path(archive).rename(f"x{word}.tar")
    return hubconv.convert("nemo-bert", source=source, out=folder, member=f"{name}.nemo", drop="extra.*")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such file names")
@pytest.mark.parametrize("word", ["`a|b\\|*c*[d](e)<f>'\"", "\n```\n---\n<!-- hubconv:end -->\n# a", "caf\udce9"])
def test_awkward_names_in_a_real_checkpoint(word, caplog):
    caplog.set_level("INFO", "hubconv")
    cards = [(converted_with(text, out).folder / "README.md").read_bytes() for text, out in ((word, "a"), ("w", "b"))]
    assert shape_of_card(cards[0]) == shape_of_card(cards[1])
    assert hubconv.card("a", license="mit").report.passed
    assert read_release(Path("a")).provenance.options["member"] == word.replace("\\", "") + ".nemo"
    assert b"Using" in caplog.text.encode()


def test_only_plain_words_of_a_sources_card_are_inherited():
    source = shutil.copytree(Case("hf-bart-safetensors").source, Path("bart"))
    front = {"license": "mit\nbase_model: a/b", "tags": ["news", "a\n---\nb", {"a": 1}], "widget": [{"text": "a"}]}
    (source / "README.md").write_text(f"---\n{json.dumps(front)}\n---\n# Theirs\n<!-- hubconv:end -->\n")
    hubconv.convert("hf-bart", source=source, out="out", no_verify=True)
    card = ModelCard.load("out/README.md")
    assert card.data.to_dict().keys() == {"license", "library_name", "pipeline_tag", "tags"}
    assert (card.data.license, card.data.tags) == ("unknown", ["lightseq", "hubconv", "news"])
    assert "Theirs" not in card.text
