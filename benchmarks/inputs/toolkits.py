"""GluonNLP and ParlAI no longer install, so hubconv writes their files."""

import shutil

import hubconv
from benchmarks.inputs import transformers

_PAPERS = ("README.md", "SHA256SUMS", "checksums.txt", "provenance.json", "verification.*")


def gluonnlp(source, shape):
    return _converted(source, shape, transformers.bert, "gluonnlp")


def parlai(source, shape):
    return _converted(source, shape, transformers.bart, "parlai")


def _converted(source, shape, make, target):
    first = source.rename(source.with_name("transformers"))
    largest = make(first, shape)
    hubconv.convert("auto", source=first, to=target, out=source, no_verify=True, license="mit")
    shutil.rmtree(first)
    for path in [path for pattern in _PAPERS for path in source.glob(pattern)]:
        path.unlink()
    return largest
