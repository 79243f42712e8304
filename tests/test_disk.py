"""However a file reaches the disk, it holds what was written, and no more."""

import random
import sys
import threading
from pathlib import Path

import pytest

from hubconv.containers import disk
from support.corpus import Case


@pytest.fixture
def uncached(monkeypatch):
    """Every file counts as large. Gives an event that is set once pages of one have left the cache."""
    event, uncache = threading.Event(), disk._uncache
    monkeypatch.setattr(disk, "_LARGEST_CACHED", 0)
    monkeypatch.setattr(disk, "_UNCACHED_AT_ONCE", 4096)
    monkeypatch.setattr(disk, "_uncache", lambda *arguments: (uncache(*arguments), event.set()))
    return event


@pytest.mark.parametrize("seed", range(10))
def test_a_file_holds_its_blocks(seed, uncached):
    chance = random.Random(seed)
    blocks = [chance.randbytes(chance.randrange(3 * disk.WRITE_SIZE)) for _ in range(6)]
    reserved = sum(map(len, blocks)) + chance.choice([0, 5000])
    with disk.new_file(Path("file"), reserved, is_read_next=False) as write:
        for block in blocks:
            write(memoryview(block))
        assert uncached.wait(60)
    assert Path("file").read_bytes() == b"".join(blocks)


def test_a_file_that_is_verified_stays_in_the_cache(uncached):
    assert Case("tfhub-tf2-albert-v3-mlm").convert("out", to="gluonnlp").report.passed
    assert not uncached.is_set()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is asked")
def test_room_is_reserved_before_the_first_write():
    with disk.new_file(Path("file"), 2**20, is_read_next=True):
        assert Path("file").stat().st_size == 2**20
