"""Texts that are decoded together come out as each does alone."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from hubconv.formats import greedy
from hubconv.verification import probes
from support.corpus import Case


def test_each_text_stops_at_its_own_end():
    following = np.eye(5)[[1, 2, 0, 3, 2]]  # 0 is the end, and also starts the first text
    made = greedy.decoded([[0], [3], [4]], 4, 0, lambda so_far: following[so_far[:, -1]])
    assert made == [[0, 1, 2, 0], [3, 3, 3, 3, 3], [4, 2, 0]]


@pytest.mark.parametrize("target", ["transformers", "parlai", "lightseq"])
def test_padding_changes_no_text(target):
    Case("fairseq-bart-cfg").convert("out", to=target, no_verify=True)
    runner = import_module(f"hubconv.formats.{target}.run").open_release(Path("out"))
    batch = probes.sentences(runner, runner.profile())
    rows = (probes.without_padding(ids[real][None]) for ids, real in zip(batch.ids, batch.mask, strict=True))
    assert not batch.mask.all()
    assert runner.generate(batch, 6) == [made for row in rows for made in runner.generate(row, 6)]
