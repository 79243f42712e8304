"""A repository at one commit: its files, and the release among them."""

import hashlib
import io
import re
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import Path

from huggingface_hub import HfApi, get_session, hf_hub_url, hf_raise_for_status
from huggingface_hub.hf_api import RepoFile

from hubconv.containers.limits import MAX_TEXT
from hubconv.hub.client import headers_of
from hubconv.release.card import Card
from hubconv.release.documents import NotAReleaseError
from hubconv.release.loadable import is_loaded
from hubconv.release.release import LICENSE, PAPERS, README, SUMS, Release

Content = Path | bytes
Stamp = tuple[int, int, int]

SIGNATURE = "Verified and pushed by hubconv."  # the description of its commits

_WEIGHTS = re.compile(r".*\.(safetensors|bin|pt|pth|ckpt|nemo|h5|hdf5|keras|msgpack|onnx|gguf|pb|tflite|params|npz)")


class Snapshot:
    def __init__(self, api: HfApi, repo: str, commit: str) -> None:
        self._api, self._repo, self.commit = api, repo, commit
        entries = api.list_repo_tree(repo, revision=commit, recursive=True)
        self.files = {entry.path: entry for entry in entries if isinstance(entry, RepoFile)}
        self._read: dict[str, bytes] = {}

    def read(self, name: str) -> bytes | None:
        if name not in self.files or self.files[name].size > MAX_TEXT:
            return None
        if name not in self._read:
            url = hf_hub_url(self._repo, name, revision=self.commit, endpoint=self._api.endpoint)
            response = get_session().get(url, headers=headers_of(self._api), follow_redirects=True)
            hf_raise_for_status(response)
            self._read[name] = response.content
        return self._read[name]

    @cached_property
    def release(self) -> Release | None:
        try:
            return Release.read(self._repo, self.read)
        except NotAReleaseError:
            return None

    @property
    def card(self) -> Card:
        return self.release.card if self.release else Card.parse(self.read(README) or b"", None)

    @cached_property
    def foreign(self) -> list[str]:
        """The files of a model that hubconv did not put here, or that somebody has changed since."""
        if self.release:
            ours = self.release.model_files
            return [
                name for name in self.files if self._is_changed(name, ours) or (name not in ours and is_loaded(name))
            ]
        in_the_way = set(PAPERS) - {README, LICENSE}
        return [name for name in self.files if is_loaded(name) or _WEIGHTS.fullmatch(name) or name in in_the_way]

    def holds(self, name: str, content: Content, sha256: str) -> bool:
        """Compares without downloading, by whichever hash the Hub keeps for the file."""
        entry = self.files.get(name)
        size = size_of(content)
        if entry is None or entry.size != size:
            return False
        if entry.lfs:
            return entry.lfs.sha256 == sha256
        if entry.xet_hash and isinstance(content, Path):
            return entry.xet_hash == _xet_hash(content, stamp(content))
        if entry.xet_hash:
            return self.read(name) == content
        blob = hashlib.new("sha1" if len(entry.blob_id) == 40 else "sha256", b"blob %d\0" % size)
        with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
            return hashlib.file_digest(file, lambda: blob).hexdigest() == entry.blob_id

    def _is_changed(self, name: str, digests: dict[str, str]) -> bool:
        entry = self.files[name]
        if name not in digests:
            return False
        if entry.xet_hash and not entry.lfs:
            return name not in self._as_released or self._as_released[name].xet_hash != entry.xet_hash
        return digests[name] != (entry.lfs.sha256 if entry.lfs else hashlib.sha256(self.read(name) or b"").hexdigest())

    @cached_property
    def _as_released(self) -> dict[str, RepoFile]:
        """The files when the release was pushed. Xet V2 keeps no SHA-256, so only the history shows a later change."""
        files = self.files
        history = self._api.list_repo_commits(self._repo, revision=self.commit)
        for commit, parent in pairwise(history):
            if SIGNATURE in commit.message:
                break
            earlier = Snapshot(self._api, self._repo, parent.commit_id).files
            if SUMS not in earlier or earlier[SUMS].blob_id != files[SUMS].blob_id:
                break
            files = earlier
        return files


def size_of(content: Content) -> int:
    return len(content) if isinstance(content, bytes) else content.stat().st_size


def stamp(path: Path) -> Stamp:
    """Changes when the file does."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


@lru_cache(maxsize=1024)
def _xet_hash(path: Path, version: Stamp) -> str:
    """A push compares a file several times, and each would read all of it."""
    from hf_xet import hash_files

    return str(hash_files([str(path)])[0].hash)
