"""Every source of the corpus as plain files, to be changed and packed again."""

import io
import tarfile
import zipfile
from functools import cache
from pathlib import Path, PurePosixPath

import hubconv
from support.corpus import Case, cases

PAPERS = {"README.md", "SHA256SUMS", "provenance.json", "verification.json", "verification.svg"}
_TEXT = (".txt", ".json", ".yaml", ".yml", ".bpe", "bpecodes", ".opt", ".dict", ".zarray")


class Sample:
    def __init__(self, name, recipe, folder, assets=()):
        """`assets` are the files that options name."""
        self.name, self.recipe, self.folder, self.assets = name, recipe, folder, dict(assets)

    def __str__(self):
        return self.name

    def files(self):
        """With the members of an archive in its place."""
        found = {}
        for path in sorted(path for path in self.folder.rglob("*") if path.is_file()):
            if path.name.endswith((".nemo", ".tar.gz")):
                with tarfile.open(path) as tar:
                    found |= {str(PurePosixPath(m.name)): tar.extractfile(m).read() for m in tar if m.isfile()}
            else:
                found[path.relative_to(self.folder).as_posix()] = path.read_bytes()
        return found

    def options(self, source):
        """Those of the case. A file that the folder `source` has a copy of is taken from there."""
        copies = {
            option: Path(source, path.relative_to(self.folder))
            for option, path in self.assets.items()
            if path.is_relative_to(self.folder)
        }
        return self.assets | {option: copy for option, copy in copies.items() if copy.exists()}

    def convert(self, source, **options):
        """The model's and the tokenizer's files."""
        options = {"out": "out", "to": "transformers", "no_verify": True, **self.options(source), **options}
        result = hubconv.convert(self.recipe, source=source, **options)
        return {name: (result.folder / name).read_bytes() for name in result.files if name not in PAPERS}

    @cache  # noqa: B019 - samples last as long as the tests
    def clean(self):
        return self.convert(self.folder, out="clean")


def is_text(name):
    return name.endswith(_TEXT)


def write(files, folder):
    for name, content in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return Path(folder)


def tarred(files, mode="w"):
    """A `str` in place of a file's bytes makes a link to it."""
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode=mode) as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def zipped(files, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = (0o120777 if isinstance(content, str) else 0o100644) << 16
            archive.writestr(member, content, method, compresslevel=1)
    return packed.getvalue()


def _toolkit(toolkit, case, **assets):
    folder = Case(case).folder
    paths = {option: folder / "source" / name for option, name in assets.items()}
    return Sample(f"{toolkit}-{case.partition('-')[2]}", "auto", folder / "targets" / toolkit, paths)


SAMPLES = [Sample(case.name, case.recipe, case.folder / "source", case.assets) for case in cases("")]
SAMPLES += [
    _toolkit("gluonnlp", "tfhub-tf1-bert-uncased"),
    _toolkit("gluonnlp", "tfhub-tf2-albert-v1"),
    _toolkit("parlai", "fairseq-prenorm-model-parallel"),
    _toolkit("parlai", "fairseq-bart-args-fp16", vocab="encoder.json", merges="vocab.bpe"),
]


def sample(name):
    return next(sample for sample in SAMPLES if sample.name == name)
