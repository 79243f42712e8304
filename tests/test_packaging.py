"""hubconv as others install it: from its wheel or a git address, without extras, and away from the checkout."""

import ast
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import venv
import zipfile
from importlib.metadata import distribution, packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support.corpus import HEADS
from support.hub_client import assert_whole
from support.project import PROJECT, ROOT


def run(*words, **how):
    done = subprocess.run(words, capture_output=True, text=True, **how)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def needed(requirements):
    """The names of the distributions that pip installs for these, with their own requirements."""
    found, waiting = set(), [(text, ()) for text in requirements]
    while waiting:
        text, extras = waiting.pop()
        wanted = Requirement(text)
        applies = not wanted.marker or any(wanted.marker.evaluate({"extra": extra}) for extra in ("", *extras))
        if applies and (key := (canonicalize_name(wanted.name), frozenset(wanted.extras))) not in found:
            found.add(key)
            waiting += [(text, wanted.extras) for text in distribution(wanted.name).requires or []]
    return {name for name, _ in found}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The checkout as it stands, committed."""
    folder = tmp_path_factory.mktemp("project") / "hubconv"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*venv*", ".git", ".*_cache", "build", "*.egg-info"))
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "core.compression=0"]
    for words in (["init"], ["add", "--all"], ["commit", "--no-gpg-sign", "--no-verify", "--message=Add all"]):
        run(*git, *words, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def dist(repository):
    run(sys.executable, "-m", "build", "--no-isolation", repository)  # the wheel is built from the sdist
    return repository / "dist"


def test_the_wheel_has_every_file_of_the_package_and_neither_distribution_has_the_tests(repository, dist):
    files = run("git", "ls-files", "hubconv", "model_cards", cwd=repository).split()
    with tarfile.open(*dist.glob("*.tar.gz")) as sdist, zipfile.ZipFile(*dist.glob("*.whl")) as wheel:
        assert not [name for name in sdist.getnames() if "/tests" in name]
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert packed == {f"hubconv/{name.removeprefix('hubconv/')}" for name in files}


@pytest.mark.posix("links the dependencies into a new environment")
@pytest.mark.parametrize(("way", "target"), [("wheel", "transformers"), ("git", "lightseq")])
def test_it_publishes_with_only_what_it_declares(way, target, repository, dist, hub):
    venv.create(home := Path("env").absolute(), symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    libraries = map(distribution, needed(PROJECT["dependencies"]))
    tops = {file.parts[0]: library for library in libraries for file in library.files}
    for name in tops.keys() - {"..", "__pycache__"}:
        (site / name).symlink_to(tops[name].locate_file(name))
    if way == "git":
        building = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--wheel-dir", dist := Path()]
        run(sys.executable, "-m", "pip", "wheel", *building, f"git+{repository.as_uri()}")
    run(sys.executable, "-m", "pip", "--python", home / "bin/python", "install", "--no-index", *dist.glob("*.whl"))
    missing = "import importlib.util as u; print(*map(u.find_spec, ['pytest', 'tensorflow', 'distributed']))"
    assert run(home / "bin/python", "-c", missing) == "None None None\n"

    shutil.copy(HEADS.source, ".")
    shown = run(home / "bin/hubconv", "publish", "nemo-bert", "org/repo", "--to", target)
    assert shown.startswith("Verification passed")
    assert_whole(hub.repos["org/repo"].files)


def test_every_import_is_declared():
    """Also those that one conversion does not reach, and those that another library happens to bring."""
    nodes = [node for file in ROOT.glob("hubconv/**/*.py") for node in ast.walk(ast.parse(file.read_bytes()))]
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    imported = {module.partition(".")[0] for module in modules} - {"hubconv", *sys.stdlib_module_names}
    extras = PROJECT["optional-dependencies"]
    required = map(Requirement, [*PROJECT["dependencies"], *extras["tf"], *extras["dask"]])
    declared = {canonicalize_name(name) for wanted in required for name in (wanted.name, *wanted.extras)}
    providers = packages_distributions()
    assert [name for name in imported if not declared & set(map(canonicalize_name, providers[name]))] == []
