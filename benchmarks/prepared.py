"""One input on disk, for as long as it is needed."""

import json
import shutil
from contextlib import contextmanager
from importlib import import_module

from benchmarks.sizes import SIZES


@contextmanager
def prepared(case, size, root, keep):
    """Gives its folder and its measures. A kept input is used again."""
    folder = root / f"{size}-{case.input}"
    about = folder / "about.json"
    if not about.exists():
        shutil.rmtree(folder, ignore_errors=True)
        (source := folder / "source").mkdir(parents=True)
        module, function = case.maker.split(":")
        make = getattr(import_module(f"benchmarks.inputs.{module}"), function)
        largest = make(source, SIZES[size], **case.how)
        total = sum(path.stat().st_size for path in source.rglob("*") if path.is_file())
        about.write_text(json.dumps({"largest_tensor": largest, "source_bytes": total}))
    yield folder, json.loads(about.read_bytes())
    if not keep:
        shutil.rmtree(folder)
