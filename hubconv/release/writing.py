"""Writes a plan's files, and hashes them on the way."""

import hashlib
import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from hubconv.containers.disk import new_file
from hubconv.errors import HubconvError
from hubconv.formats.plan import Plan, Written
from hubconv.progress import human_size, step
from hubconv.release.feeding import Consumer, feed

_ROOM_FOR_PAPERS = 2**20


def write_plan(
    folder: Path, plan: Plan, title: str, is_read_next: bool = True
) -> tuple[dict[str, str], Mapping[str, str]]:
    """Returns each file's SHA-256, and what the card must know of their names."""
    files = plan.files
    total, free = sum(file.size for file in files.values()), shutil.disk_usage(folder).free
    if (needed := total + _ROOM_FOR_PAPERS) > free:
        raise HubconvError(f"The files need {human_size(needed)}, and the disk has {human_size(free)} free.")
    sha256, sha1 = ({name: hashlib.new(algorithm) for name in files} for algorithm in ("sha256", "sha1"))
    in_parts = [name for name, stream in files.items() if stream.parts]
    with step(title, total) as advance:
        for together in (*([name] for name in files if name not in in_parts), in_parts):
            with ExitStack() as stack:
                consumers: dict[str, list[Consumer]] = {}
                for name in together:
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    write = stack.enter_context(new_file(folder / name, files[name].size, is_read_next))
                    consumers[name] = [sha256[name].update, write, *([sha1[name].update] if plan.finish else [])]
                feed({name: files[name] for name in together}, consumers, advance)
    digests = {name: digest.hexdigest() for name, digest in sha256.items()}
    if not plan.finish:
        return digests, {}
    finish = plan.finish({name: Written(files[name].size, sha1[name].hexdigest()) for name in files})
    for old, new in finish.names.items():
        (folder / old).rename(folder / new)
        digests[new] = digests.pop(old)
    for name, content in finish.added.items():
        (folder / name).write_bytes(content)
        digests[name] = hashlib.sha256(content).hexdigest()
    return digests, finish.details
