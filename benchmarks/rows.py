"""Every comparison, with its target."""

from dataclasses import dataclass

from benchmarks import contenders
from benchmarks.cases import LAYOUTS, SOURCES, Case
from benchmarks.contenders import Contender
from benchmarks.inputs import corpus
from benchmarks.sizes import SIZES

# The most that a conversion may take, in floors: a plain one, and one that transposes or writes the weights twice.
_FLOORS = {"tiny": (None, None), "base": (1.25, 1.5), "large": (0.9, 1.2), "llama-8b": (0.9, 1.2)}
_CORPUS = Case("corpus", "", "corpus:manifest")


@dataclass(frozen=True)
class Row:
    group: str
    size: str
    case: Case
    ours: Contender
    beside: tuple[Contender, ...]  # the slowest of them counts
    limit: float | None  # of the ratio
    target: str = ""
    via: str = "cli"
    memory: tuple[float, int] | None = None  # its limit: so many bytes, plus so many times the largest tensor
    rounds: int | None = None  # where one is too long to repeat

    @property
    def name(self):
        return "/".join(filter(None, (self.group, self.size, self.case.name, self.target, self.via)))


def every_row():
    """The smaller inputs come first."""
    yield Row("help", "tiny", _CORPUS, contenders.HELP, (contenders.IMPORTS,), 1.5)
    serial = Contender(commands := tuple(corpus.publish_commands()), 3.5 * len(commands))
    yield Row("mirror", "tiny", _CORPUS, contenders.MIRROR, (serial,), None, rounds=1)
    yield Row("mirror-again", "tiny", _CORPUS, contenders.MIRROR_AGAIN, (contenders.MIRROR,), None, rounds=1)
    for size in SIZES:
        for case in (case for case in SOURCES + LAYOUTS if size in case.sizes):
            yield from _conversions(case, size) if size in _FLOORS else ()
            yield from _others(case, size)


def _conversions(case, size):
    shape = SIZES[size]
    group, floor = "convert" if case in SOURCES else "layout", contenders.floor(case, shape)
    for target in case.targets:
        does_more = target in ("gluonnlp", "lightseq") or case.recipe.startswith("tfhub")
        for via in ("cli", "api") if size != "llama-8b" else ("cli",):
            ours = contenders.convert(case, shape, target, via)
            yield Row(group, size, case, ours, (floor,), _FLOORS[size][does_more], target, via, (200e6, 3))


def _others(case, size):
    shape = SIZES[size]
    if size == "base" and case.name == "hf-bart":
        for target in case.targets:
            ours = contenders.convert(case, shape, target)
            yield Row("peer", size, case, ours, (contenders.CTRANSLATE2,), 0.25, target)
    if size == "base" and case in SOURCES:
        beside = (contenders.load(case, shape), *[contenders.GRAPH] * (case.name == "tfhub-bert"))
        for target in case.targets:
            yield Row("verify", size, case, contenders.convert(case, shape, target, verify=True), beside, 1.3, target)
    if size == "1gb":
        beside = (contenders.convert_then_upload(case, shape),)
        yield Row("publish", size, case, contenders.publish(case, shape), beside, 1)
    if size == "large" and "dtype" not in case.options:
        yield Row("inspect", size, case, contenders.inspect(case, shape), (contenders.IMPORTS,), 3)
    if size == "llama-8b":
        ours = contenders.convert(case, shape, "transformers", verify=True)
        yield Row("verify", size, case, ours, (), None, "transformers", memory=(3e9, 0), rounds=1)
