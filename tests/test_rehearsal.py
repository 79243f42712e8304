"""What a target decodes ahead of time counts only if the source then asks for the same."""

from concurrent.futures import Future
from importlib import import_module
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from hubconv.formats.worker import RunnerError
from hubconv.verification import generation, probes
from hubconv.verification.matching import Matching
from support.corpus import Case


@pytest.fixture(params=["transformers", "parlai", "lightseq"])
def target(request):
    Case("fairseq-bart-cfg").convert("out", to=request.param, no_verify=True)
    return Mock(wraps=import_module(f"hubconv.formats.{request.param}.run").open_release(Path("out")))


def rehearsed(target):
    rehearsal = Future()
    rehearsal.set_result(generation.rehearse(target, target.profile()))
    return rehearsal


def answer(target, rehearsal, change=lambda ids: ids):
    profile = target.profile()
    batch = probes.sentences(target, profile)
    return generation.generate(target, Matching(profile, profile), batch._replace(ids=change(batch.ids)), (), rehearsal)


def test_the_same_texts_are_decoded_once(target):
    generated = answer(target, rehearsed(target))
    assert target.generate.call_count == 1
    assert generated.results == target.generate(generated.texts, generated.steps)


def test_one_other_token_has_them_decoded_again(target):
    def changed(ids):
        ids = ids.copy()
        ids[-1, 1] += 1
        return ids

    generated = answer(target, rehearsal := rehearsed(target), changed)
    assert not np.array_equal(generated.texts.ids, rehearsal.result().texts.ids)
    assert np.array_equal(target.generate.call_args.args[0].ids, generated.texts.ids)


def test_a_failed_rehearsal_counts_for_nothing(target):
    rehearsal = Future()
    rehearsal.set_exception(RunnerError("its tokenizer has no padding token"))
    generated = answer(target, rehearsal)
    assert generated.results == target.generate(generated.texts, generated.steps)
