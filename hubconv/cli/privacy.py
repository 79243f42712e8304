"""Messages and tracebacks get pasted into logs and bug reports, so nothing private stays in them."""

import os
import re
import sys
import traceback
from pathlib import Path

from hubconv.network import without_secrets
from hubconv.pull.address import DownloadError, is_secret

_SECRET_VARIABLE = re.compile(r"(HF|HUGGING_FACE|GH|GITHUB|KAGGLE|NGC|ACTIONS)_(\w+_)?(TOKEN|KEY)")
_SHORTEST_SECRET = 6  # a shorter one would match ordinary words


def discreet(text: str) -> str:
    """Without tokens, passwords and signatures, and with ~ for the home folder."""
    for secret in _known_secrets():
        text = text.replace(secret, "[hidden]")
    pieces = re.split(r"(https?://\S+)", text)
    text = "".join(piece if _is_public(piece) else without_secrets(piece) for piece in pieces)
    text = re.sub(r"(?<=[\w/])\?(?=\S*(?i:sig|token|key|credential)[\w-]*=)[^\s'\"]+", "", text)
    home = os.path.expanduser("~").rstrip(os.sep)  # noqa: PTH111 - Path.home() can raise
    return re.sub(rf"(?<![\w./-]){re.escape(home)}(?![\w-]|\.\w)", "~", text) if home else text


def harmless(text: str) -> str:
    """Messages quote names from files, which must not reach the terminal as control codes."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def discreet_traceback(error: BaseException) -> str:
    """Each file is named from its package down."""
    text = "".join(traceback.format_exception(error))
    roots = {*sys.path, str(Path(__file__).parents[2]), str(Path(sys.executable).parent)} - {"", os.sep}
    for root in sorted(roots, key=len, reverse=True):
        text = text.replace(f'File "{root}{os.sep}', 'File "')
    return discreet(text)


def _known_secrets() -> list[str]:
    words = [part for word in sys.argv for part in word.split("=", 1)]
    given = [words[index + 1] for index, word in enumerate(words[:-1]) if word == "--token"]
    stored = [value for name, value in os.environ.items() if _SECRET_VARIABLE.fullmatch(name)]
    return [secret for secret in map(str.strip, given + stored) if len(secret) >= _SHORTEST_SECRET]


def _is_public(text: str) -> bool:
    try:
        return text.startswith(("http://", "https://")) and not is_secret(text)
    except DownloadError:
        return False
