"""A temporary folder of chosen files, for a runner that can only be given a folder."""

import os
import tempfile
from pathlib import Path

from hubconv.containers.blob import Blob
from hubconv.containers.disk import cut
from hubconv.containers.stream import Stream
from hubconv.errors import needing_temporary_room
from hubconv.source import Source


def scratch_folder(source: Source, files: dict[str, Blob | Stream]) -> Path:
    """Whole files on disk are linked, not copied. The folder lasts as long as the source is open."""
    folder = Path(source.closing.enter_context(tempfile.TemporaryDirectory(prefix="hubconv-")))
    for name, content in files.items():
        if isinstance(content, Blob) and name.endswith((".txt", ".json")):  # libraries take no BOM, no blank last line
            content = Stream.of("".join(f"{line}\n" for line in content.lines()).encode())
        (path := folder / name).parent.mkdir(exist_ok=True)
        whole = content.file if isinstance(content, Blob) and os.name != "nt" else None  # Windows restricts links
        if isinstance(whole, Path) and content.size == whole.stat().st_size:
            path.symlink_to(whole.absolute())
        else:
            with needing_temporary_room(name), path.open("wb") as file:
                file.writelines(piece for block in content.blocks() for piece in cut(block))
    return folder
