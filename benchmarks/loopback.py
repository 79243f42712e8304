"""The tests' Hub. Every command is pointed at it, so that none uses the network or the user's caches and tokens."""

import os

from support.hub import WRITER, Hub

# Read now, since the libraries that make the inputs set variables of their own.
_INHERITED = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGING_FACE_"))}


class Loopback(Hub):
    def environment(self, home):
        hub = {"HF_ENDPOINT": self.url, "HF_TOKEN": WRITER, "HF_HUB_DISABLE_XET": "1", "NO_PROXY": "127.0.0.1"}
        quiet = {"HF_HUB_DISABLE_UPDATE_CHECK": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        return _INHERITED | hub | quiet | {"HF_HOME": str(home / "hub"), "HUBCONV_CACHE": str(home / "hubconv")}
