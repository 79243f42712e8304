"""The tests' small checkpoints, as work for `mirror`."""

import json

from benchmarks.contenders import flags
from support.corpus import cases


def manifest(source, shape):
    entries = ({"repo": f"org/{case}", "recipe": case.recipe, "from": case.source, **case.assets} for case in cases(""))
    tables = ("".join(f"{key} = {json.dumps(str(value))}\n" for key, value in entry.items()) for entry in entries)
    source.with_name("hubconv.toml").write_text("".join(f"[[model]]\n{table}" for table in tables))
    return 0


def publish_commands():
    for case in cases(""):
        yield "hubconv", "publish", case.recipe, f"org/{case}", *flags({"from": case.source, **case.assets})
