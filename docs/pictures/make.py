"""Makes the README's pictures: publishes a checkpoint to the tests' Hub, and keeps the terminal and the card.

Usage: python docs/pictures/make.py bert.nemo. It needs Chromium on the PATH.
"""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from io import StringIO
from pathlib import Path

from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from rich.console import Console
from rich.text import Text

HERE = Path(__file__).absolute().parent
sys.path.insert(0, str(HERE.parents[1] / "tests"))
from support.hub import WRITER, Hub  # noqa: E402

COMMAND = "hubconv publish nemo-bert org/bert-base --license apache-2.0"
ERASED_BAR = re.compile(r"\x1b\[\?25l.*?\x1b\[1A\x1b\[2K", re.DOTALL)
# rich's own frame loads a font from the web.
FRAME = """\
<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}">
<style>
.screen {{ font: {char_height}px monospace; }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g class="screen" transform="translate({terminal_x}, {terminal_y})">{matrix}</g>
</svg>
"""
PAGE = """\
<meta charset="utf-8">
<style>
body {{ font: 15px/1.45 sans-serif; color: #1f2937; margin: 24px; columns: 2; column-gap: 48px; }}
h1 {{ margin-top: 0; }}
h2, h3 {{ break-after: avoid; }}
table {{ border-collapse: collapse; font-size: 13px; margin: 12px 0; break-inside: avoid; }}
td, th {{ border-bottom: 1px solid #e5e7eb; padding: 3px 10px 3px 0; text-align: left; }}
code {{ font-size: 12px; overflow-wrap: anywhere; }}
pre {{ background: #f3f4f6; border-radius: 6px; padding: 10px; white-space: pre-wrap; break-inside: avoid; }}
img {{ max-width: 100%; }}
</style>
{}
"""


def record(folder: Path, hub: Hub) -> str:
    """What the command leaves on a terminal."""
    settings = {"HF_ENDPOINT": hub.url, "HF_TOKEN": WRITER, "HF_HOME": str(folder / "cache"), "TERM": "xterm"}
    environment = os.environ | settings | {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    ours, theirs = os.openpty()
    process = subprocess.Popen(COMMAND.split(), cwd=folder, env=environment, stdout=theirs, stderr=theirs)
    os.close(theirs)
    sent = b""
    with suppress(OSError):  # how a terminal says that it is at its end
        while block := os.read(ours, 4096):
            sent += block
    shown = ERASED_BAR.sub("", sent.decode()).replace("\r\n", "\n").strip()
    if process.wait():
        sys.exit(shown)
    return shown


def draw_terminal(shown: str) -> None:
    console = Console(record=True, width=100, file=StringIO())
    console.print(Text(f"$ {COMMAND}", style="bold"), Text.from_ansi(shown), sep="\n")
    console.save_svg(str(HERE / "publish.svg"), title="", code_format=FRAME, unique_id="run")


def draw_card(folder: Path, files: dict[str, bytes]) -> None:
    card = MarkdownIt().enable("table").render(ModelCard(files["README.md"].decode()).text)
    (folder / "card.html").write_text(PAGE.format(card), encoding="utf-8")
    (folder / "verification.svg").write_bytes(files["verification.svg"])
    browser = ["chromium", "--headless", "--disable-gpu", "--hide-scrollbars", f"--user-data-dir={folder / 'browser'}"]
    offline = ["--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    picture = ["--window-size=1400,1000", f"--screenshot={HERE / 'card.png'}", (folder / "card.html").as_uri()]
    subprocess.run([*browser, *offline, "--disable-quic", *as_root, *picture], check=True, capture_output=True)


if __name__ == "__main__":
    checkpoint, hub = Path(sys.argv[1]).absolute(), Hub()
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / checkpoint.name).symlink_to(checkpoint)
        draw_terminal(record(Path(name), hub))
        draw_card(Path(name), hub.repos["org/bert-base"].files)
