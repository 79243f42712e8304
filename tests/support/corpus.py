"""The cases in tests/corpus."""

import json
from pathlib import Path

import hubconv

CORPUS = Path(__file__).parent.parent / "corpus"


class Case:
    def __init__(self, name):
        self.name, self.folder = name, CORPUS / name
        about = json.loads((self.folder / "case.json").read_bytes())
        self.about, self.recipe, pieces = about, about["recipe"], about["source"]
        self.source = self.folder / (pieces if isinstance(pieces, str) else pieces[0])  # one piece finds the others
        self.assets = {option: self.folder / path for option, path in about["assets"].items()}
        self.flags = [word for option, path in self.assets.items() for word in (f"--{option.replace('_', '-')}", path)]
        self.expected = self.folder / "expected.safetensors"
        self.tokens = json.loads((self.folder / "tokens.json").read_bytes())

    def __str__(self):
        return self.name

    def convert(self, out, **options):
        return hubconv.convert(self.recipe, **{"source": self.source, "out": out, **self.assets, **options})


def cases(prefix):
    return [Case(path.parent.name) for path in sorted(CORPUS.glob(f"{prefix}*/case.json"))]


CASES = cases("nemo-[mp]")  # the BERTs
DECODERS = cases("*-gpt-")
HEADS = Case("nemo-postln-heads")  # post-LN, every head, a packaged cased vocabulary
NAMED = Case("nemo-postln-e5")  # no heads; its tokenizer is only a name
