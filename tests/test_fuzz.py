"""The fuzzer's targets on seeded changes to their sound inputs, without atheris."""

import random

import pytest

from fuzz.targets import TARGETS

EDGES = [b"\0", b"\xff", b"\x80", b"\xff" * 4, b"\xff" * 7 + b"\x7f", b"-", b"0", b"9" * 20, b".5", b"\n", b" "]


def mutated(content, generator):
    content = bytearray(content)
    for _ in range(generator.choice([1, 1, 2, 4])):
        at, other = (generator.randrange(len(content) + 1) for _ in range(2))
        new = generator.choice([generator.randbytes(1), generator.choice(EDGES), content[other : other + 9], b""])
        content[at : at + generator.choice([len(new), len(new), 0, 1, 9])] = new
    return bytes(content[: generator.randrange(len(content) + 1)] if generator.random() < 0.1 else content)


@pytest.mark.parametrize("name", TARGETS)
def test_changed_bytes_are_read_or_refused(name):
    target, generator = TARGETS[name], random.Random(name)
    seeds = target.seeds()
    assert all(map(target.accepts, seeds))
    count = 30 if len(seeds[0]) > 10_000 else 300
    assert False in {target.accepts(mutated(generator.choice(seeds), generator)) for _ in range(count)}
