"""What is timed. A command runs beside the folder `source`, and writes into `out`."""

from pathlib import Path
from typing import NamedTuple

Command = tuple[str, ...]
_BASELINES = Path(__file__).parent / "baselines"


class Contender(NamedTuple):
    commands: tuple[Command, ...]  # their times add up
    estimate: float  # seconds
    before: tuple[Command, ...] = ()  # not timed


def one(estimate, *words):
    return Contender((tuple(map(str, words)),), estimate)


def flags(options):
    return [f"--{key.replace('_', '-')}" + f"={value}" * (value is not True) for key, value in options.items()]


def convert(case, shape, target, via="cli", verify=False):
    options = {**case.options, "to": target, "out": "out", "license": "mit"}
    options |= {} if verify else {"no_verify": True}
    estimate = 0.25 + shape.gigabytes * (1.5 + 4 * ("gzip" in case.how)) + verify * (1 + 10 * shape.gigabytes)
    if via == "api":
        call = f"hubconv.convert({case.recipe!r}, source={case.path!r}, **{options!r})"
        return one(estimate, "python", "-c", f"import hubconv; {call}")
    return one(estimate, "hubconv", "convert", case.recipe, "--from", case.path, *flags(options))


def inspect(case, shape):
    return one(0.4 + 3 * shape.gigabytes * ("gzip" in case.how), "hubconv", "inspect", case.path, *flags(case.options))


def publish(case, shape):
    estimate = convert(case, shape, "transformers", verify=True).estimate + 4 * shape.gigabytes
    return one(estimate, "hubconv", "publish", case.recipe, "org/model", "--from", case.path, "--license=mit")


def convert_then_upload(case, shape):
    converting = convert(case, shape, "transformers", verify=True)
    commands = (*converting.commands, ("hf", "upload", "org/model", "out"))
    return Contender(commands, converting.estimate + 5 * shape.gigabytes)


def floor(case, shape):
    packed = "gzip" in case.how
    estimate = 0.03 + shape.gigabytes * (1.8 + 5 * packed)
    return one(estimate, "python", _BASELINES / "floor.py", "source", "out", *["--gzip"] * packed)


def load(case, shape):
    loading = one(5, "python", _BASELINES / "load.py", "out")
    return loading._replace(before=convert(case, shape, "transformers").commands)


GRAPH = one(4, "python", _BASELINES / "graph.py", "source")
CTRANSLATE2 = one(5, "ct2-transformers-converter", "--model", "source", "--output_dir", "out")
IMPORTS = one(0.12, "python", "-c", "import numpy, typer")
HELP = one(0.15, "hubconv", "--help")
MIRROR = one(15, "hubconv", "mirror", "hubconv.toml", "--jobs", "2")
MIRROR_AGAIN = MIRROR._replace(before=MIRROR.commands)
