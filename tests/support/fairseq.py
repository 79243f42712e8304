"""Variations on the corpus's fairseq checkpoints, saved again by the real torch."""

import pickle
import shutil
from pathlib import Path
from types import SimpleNamespace

import torch

import hubconv
from support.corpus import Case


class _Unpickler(pickle.Unpickler):
    """torch's `weights_only` refuses the format before 1.6, and fairseq is not installed for its meters."""

    def find_class(self, module, name):
        return type(name, (), {}) if module == "fairseq.meters" else super().find_class(module, name)


_PICKLE = SimpleNamespace(__name__="pickle", Unpickler=_Unpickler, load=pickle.load)


class Fairseq:
    """A copy of a case's source folder, at `run`."""

    def __init__(self, name):
        self.case = Case(f"fairseq-{name}")
        self.folder = shutil.copytree(self.case.source.parent, Path("run"))
        self.path = self.folder / self.case.source.name
        self.saved = torch.load(self.path, pickle_module=_PICKLE, weights_only=False)
        del self.saved["extra_state"]
        self.state = self.saved["model"]
        settings = self.saved["args"] or self.saved["cfg"]["model"]
        self.settings = settings if isinstance(settings, dict) else vars(settings)

    def save(self):
        torch.save(self.saved, self.path)
        return self.path

    def convert(self, **options):
        return hubconv.convert("fairseq", source=self.save(), out="out", **options)

    def without(self, part):
        for name in [name for name in self.state if part in name]:
            del self.state[name]

    def resize(self, rows):
        """Every matrix with a row for each token gets this many, and they are all the same one."""
        torch.manual_seed(0)
        names = [name for name in self.state if "embed_tokens" in name or "output_projection" in name]
        self.state |= dict.fromkeys(names, torch.cat([self.state[names[0]], 0.3 * torch.randn(rows, 32)])[:rows])

    def add_classifier(self, name, count):
        torch.manual_seed(0)
        shapes = {
            "dense.weight": (32, 32),
            "dense.bias": (32,),
            "out_proj.weight": (count, 32),
            "out_proj.bias": (count,),
        }
        head = {part: 0.3 * torch.randn(shape) for part, shape in shapes.items()}
        self.state |= {f"classification_heads.{name}.{part}": value for part, value in head.items()}
        return head


def write_dictionary(path, symbols):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes("".join(f"{symbol} 1\n" for symbol in symbols).encode())
