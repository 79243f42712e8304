"""What a source's own model card says about its licence, languages and tags."""

import re
from typing import Any

from hubconv.containers.archive import Tree
from hubconv.containers.limits import MAX_YAML
from hubconv.progress import log

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_WORDS = {
    "license": r"(?!unknown$)[a-z0-9][a-z0-9.+-]*",
    "license_name": r"[a-z0-9.-]+",
    "license_link": r"https://[\w./%#~+-]+",
}
_LISTS = {"language": r"[a-z]{2,3}|code|multilingual", "tags": r"\w[\w .:/+-]{0,99}"}
# These say how the source's files are loaded, which is not true of another format's.
_OF_THE_FORMAT = {"transformers", "sentence-transformers", "pytorch", "tf", "jax", "rust", "onnx", "safetensors"}
_OF_THE_FORMAT |= {"coreml", "openvino", "parlai", "mxnet", "gluonnlp", "hubconv"}


def inherited_metadata(files: Tree) -> dict[str, Any]:
    """Only values of a plain form are taken, since they go onto another card."""
    stated = _front_matter(files["README.md"].read().decode("utf-8-sig", "replace")) if "README.md" in files else {}
    found: dict[str, Any] = {}
    for key, pattern in (_WORDS | _LISTS).items():
        values = value if isinstance(value := stated.get(key), list) else [value]
        kept = [v for v in values if isinstance(v, str) and re.fullmatch(pattern, v) and v not in _OF_THE_FORMAT]
        if kept and (key in _LISTS or len(values) == 1):
            found[key] = kept if key in _LISTS else kept[0]
    return found


def _front_matter(text: str) -> dict[str, Any]:
    import yaml

    try:
        front = _FRONT_MATTER.match(text[:MAX_YAML].replace("\r\n", "\n"))
        stated = yaml.load(front[1], yaml.BaseLoader) if front else None  # every value is text, even Norwegian's `no`
    except yaml.YAMLError, RecursionError:
        log.warning("The source's README.md has front matter that is not YAML, so nothing is taken from it.")
        return {}
    return stated if isinstance(stated, dict) else {}
