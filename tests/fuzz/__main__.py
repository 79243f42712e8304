"""Fuzzes one parser with atheris. From tests/: python -m fuzz TARGET [libFuzzer's options, as -max_total_time=60]"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["hubconv", "tarfile", "zipfile"]):
    from fuzz.targets import TARGETS

if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
    sys.exit(f"{__doc__}\nTargets: {', '.join(TARGETS)}")
target, folder = TARGETS[sys.argv[1]], Path(tempfile.mkdtemp(prefix="hubconv-fuzz-"))
for number, seed in enumerate(target.seeds()):
    (folder / f"seed-{number}").write_bytes(seed)
atheris.Setup([sys.argv[0], str(folder), f"-artifact_prefix={folder}/", "-timeout=20", *sys.argv[2:]], target.accepts)
atheris.Fuzz()
