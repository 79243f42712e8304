"""Tar and zip archives as mappings from member names to blobs. No name is ever used as a path."""

import bz2
import lzma
import posixpath
import stat
import struct
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from isal import igzip

from hubconv.containers.blob import Blob
from hubconv.containers.disk import WRITE_SIZE
from hubconv.containers.limits import MAX_MEMBERS, MAX_NAME
from hubconv.containers.unpacking import Unpacked
from hubconv.errors import HubconvError, parsing
from hubconv.progress import Advance, step

ARCHIVES = (".nemo", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".zip")
_MOST_LINKS = 40  # in a row, as on Linux
_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {b"\x1f\x8b": igzip.open, b"BZh": bz2.open, b"\xfd7zX": lzma.open}


class _MissingError(HubconvError, KeyError):
    __str__ = Exception.__str__  # KeyError's own would put the message in quotes


class Tree(Mapping[str, Blob]):
    """Files by relative name. Each is opened when first asked for."""

    def __init__(self, name: str, openers: Mapping[str, Callable[[], Blob]]) -> None:
        self.name, self._openers, self._opened = name, openers, dict[str, Blob]()

    def __getitem__(self, member: str) -> Blob:
        if member not in self._openers:
            raise _MissingError(f"{self.name} lacks {member}.")
        if member not in self._opened:
            self._opened[member] = self._openers[member]()
        return self._opened[member]

    def __contains__(self, member: object) -> bool:
        return member in self._openers

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._openers))

    def __len__(self) -> int:
        return len(self._openers)

    def under(self, folder: str) -> Tree:
        if folder in ("", "."):
            return self
        prefix = folder + "/"
        inside = (name for name in self._openers if name.startswith(prefix))
        return Tree(f"{self.name}/{folder}", {name[len(prefix) :]: partial(self.__getitem__, name) for name in inside})


class Zip(Tree):
    def __init__(self, name: str, openers: Mapping[str, Callable[[], Blob]], sizes: Mapping[str, int]) -> None:
        super().__init__(name, openers)
        self.sizes = sizes  # known without opening a member


def is_litter(name: str) -> bool:
    """What macOS adds to the archives and folders that it touches."""
    return any(part.startswith("._") or part in ("__MACOSX", ".DS_Store") for part in name.split("/"))


def is_archive(path: Path) -> bool:
    """By its name, or since a download may have no ending, by its first bytes. A zip of weights is none."""
    if path.name.endswith(ARCHIVES) or not path.is_file():
        return path.name.endswith(ARCHIVES)
    start = Blob.of(path).head(512)
    first_name = start[30:][: int.from_bytes(start[26:28], "little")]  # what follows it may be an inner zip
    is_torch = first_name.endswith((b"/data.pkl", b"/version")) and b"/data.pkl" in start
    is_zip = start.startswith(b"PK\x03\x04") and not is_torch and path.suffix not in (".pt", ".params")
    return is_zip or start.startswith(tuple(_UNPACKERS)) or start[257:262] == b"ustar"


def open_archive(blob: Blob) -> Tree:
    blob.check_is_no_placeholder()
    if not (magic := blob.head(4)):
        raise HubconvError(f"{blob.name} is cut off: it is empty.")
    if unpacker := next((unpacker for start, unpacker in _UNPACKERS.items() if magic.startswith(start)), None):
        with parsing(blob.name, "an archive"), blob.open() as packed, step(f"Unpacking {blob.name}", blob.size) as go:
            blob = Unpacked(blob).add(blob.name, _counted(unpacker(packed), packed, go), blob.size / blob.expansion)
    return open_zip(blob) if magic == b"PK\x03\x04" else _open_tar(blob)


def open_zip(blob: Blob) -> Zip:
    unpacked = Unpacked(blob)

    def member(entry: zipfile.ZipInfo) -> Blob:
        name = f"{blob.name}/{_plain(entry.filename)}"
        with parsing(name, "a zip member"):
            if entry.flag_bits & 1:
                raise HubconvError(f"{name} is encrypted. Unpack the archive, and name the folder.")
            lengths = struct.unpack("<HH", blob.part(entry.header_offset + 26, 4).view())
            raw = partial(blob.part, entry.header_offset + 30 + sum(lengths))
            if entry.compress_type == zipfile.ZIP_STORED:
                return raw(entry.file_size, name, entry.CRC or None)  # torch can be told to write 0 for a checksum
            # Early releases of Python 3.14 bound only what deflate makes of one read.
            is_bzip2 = entry.compress_type == zipfile.ZIP_BZIP2
            count = 4096 if entry.compress_type in (zipfile.ZIP_LZMA, zipfile.ZIP_ZSTANDARD) else WRITE_SIZE
            with bz2.open(raw(entry.compress_size).open()) if is_bzip2 else archive.open(entry) as file:
                content = unpacked.add(name, iter(partial(file.read, count), b""), entry.compress_size / blob.expansion)
            if content.size != entry.file_size:
                raise ValueError("it has another size than the archive says")
            return content

    with parsing(blob.name, "a zip archive"):
        archive = zipfile.ZipFile(blob.open())
        if min(
            (entry.header_offset for entry in archive.infolist()), default=0
        ):  # zipfile has found an inner zip's end
            raise ValueError("its list of members is missing")
        files = {_plain(entry.filename): entry for entry in archive.infolist() if entry.filename[-1:] not in "/\\"}
        _check_count(blob, len(files))
        for name, entry in files.items():
            if (entry.compress_size if entry.compress_type else entry.file_size) > blob.size:
                raise ValueError(f"{name} claims more bytes than the whole archive has")
        unpacked.check(sum(entry.file_size for entry in files.values()))
        members = {name: cache(partial(member, entry)) for name, entry in files.items()}
        linking = [name for name, entry in files.items() if stat.S_ISLNK(entry.external_attr >> 16)]
        links = {name: members.pop(name)().text(MAX_NAME) for name in linking}
    return Zip(blob.name, _openers(blob.name, members, links), {name: files[name].file_size for name in members})


def _open_tar(blob: Blob) -> Tree:
    members: dict[str, Callable[[], Blob]] = {}
    links: dict[str, str] = {}
    with parsing(blob.name, "a tar archive"), tarfile.open(fileobj=blob.open(), mode="r:") as archive:
        for count, entry in enumerate(archive, 1):
            _check_count(blob, count)
            name = _plain(entry.name)
            if entry.size < 0:  # tarfile would go back, and round and round
                raise ValueError(f"{name} has a negative size")
            if entry.issparse():
                raise HubconvError(f"{blob.name} holds {entry.name} as a sparse file. Unpack it, and name the folder.")
            if entry.isfile():
                members[name] = partial(blob.part, entry.offset_data, entry.size, f"{blob.name}/{name}")
            elif entry.islnk():
                members[name] = members[_plain(entry.linkname)]
            elif entry.issym():
                links[name] = entry.linkname
        # tarfile takes a cut or broken header for the end of the archive. The real end is a block of zeros.
        if any(blob.part(archive.offset, tarfile.BLOCKSIZE).view()):
            raise ValueError(f"a broken header at byte {archive.offset}")
    return Tree(blob.name, _openers(blob.name, members, links))


def _plain(name: str) -> str:
    """Without a leading ./, and with slashes where Windows has written backslashes."""
    if len(name) > MAX_NAME:
        raise ValueError(f"a name has more than {MAX_NAME} characters, which is the limit")
    return str(PurePosixPath(name.replace("\\", "/")))


def _check_count(blob: Blob, count: int) -> None:
    if count > MAX_MEMBERS:
        raise HubconvError(f"{blob.name} has more than {MAX_MEMBERS} members, which is the limit.")


def _openers(
    archive: str, members: Mapping[str, Callable[[], Blob]], links: Mapping[str, str]
) -> dict[str, Callable[[], Blob]]:
    def follow(link: str) -> Blob:
        name = link
        for _ in range(_MOST_LINKS):
            if name in links:
                name = posixpath.normpath(posixpath.join(posixpath.dirname(name), links[name]))
        if name not in members:
            raise HubconvError(
                f"{archive}/{link} is a link to {links[link]}, which is no file of the archive.\n"
                "Pack the files themselves, as `tar -h` does."
            )
        return replace(members[name](), name=f"{archive}/{link}")

    openers = {link: partial(follow, link) for link in links} | dict(members)
    for name in openers:
        if name.startswith("/") or ".." in name.split("/"):
            raise HubconvError(f"{archive} has a member whose name leaves the archive: {name!r}.")
    return {name: opener for name, opener in openers.items() if not is_litter(name)}


def _counted(plain: IO[bytes], packed: IO[bytes], advance: Advance) -> Iterator[bytes]:
    done = 0
    while block := plain.read(WRITE_SIZE):
        advance(packed.tell() - done)
        done = packed.tell()
        yield block
