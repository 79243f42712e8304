"""Writes manifests."""

import json
from pathlib import Path

from support.corpus import HEADS


def write_manifest(*entries, name="hubconv.toml"):
    """An entry needs only its `repo`."""
    tables = ({"recipe": "nemo-bert", "from": HEADS.source} | entry for entry in entries)
    lines = ([f"{key} = {json.dumps(value, default=str)}" for key, value in table.items()] for table in tables)
    Path(name).write_text("".join("\n".join(["[[model]]", *table, ""]) for table in lines))
    return name
