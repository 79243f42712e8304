"""The model card."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

import hubconv
from support.corpus import HEADS, NAMED, Case
from support.project import card_example, commands, examples


def text_of(folder):
    return Path(folder, "README.md").read_text(encoding="utf-8")


def metadata(folder):
    return ModelCard(text_of(folder)).data.to_dict()


def run_example(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    exec(card_example("."), {})
    return capsys.readouterr().out


@pytest.mark.parametrize(
    "options", [{"set": {"pooling": "mean"}}, {"drop": "*.lm_head.*"}, {"drop": ["*.lm_head.*", "*pooler*"]}]
)
def test_the_other_examples_run(options, monkeypatch, capsys):
    assert run_example(HEADS.convert("out", **options).folder, monkeypatch, capsys).startswith(("tensor", "torch.Size"))


def test_the_command_repeats_the_conversion(cli):
    shutil.copytree(NAMED.folder / "source", ".", dirs_exist_ok=True)
    options = {"dtype": "float16", "max_shard_size": "50kB", "set": ["lowercase=false"], "drop": "*pooler*"}
    first = NAMED.convert("out", **options).report.files
    assert cli(*commands(text_of("out"))[0][1:]).status == 0
    assert json.loads(Path("release/verification.json").read_bytes())["files"] == first


def test_the_card_shows_figures_evidence_drift_dropped_tensors_and_hashes():
    report = Case("nemo-preln-gzip-old").convert("out", tolerance=2e-5, origin="https://example.org/a.nemo").report
    card = text_of("out")
    for wanted in ("Evidence: reference", "tanh GELU", "lm_head.bias[310:]", "tolerance to 2e-5", "**Unknown.**"):
        assert wanted in card
    assert "<https://example.org/a.nemo>" in card
    assert all(digest in card for digest in report.files.values())
    points = ElementTree.parse("out/verification.svg").findall("{*}circle")
    assert len(points) == len(report.checks[1].measurements) == 7


def test_card_rewrites_the_metadata_and_the_release_stays_whole(release, cli):
    assert metadata(release)["license"] == "unknown"
    assert cli("card", release, "--license", "Apache-2.0", "--language", "no,en").status == 0
    assert metadata(release) == {
        "license": "apache-2.0",
        "language": ["no", "en"],
        "library_name": "transformers",
        "pipeline_tag": "fill-mask",
        "tags": ["bert", "hubconv"],
    }
    assert cli("push", release, "org/repo", "--dry-run").status == 0


def test_a_licence_without_an_id_ships_its_text_until_another_replaces_it(release):
    Path("terms.txt").write_text("Terms.")
    hubconv.card(release, license_name="house-terms", license_file="terms.txt")
    HEADS.convert(release)
    assert (metadata(release)["license"], (release / "LICENSE").read_text()) == ("other", "Terms.")
    hubconv.card(release, license="mit")
    assert "license_name" not in metadata(release)
    assert not (release / "LICENSE").exists()


def test_hand_written_text_and_keys_survive(release):
    card = (
        text_of(release).replace("tags:\n", "datasets: [books]\ntags:\n- mine\n").replace("fill-mask\n", "other\n", 1)
    )
    card = card.replace("<!-- hubconv:begin", "Above.\n\n<!-- hubconv:begin") + "\n## Below\n\n    code\n"
    (release / "README.md").write_bytes(b"\xef\xbb\xbf" + card.replace("\n", "\r\n").encode())
    NAMED.convert(release, license="mit")
    hubconv.card(release, language="en")
    assert text_of(release).count("Above.\n\n<!-- hubconv:begin") == 1
    assert text_of(release).endswith("<!-- hubconv:end -->\n\n## Below\n\n    code\n")
    found = metadata(release)
    assert (found["datasets"], found["tags"], found["pipeline_tag"]) == (
        ["books"],
        ["bert", "hubconv", "mine"],
        "other",
    )


def test_a_title_of_ones_own_replaces_hubconvs_and_an_edit_inside_gets_a_warning(release, cli):
    card = text_of(release).replace("<!-- hubconv:begin", "# Mine\n\n<!-- hubconv:begin")
    (release / "README.md").write_text(card, encoding="utf-8")
    assert "do not last" not in cli("card", release).err
    assert re.findall(r"(?m)^# .*", text_of(release)) == ["# Mine"]
    (release / "README.md").write_text(card.replace("## Usage", "## Use"), encoding="utf-8")
    assert "do not last" in cli("card", release).err


def test_a_card_that_cannot_be_taken_apart_is_left_alone(release, cli):
    broken = text_of(release).replace("<!-- hubconv:end -->", "Mine.")
    (release / "README.md").write_text(broken, encoding="utf-8")
    assert "hubconv:end" in cli("card", release, "--license", "mit").err
    assert text_of(release) == broken


def test_front_matter_whose_aliases_multiply_is_refused(release, cli):
    levels = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
    (release / "README.md").write_text(f"---\na0: &a0 [1]\n{levels}---\n")
    assert "more values than the limit" in cli("card", release).err


@pytest.mark.posix("runs the card's command in bash")
@pytest.mark.parametrize("name", ["a`b|c *d* [e](f) <img> $(touch x).nemo", "a\n```\n<!-- hubconv:end -->\n# b.nemo"])
def test_a_file_name_stays_text(name, released):
    def structure(folder):
        tokens = MarkdownIt("commonmark").enable("table").parse(text_of(folder))
        return [(token.type, [child.type for child in token.children or []]) for token in tokens]

    HEADS.convert("out", source=shutil.copy(HEADS.source, name))
    assert structure("out") == structure(released(HEADS))
    (command,) = examples(text_of("out"), "sh")
    echoed = subprocess.run(["bash", "-c", 'hubconv() { printf %s "$6"; }; ' + command], capture_output=True)
    assert echoed.stdout.decode() == name
    assert hubconv.card("out", license="mit").report.passed


def test_a_template_can_extend_the_card_and_is_kept_for_the_push(release, hub):
    Path("t.jinja").write_text('{% extends "card.md.jinja" %}{% block title %}# Mirror {{ repo }}{% endblock %}')
    hubconv.card(release, card_template="t.jinja")
    hubconv.push(release, "org/repo")
    assert b"# Mirror org/repo" in hub.repos["org/repo"].files["README.md"]
    assert b"## Verification" in hub.repos["org/repo"].files["README.md"]


@pytest.mark.parametrize("template", ["{% if %}", "{{ nothing }}", "{{ report.__class__.__mro__ }}"])
def test_a_bad_template_is_an_error_and_changes_nothing(template, release):
    Path("t.jinja").write_text(template)
    before = text_of(release)
    with pytest.raises(hubconv.HubconvError, match="template"):
        hubconv.card(release, card_template="t.jinja")
    assert text_of(release) == before
