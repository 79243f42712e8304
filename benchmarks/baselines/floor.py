"""One thread hashes each file of a folder, copies it and hashes the copy. A gzip file is copied by decompressing it."""

import gzip
import hashlib
import shutil
import sys
from pathlib import Path


def sha256(path):
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


source, out = map(Path, sys.argv[1:3])
out.mkdir()
for index, path in enumerate(path for path in source.rglob("*") if path.is_file()):
    sha256(path)
    copy = out / str(index)
    if "--gzip" in sys.argv:
        with gzip.open(path) as packed, copy.open("wb") as plain:
            shutil.copyfileobj(packed, plain, 2**20)
    else:
        shutil.copyfile(path, copy)
    sha256(copy)
