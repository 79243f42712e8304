"""What the Hub on loopback holds: repositories, their commits and their pull requests."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from itertools import count

_serial = count()
XET_HASHES = {}  # by content, as clients have named it


class Refusal(Exception):
    def __init__(self, status, message, code=None, **body):
        self.status, self.body = status, {"error": message, **body}
        self.headers = {"X-Error-Message": message} | ({"X-Error-Code": code} if code else {})


@lru_cache(maxsize=1)
def sha256_of(content):
    """The real Hub hashes a large file once, as it arrives, and not again for each listing."""
    return hashlib.sha256(content).hexdigest()


def is_large(path, size):
    return path.endswith((".safetensors", ".bin", ".nemo")) or size > 10**7


@dataclass
class Commit:
    files: dict
    title: str
    parent: "Commit | None"
    id: str
    message: str = ""


@dataclass
class Pull:
    title: str
    base: str
    author: str  # a token
    is_open: bool = True


class Repo:
    def __init__(self, private=False, xet_v2=False, git_hash="sha1"):
        self.private, self.xet_v2, self.git_hash = private, xet_v2, git_hash
        self.commits, self.tags = [], {}
        self.pulls, self.discussions = {}, {}  # the head of each pull request, and the rest of it, by its ref
        self.branches = {"main": self.commit({".gitattributes": b"*.safetensors filter=lfs\n"}, "initial commit", None)}

    @property
    def files(self):
        return self.branches["main"].files

    def at(self, revision):
        known = {commit.id: commit for commit in self.commits} | self.tags | self.pulls | self.branches
        if revision not in known:
            raise Refusal(404, f"Invalid rev id: {revision}", "RevisionNotFound")
        return known[revision]

    def commit(self, files, title, parent, message=""):
        self.commits.append(Commit(files, title, parent, self._id(str(next(_serial)).encode()), message))
        return self.commits[-1]

    def edit(self, files, branch="main", author=None):
        """A commit made by hand, as a pull request if it has an author. A content of None deletes the file."""
        merged = {path: content for path, content in (self.at(branch).files | files).items() if content is not None}
        commit = self.commit(merged, "by hand", self.at(branch))
        if author:
            self.open_pull(commit, branch, author)
        else:
            self.branches[branch] = commit

    def open_pull(self, commit, base, author):
        ref = f"refs/pr/{len(self.pulls) + 1}"
        self.pulls[ref], self.discussions[ref] = commit, Pull(commit.title, base, author)
        return len(self.pulls)

    def entry(self, path, content):
        found = {"type": "file", "path": path, "size": len(content)}
        if not is_large(path, len(content)):
            return found | {"oid": self._id(b"blob %d\0" % len(content) + content)}
        digest = sha256_of(content)
        found["oid"] = self._id(digest.encode())
        if self.xet_v2:
            return found | {"xetHash": XET_HASHES.get(content, digest[::-1])}
        return found | {"lfs": {"oid": digest, "size": len(content), "pointerSize": 130}}

    def _id(self, content):
        return hashlib.new(self.git_hash, content).hexdigest()
