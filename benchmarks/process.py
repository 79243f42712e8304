"""The time and the memory of a whole process, with all that it starts. This reads /proc, so it needs Linux."""

import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_INTERVAL = 0.025  # seconds between two samples


class Usage(NamedTuple):
    seconds: float
    cpu: float  # seconds, user and system; without any process that its parent did not wait for
    memory: int  # bytes


class FailedError(Exception):
    pass


def measure(command, folder, environment):
    """The command's program is one of this Python environment."""
    with tempfile.TemporaryFile() as noise:
        program, started, peak = Path(sys.executable).with_name(command[0]), time.perf_counter(), 0
        if not program.exists():
            raise FailedError(f"{command[0]} is not installed")
        process = subprocess.Popen([program, *command[1:]], cwd=folder, env=environment, stdout=noise, stderr=noise)
        with ThreadPoolExecutor(1) as waiter:
            ending = waiter.submit(os.wait4, process.pid, 0)
            while not wait([ending], _INTERVAL).done:
                peak = max(peak, _resident(process.pid))
        seconds = time.perf_counter() - started
        _, process.returncode, usage = ending.result()
        if process.returncode:
            noise.seek(0)
            raise FailedError(" ".join(noise.read().decode(errors="replace").split())[-400:] or "it was killed")
    return Usage(seconds, usage.ru_utime + usage.ru_stime, peak)


def _resident(root):
    """The sum over the tree. The kernel knows each process's own peak, which shows one that fell between samples."""
    total, highest, waiting = 0, 0, [str(root)]
    while waiting:
        folder = Path("/proc", waiting.pop())
        with suppress(OSError):  # it has just ended
            sizes = dict(re.findall(rb"Vm(RSS|HWM):\s*(\d+)", (folder / "status").read_bytes()))
            total, highest = total + int(sizes.get(b"RSS", 0)), max(highest, int(sizes.get(b"HWM", 0)))
            for thread in (folder / "task").iterdir():
                waiting += (thread / "children").read_text().split()
    return 1024 * max(total, highest)
