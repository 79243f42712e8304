"""A repository on the Hub, pinned to one commit. Its folders exist at once, and each file when it is asked for."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from huggingface_hub import constants

from hubconv.errors import parsing
from hubconv.progress import log
from hubconv.pull import web
from hubconv.pull.address import DownloadError, Located, MissingError, Recorded, UnreachableError
from hubconv.pull.download import Download
from hubconv.pull.store import Entry, Note, digest_of

_KIND = r"(?:(?P<kind>model|dataset|space)s/)?"
_NAME = r"\w[\w.-]*"
_REVISION = r"(?P<revision>refs/(?:pr|convert)/[^/]+|[^/]+)"
_URI = re.compile(rf"hf://{_KIND}(?P<repo>{_NAME}(?:/{_NAME})?)(?:@{_REVISION})?(?:/(?P<path>.*))?", re.ASCII)
_PAGE = re.compile(
    rf"{_KIND}(?P<repo>{_NAME}/{_NAME})(?:/(?:resolve|blob|tree)/{_REVISION}(?:/(?P<path>[^?]*))?)?/?(?:\?.*)?",
    re.ASCII,
)
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_ADVICE = "If it is private or gated, set HF_TOKEN or run `hf auth login`."


class Name(NamedTuple):
    kind: str
    repo: str
    revision: str

    @property
    def entry(self) -> Entry:
        """Its place in the cache, which all revisions share."""
        return Entry.of(constants.ENDPOINT, self.kind, self.repo)


def parse(address: str) -> tuple[Name, str] | None:
    """The repository and the path in it, of an hf:// address or one of the Hub's pages."""
    if address.startswith("hf://"):
        if not (match := _URI.fullmatch(address)):
            raise DownloadError("Write a Hub address as hf://ORG/NAME[@REVISION][/PATH].")
        path = match["path"] or ""
    else:
        rest = re.sub(rf"^({re.escape(constants.ENDPOINT)}|https://(huggingface|hf)\.co)/", "", address)
        if not (match := _PAGE.fullmatch(rest)):
            return None
        path = unquote(match["path"] or "")
    return Name(match["kind"] or "model", match["repo"], unquote(match["revision"] or "main")), path.strip("/")


class Repository:
    def __init__(self, name: Name, token: str | None, recorded: Recorded | None) -> None:
        self._name, self._token, self._recorded = name, token, recorded
        self._entry = name.entry
        self._shared = Path(constants.HF_HUB_CACHE, f"{name.kind}s--{name.repo.replace('/', '--')}")
        listing = self._pin()
        self.commit: str = listing["commit"]
        self._hashes: dict[str, str | None] = listing["files"]
        self._is_restricted: bool = listing["is_restricted"]
        self._id = ("" if name.kind == "model" else f"{name.kind}s/") + listing["id"]
        self.root = self._entry.folder / self.commit / name.repo.rpartition("/")[2]
        self._names = digest_of(sorted(self._hashes))
        self.files = {self.root / file for file in self._hashes}
        for folder in {self.root, *(file.parent for file in self.files)}:
            folder.mkdir(parents=True, exist_ok=True)

    def locate(self, path: Path) -> Located:
        """A folder, or a file, which is downloaded now."""
        file = path.relative_to(self.root).as_posix()
        address = f"hf://{self._id}@{self.commit}" + ("" if path == self.root else f"/{file}")
        if path not in self.files and not any(path in other.parents for other in self.files):
            raise MissingError(f"{self.root.name} has no {file} at the revision {self._name.revision}.")
        note = self._fetch(file, path) if path in self.files else {}
        is_private = self._is_restricted or note.get("signed_in", False)
        return Located(path, None if is_private else address, is_private, note.get("sha256"), self.version(path))

    def version(self, path: Path) -> str:
        """A file's place, and the names of all others: a new one could change which are read."""
        return digest_of(self._names, path.relative_to(self.root).as_posix())

    def listed_sha256(self, path: Path) -> str | None:
        return self._hashes[path.relative_to(self.root).as_posix()]

    def _fetch(self, file: str, path: Path) -> Note:
        def check(sha256: str) -> None:
            if self._hashes[file] not in (None, sha256):
                raise DownloadError(f"{file} does not have the SHA-256 that the Hub lists. Run the command again.")

        topic, shared = f"{self.commit}/{file}", self._shared / "snapshots" / self.commit / file
        if shared.is_file():
            note = self._entry.kept(topic) or self._entry.assemble(topic, [shared], path)
            if self._hashes[file] in (None, note["sha256"]):
                return note
            path.unlink()
        request = self._request(f"{self._id}/resolve/{self.commit}/{quote(file)}", file)
        return Download(request, self._entry, topic, path).fetch(check=check)

    def _pin(self) -> Note:
        _, repo, revision = self._name
        known = self._entry.read(f"@{revision}")
        if known.get("commit") == revision and not known["is_restricted"]:
            return known
        fallback = known or self._in_shared_cache()
        try:
            listing = web.retrying(repo, self._list, has_copy=bool(fallback))
        except UnreachableError:
            if not fallback:
                raise
            if fallback["commit"] != revision:
                log.warning("Using the cached %s. The Hub could not be asked for a later one.", repo.split("/")[-1])
            return fallback
        with self._entry.locked("@", repo):
            for key in (revision, listing["commit"]):
                self._entry.write(f"@{key}", listing)
            self._entry.write("title", {"title": repo.split("/")[-1] if listing["is_restricted"] else f"hf://{repo}"})
        return listing

    def _list(self) -> Note:
        kind, repo, revision = self._name
        title = repo if revision == "main" else f"{repo}@{revision}"
        route = f"api/{kind}s/{repo}/revision/{quote(revision, safe='')}?blobs=true"
        info, signed_in = web.ask(self._request(route, title))
        with parsing(f"The Hub's answer about {title}", "a list of files", DownloadError):
            files = {item["rfilename"]: (item.get("lfs") or {}).get("sha256") for item in info["siblings"]}
            leaving = (Path(file).drive or {"", ".."} & {*re.split(r"[/\\]", file)} for file in files)
            if not _COMMIT.fullmatch(info["sha"]) or any(leaving):
                raise ValueError("a name would leave the cache")
        is_restricted = bool(signed_in or info.get("gated") or info.get("private"))
        return {"id": info.get("id", repo), "commit": info["sha"], "files": files, "is_restricted": is_restricted}

    def _in_shared_cache(self) -> Note:
        """What huggingface_hub has downloaded of it. That does not say whether a token was needed, so one may have."""
        ref = self._shared / "refs" / quote(self._name.revision).replace("..", "")
        commit = ref.read_text().strip() if ref.is_file() else self._name.revision
        if not _COMMIT.fullmatch(commit) or not (folder := self._shared / "snapshots" / commit).is_dir():
            return {}
        files = {path.relative_to(folder).as_posix(): None for path in folder.rglob("*") if path.is_file()}
        return {"id": self._name.repo, "commit": commit, "files": files, "is_restricted": bool(self._find_token())}

    def _request(self, route: str, name: str) -> web.Request:
        def signed_in() -> web.Request | None:
            token = self._find_token()
            return replace(request, headers={"Authorization": f"Bearer {token}"}) if token else None

        request = web.Request(f"{constants.ENDPOINT}/{route}", name, {}, signed_in, _ADVICE, self._recorded)
        return request

    def _find_token(self) -> str | None:
        from huggingface_hub import get_token

        # Under trusted publishing, get_token() gives one that is good for the target repository alone.
        stored = os.environ.get("HF_TOKEN") if os.environ.get("HF_OIDC_RESOURCE") else None
        with parsing("The Hub's token", "available", DownloadError):
            return self._token or stored or get_token()
