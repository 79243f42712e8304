"""The results in ParlAI 1.7.2 itself, with torch 1.12. `make test-parlai` builds that environment and runs these."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from hubconv.formats.parlai.run import open_release
from hubconv.verification.probes import without_padding
from support.project import ROOT, card_example
from test_parlai import BART, PARTIAL, PLAIN, PRENORM

PYTHON, ORACLES = os.environ.get("PARLAI_PYTHON"), Path(__file__).parent / "oracles"
pytestmark = pytest.mark.skipif(not PYTHON, reason="needs real ParlAI: make test-parlai")

VARIATIONS = [
    *((case, {}) for case in (BART, PARTIAL, PLAIN, PRENORM)),
    (BART, {"fp16": True, "dict_tokenizer": "gpt2"}),
    (PRENORM, {"fp16": True}),
    (PARTIAL, {"dict_tokenizer": "gpt2"}),
]


@pytest.fixture
def python(tmp_path):
    def run(*arguments, status=0, folder=None):
        environment = os.environ | {"PARLAI_DATAPATH": str(tmp_path / "data"), "PYTHONUTF8": "1"}
        done = subprocess.run([PYTHON, *arguments], capture_output=True, text=True, env=environment, cwd=folder)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize(("case", "options"), VARIATIONS, ids=str)
def test_parlai_computes_what_fairseq_computed(python, case, options):
    folder = case.convert("out", to="parlai", **options).folder
    assert " 0 source tokens absent" in python(ORACLES / "parlai_oracle.py", folder / "model", case.folder)


def test_the_oracle_can_fail(python):
    found = python(ORACLES / "parlai_oracle.py", PRENORM.folder / "targets/parlai/model", PRENORM.folder, status=1)
    assert re.search("logits +FAIL", found)


@pytest.mark.parametrize(("case", "options"), VARIATIONS[1:5], ids=str)
def test_parlai_generates_as_the_runner_does_and_trains(python, case, options):
    folder = case.convert("out", to="parlai", **options).folder
    texts = [*(sample["text"] for sample in case.tokens["encode"][:3]), " a __end__ <mask> é"]
    session = json.loads(python(ORACLES / "parlai_session.py", folder / "model", *texts).splitlines()[-1])
    runner = open_release(folder)
    start = len(runner.profile().decoder.start)
    for text, found in zip(texts, session["replies"], strict=True):
        assert found["input"] == runner.encode([(text, None)])[0].ids
        (made,) = runner.generate(without_padding(np.array([found["input"]])), 7)
        assert found["reply"][:7] == made[start:]  # ParlAI puts an end in the place of the last token
    assert session["trained"]


@pytest.mark.parametrize(("case", "options"), [(BART, {}), (PLAIN, {"dtype": "bfloat16"})], ids=str)
def test_the_example_on_the_card_runs(python, case, options):
    folder = case.convert("out", to="parlai", **options).folder
    example = card_example(folder)
    python("-c", f"{example}assert agent.history.history_strings == [] and agent.beam_size == 5", folder=folder)


def test_fine_tuning_as_the_manual_says(python):
    BART.convert("release", to="parlai")
    Path("data.txt").write_text("text:The ferry leaves.\tlabels:At seven.\tepisode_done:True\n")
    manual = (ROOT / "docs/parlai.md").read_text("utf-8").replace("\\\n", "")
    options = re.search(r"parlai train_model (.*)", manual)[1].replace("TASK", "fromfile --fromfile-datapath data.txt")
    python("-m", "parlai.scripts.train_model", *options.split(), "--max-train-steps", "2")
    assert json.loads(Path("tuned/model.opt").read_bytes())["embedding_size"] == 32
