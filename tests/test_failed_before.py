"""A failure that is known already is neither forgotten nor found out twice."""

import gzip
from pathlib import Path

import pytest

import hubconv
from hubconv.containers.unpacking import Unpacked

EXAMPLE = Path(__file__).parents[1] / "examples/tiny-bert.nemo"


def test_a_recorded_failure_stands_until_a_comparison_passes(cli):
    hubconv.convert("nemo-bert", source=EXAMPLE, out="out", no_verify=True)
    assert cli("verify", "out").status == 0
    assert cli("verify", "out", "--from", str(EXAMPLE), "--tolerance", "1e-12").status == 3
    with pytest.raises(hubconv.VerificationError, match="the last comparison with its source failed"):
        hubconv.verify("out")
    assert cli("verify", "out", "--from", str(EXAMPLE)).status == 0
    assert cli("verify", "out").status == 0


def test_a_cut_off_archive_is_unpacked_once(monkeypatch):
    calls, add = [], Unpacked.add
    monkeypatch.setattr(Unpacked, "add", lambda *arguments: calls.append(arguments) or add(*arguments))
    Path("cut.nemo").write_bytes(gzip.compress(EXAMPLE.read_bytes())[:-100])
    with pytest.raises(hubconv.HubconvError, match=r"cut\.nemo"):
        hubconv.convert("nemo-bert", source="cut.nemo", out="out", no_verify=True)
    assert len(calls) == 1
