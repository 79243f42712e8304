"""Where hubconv keeps files between runs."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

GATE = ".hubconv.lock"  # held while a claim is made, and while the cache is cleared


def cache_folder() -> Path:
    if chosen := os.environ.get("HUBCONV_CACHE"):
        return Path(chosen).expanduser().resolve()
    from huggingface_hub.constants import HF_HOME

    return Path(HF_HOME, "hubconv").resolve()


def download_folder(name: str) -> Path:
    return cache_folder() / "downloads" / name


def release_folder(repo: str, branch: str) -> Path:
    """Where `publish` keeps a release until it is pushed."""
    return cache_folder() / "releases" / f"{repo.replace('/', '--')}@{quote(branch, safe='')}"


def pushed_card(folder: Path, repo: str, branch: str) -> Path:
    """Where a copy of a folder's card is kept, as it was when that folder was last pushed to that branch."""
    return cache_folder() / "cards" / hashlib.sha256(repr((folder.resolve(), repo, branch)).encode()).hexdigest()


@contextmanager
def in_use() -> Iterator[None]:
    """Keeps `hubconv cache --clear` away. A lock ends with its process, so a kill leaves none behind."""
    from filelock import FileLock

    claim = cache_folder() / f".hubconv-{os.urandom(8).hex()}.claim"
    with ExitStack() as stack:
        with suppress(OSError):  # a cache that cannot be written cannot be cleared either
            claim.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(claim.with_name(GATE)):
                stack.callback(claim.unlink, missing_ok=True)  # once it is closed, as Windows demands
                stack.enter_context(FileLock(claim))
        yield
