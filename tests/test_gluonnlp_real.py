"""Releases in real MXNet and GluonNLP. `make test-gluonnlp` builds their environment."""

import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from hubconv.formats import recipes
from hubconv.formats.gluonnlp import run, write
from hubconv.formats.runner import Batch
from hubconv.model.architecture import Sharing
from hubconv.verification.probes import awkward_texts
from support.corpus import HEADS, NAMED, Case
from support.planting import after
from support.project import card_example
from test_gluonnlp import ALBERT, HELD, convert, stored_as, with_pieces, without_types_or_pooler

pytestmark = pytest.mark.skipif("GLUONNLP_PYTHON" not in os.environ, reason="`make test-gluonnlp` installs MXNet")
ORACLE = Path(__file__).parent / "oracles/gluonnlp_oracle.py"

# Follows the card's example, and uses the tokenizer and the last model that it made.
OBSERVE = """
import json
texts, inputs = json.load(open("../inputs.json"))
outputs = model(*(mx.np.array(x, dtype="int32") for x in inputs[: 3 + ("MLM" in type(model).__name__)]))
outputs = outputs if isinstance(outputs, (tuple, list)) else [outputs]
print(json.dumps([[tokenizer.encode(text, int) for text in texts], [x.asnumpy().tolist() for x in outputs]]))
"""


def in_mxnet(*arguments, folder="."):
    done = subprocess.run([os.environ["GLUONNLP_PYTHON"], *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_the_example_runs_and_agrees_with_the_runner(case):
    runner, inputs = run.open_release(Path("out")), load_file(case.expected)
    profile = runner.profile()
    texts = [text for text, pair in awkward_texts(profile, profile.special.values()) if pair is None]
    ids, mask = inputs["input_ids"] % profile.rows, inputs["attention_mask"] == 1
    arrays = [ids, inputs["token_type_ids"], mask.sum(1), np.indices(ids.shape)[1]]
    Path("inputs.json").write_text(json.dumps([texts, [array.tolist() for array in arrays]]))
    encoded, outputs = json.loads(in_mxnet("-c", card_example("out") + OBSERVE, folder="out").splitlines()[-1])
    assert encoded == [encoding.ids[1:-1] for encoding in runner.encode([(text, None) for text in texts])]
    theirs = dict(zip(["last_hidden_state", "pooler_output", "mlm_logits"], map(np.array, outputs), strict=False))
    for name, values in runner_outputs(runner, ids, mask, inputs["token_type_ids"]).items():
        real = mask if values.ndim == 3 else ...
        assert np.abs(values - theirs[name])[real].max() <= 1e-5 * max(1, np.abs(values).max()), name


def runner_outputs(runner, *inputs):
    return {item.name: item.values for item in runner.run(Batch(*inputs)) if not item.name.startswith("layer ")}


@pytest.mark.parametrize("case", HELD, ids=str)
def test_the_oracle_accepts_the_release_and_the_example_runs(case):
    convert(case, no_verify=True)
    in_mxnet(ORACLE, "out", case.folder)
    assert_the_example_runs_and_agrees_with_the_runner(case)


VARIANTS = {
    "float16 files": lambda: convert(HEADS, dtype="float16"),
    "a float16 source": lambda: convert(HEADS, source=stored_as("float16")),
    "no token types or pooler": lambda: convert(HEADS, source=without_types_or_pooler()),
    "no head at all": lambda: convert(HEADS, drop=["*.lm_head.*", "*pooler*"]),
    "a sentence embedding": lambda: convert(HEADS, set={"pooling": "mean"}),
    "uncased with accents": lambda: convert(NAMED, set={"strip_accents": False}),
    "SentencePiece with appended tokens": lambda: convert(HEADS, source=with_pieces()),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_other_examples_run(variant):
    VARIANTS[variant]()
    assert_the_example_runs_and_agrees_with_the_runner(HEADS)


@pytest.mark.parametrize("activation", [b"relu", b"tanh", b"identity"])
def test_the_runner_has_gluonnlps_other_activations(activation, monkeypatch):
    after(monkeypatch, write, "_config", lambda content: content.replace(b"gelu(tanh)", activation))
    convert(ALBERT, no_verify=True)
    assert_the_example_runs_and_agrees_with_the_runner(ALBERT)


def test_the_runner_takes_several_groups_in_gluonnlps_order(monkeypatch):
    def regrouped(model):
        """The four stored layers of the case, as four groups that each run twice."""
        stack = replace(model.architecture.last, layers=8, sharing=Sharing(groups=4, inner_layers=1))
        return replace(model, architecture=replace(model.architecture, encoder=stack))

    after(monkeypatch, recipes.reader("tfhub"), "read", regrouped)
    convert(case := Case("tfhub-tf1-albert-groups"), no_verify=True)
    assert_the_example_runs_and_agrees_with_the_runner(case)
