"""The benchmark's machinery, on its tiny inputs. No test here looks at a time."""

import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import hubconv
from benchmarks import ROOT
from benchmarks.cases import LAYOUTS, SOURCES
from benchmarks.prepared import prepared
from benchmarks.process import FailedError, measure
from benchmarks.results import Result
from hubconv.formats.recipes import RECIPES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")


def benchmark(*words):
    command = [sys.executable, "-m", "benchmarks", *map(str, words)]
    return subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout


def test_runs_add_up_to_a_page(tmp_path):
    results, page = tmp_path / "results.jsonl", tmp_path / "page.md"
    options = ["--size", "tiny", "--rounds", 1, "--results", results, "--page", page]
    shown = benchmark("--only", "/nemo-bert/lightseq", "--only", "gzip", *options)
    shown += benchmark("--only", "^help", *options)
    rows = [json.loads(line) for line in results.read_text().splitlines()]
    assert [row["name"] for row in rows] == [line.split()[0] for line in shown.splitlines()]
    assert [row["name"] for row in rows] == [
        "convert/tiny/nemo-bert/lightseq/cli",
        "convert/tiny/nemo-bert/lightseq/api",
        "layout/tiny/nemo-bert-gzip/transformers/cli",
        "layout/tiny/nemo-bert-gzip/transformers/api",
        "help/tiny/corpus/cli",
    ]
    assert rows[0]["beside"] == rows[1]["beside"]  # one floor serves both
    assert rows[0]["memory_limit"] == 200e6 + 3 * 640 * 32 * 4

    page.write_text("before\n<!-- results -->\nstale\n<!-- end of results -->\nafter\n")
    assert "now show 5 of" in benchmark("render", *options)
    text = page.read_text()
    assert text.startswith("before\n") and text.endswith("\nafter\n") and "stale" not in text
    assert "| lightseq (API) |" in text and "of 1 meet their target for time, and 4 of 4 meet" in text
    chart = ElementTree.parse(tmp_path / "page.svg")
    assert len(chart.findall("{*}rect[@x]")) == 1


@pytest.mark.parametrize("case", SOURCES + LAYOUTS, ids=lambda case: case.name)
def test_an_input_verifies_and_holds_only_what_is_read(case, tmp_path, monkeypatch):
    with prepared(case, "tiny", tmp_path, keep=True) as (folder, about):
        monkeypatch.chdir(folder)
        assert hubconv.convert(case.recipe, source=case.path, out="out", **case.options).report.passed
    read = sum(item["size"] for item in json.loads(Path("out/provenance.json").read_bytes())["inputs"])
    assert 0 <= about["source_bytes"] - read < 200  # a marker file is only looked for
    if case in SOURCES:
        answers = hubconv.inspect(case.path, **case.options).targets
        assert set(case.targets) == {target for target, reasons in answers.items() if not reasons}


def test_every_recipe_is_measured():
    assert set(RECIPES) <= {case.recipe for case in SOURCES}


def test_memory_is_summed_over_the_tree(tmp_path):
    hold = "import subprocess, sys, time; held = b'x' * 100_000_000; "
    parent = hold + f"subprocess.run([sys.executable, '-c', {hold + 'time.sleep(0.5)'!r}])"
    assert measure(["python", "-c", parent], tmp_path, os.environ).memory > 200e6
    with pytest.raises(FailedError, match="the reason"):
        measure(["python", "-c", "raise SystemExit('the reason')"], tmp_path, os.environ)


@pytest.mark.parametrize(
    ("seconds", "memory", "verdict"),
    [(2.5, 300, "holds"), (2.6, 300, "misses time"), (2.5, 301, "misses memory"), (3, 400, "misses time and memory")],
)
def test_a_row_holds_up_to_its_limits(seconds, memory, verdict):
    names = dict.fromkeys(("name", "group", "size", "source", "target", "via"), "")
    assert Result(**names, seconds=seconds, beside=2, limit=1.25, memory=memory, memory_limit=300).verdict == verdict


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("plan --only (", "unterminated subpattern"),
        ("plan --rounds 0", "at least 1"),
        ("render --results missing.jsonl", "no results in missing.jsonl"),
        ("render --results Makefile --page README.md", "README.md is no copy"),
    ],
)
def test_wrong_usage_is_explained(words, complaint):
    with pytest.raises(subprocess.CalledProcessError) as failure:
        benchmark(*words.split())
    assert failure.value.returncode == 2 and complaint in failure.value.stderr
