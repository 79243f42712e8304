"""Two threads can use one worker, and a failure does not wait for it."""

import signal
from pathlib import Path

import numpy as np
import pytest

from hubconv.errors import HubconvError
from hubconv.formats.worker import worker_for
from hubconv.verification import probes
from support.corpus import Case


@pytest.fixture
def opened():
    Case("tfhub-tf2-albert-v3-mlm").convert("out", to="gluonnlp", no_verify=True)
    with worker_for("gluonnlp.run") as worker, worker.opened(Path("out").absolute()) as runner:
        yield worker, runner, probes.sentences(runner, runner.profile())


def test_other_calls_do_not_end_a_run(opened):
    _, runner, batch = opened
    wanted = list(runner.run(batch))
    assert len(wanted) > 2
    for ours, theirs in zip(wanted, runner.run(batch), strict=True):
        runner.embed(batch)
        assert ours.name == theirs.name and np.array_equal(ours.values, theirs.values)


@pytest.mark.posix("signals a process")
def test_a_worker_leaves_an_interrupt_to_its_parent(opened):
    worker, runner, batch = opened
    wanted = runner.embed(batch)
    worker._process.send_signal(signal.SIGINT)
    assert np.array_equal(runner.embed(batch), wanted)


@pytest.mark.posix("stops a process")
def test_an_interrupt_does_not_wait_for_the_worker(opened):
    worker, runner, batch = opened
    worker._process.send_signal(signal.SIGSTOP)
    with pytest.raises(KeyboardInterrupt), worker.aside() as aside:
        answers = [aside.submit(runner.embed, batch) for _ in range(2)]
        raise KeyboardInterrupt
    assert not worker.is_alive
    assert all(isinstance(answer.exception(), HubconvError) for answer in answers)
