"""Streams that are written together each keep their own bytes, and what they share is made once."""

import random
from collections import Counter
from pathlib import Path

import pytest

from hubconv.containers.stream import Stream
from hubconv.containers.tensor import Tensor
from hubconv.release import feeding
from support.corpus import Case


@pytest.mark.parametrize("seed", range(20))
def test_each_consumer_gets_its_stream(seed, monkeypatch):
    monkeypatch.setattr(feeding, "BLOCK", 16)
    monkeypatch.setattr(feeding, "_SMALLEST_LOAD", 8)
    chance = random.Random(seed)
    parts = [Stream.of(chance.randbytes(chance.randrange(50))) for _ in range(3)]
    streams = {name: Stream.joined(chance.choices(parts, k=chance.randrange(30))) for name in "abc"} | {"d": parts[0]}
    received = {name: (bytearray(), bytearray()) for name in streams}
    counts = []
    feeding.feed(streams, {name: [copy.extend for copy in copies] for name, copies in received.items()}, counts.append)
    assert sum(counts) == sum(stream.size for stream in streams.values())
    for name, stream in streams.items():
        assert received[name] == (b"".join(stream.blocks()),) * 2 and len(received[name][0]) == stream.size


def test_the_failure_of_a_consumer_is_raised():
    def full(block):
        raise OSError("no room")

    with pytest.raises(OSError, match="no room"):
        feeding.feed({"a": Stream.of(b"1")}, {"a": [len, full]}, bool)


def test_both_gluonnlp_files_get_a_tensor_that_is_made_once(monkeypatch):
    made, blocks = Counter(), Tensor.blocks
    monkeypatch.setattr(Tensor, "blocks", lambda tensor: made.update([tensor.shape]) or blocks(tensor))
    Case("tfhub-tf2-albert-v3-mlm").convert("out", to="gluonnlp", no_verify=True)
    sizes = [path.stat().st_size for path in Path("out").glob("*.params")]
    assert len(sizes) == 2
    assert sum(count * Tensor.filled(shape, "float32", 0).nbytes for shape, count in made.items()) < max(sizes)
