"""An interrupt during verification is only an interrupt: it leaves nothing behind, and the next conversion works."""

import os
import signal
import subprocess
import sys
import threading
from itertools import count
from pathlib import Path

import pytest

import hubconv
from hubconv.formats import worker
from support.corpus import Case

BART = Case("hf-bart-safetensors")  # whose source runs in a worker too


@pytest.mark.parametrize(("target", "call"), [("lightseq", 0), ("lightseq", 5), ("transformers", 2)])
def test_while_the_api_waits_for_a_worker(target, call, monkeypatch):
    calls, load = count(), worker.pickle.load

    def interrupted(file):
        if threading.current_thread() is threading.main_thread() and next(calls) == call:
            raise KeyboardInterrupt
        return load(file)

    monkeypatch.setattr(worker.pickle, "load", interrupted)
    with pytest.raises(KeyboardInterrupt):
        hubconv.convert("auto", source=BART.source, to=target, out="out")
    assert not list(Path().glob("*out*"))
    assert hubconv.convert("auto", source=BART.source, to=target, out="out").report.passed


@pytest.mark.posix("signals a process")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_a_signal_to_the_command(number):
    Path("temporary").mkdir()
    command = [sys.executable, "-m", "hubconv", "convert", "hf-bart", "--from", BART.source, "--out", "out"]
    environment = os.environ | {"TMPDIR": str(Path("temporary").absolute())}
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        env=environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background job ignores it
    ) as process:
        next(line for line in process.stderr if line.startswith("Verifying"))
        process.send_signal(number)
        assert (process.stderr.read(), process.wait()) == ("Interrupted.\n", 130)
    assert not [*Path().glob("*out*"), *Path("temporary").glob("hubconv*")]
