"""A YAML config as plain data. The library is slow to import, and most checkpoints have no such file."""

from collections.abc import Collection, Iterable
from typing import Any

from hubconv.containers.blob import Blob
from hubconv.containers.limits import MAX_NUMBER, MAX_YAML, check_nesting, max_values
from hubconv.errors import parsing


def load(blob: Blob) -> dict[str, Any]:
    with parsing(blob.name, "a YAML mapping"):
        return {**parse(blob.text(MAX_YAML))}


def parse(text: str) -> Any:
    """Aliases are counted before anything is built, since merging them with `<<` already multiplies them."""
    import yaml

    loader = yaml.SafeLoader(text)
    if (root := loader.get_single_node()) is None:
        return None
    check_nesting(root, max_values(len(text)), _parts)
    return loader.construct_document(root)


def _parts(nodes: Iterable[Any]) -> list[Collection[Any]]:
    import yaml

    parts: list[Collection[Any]] = []
    for node in nodes:
        if isinstance(node, yaml.CollectionNode):
            parts += zip(*node.value, strict=True) if isinstance(node, yaml.MappingNode) else [node.value]
        elif isinstance(node, yaml.ScalarNode) and len(node.value) > MAX_NUMBER:
            if node.tag.endswith(":int"):
                raise ValueError(f"a number has more than {MAX_NUMBER} digits, which is the limit")
            parts.append(range(len(node.value) // 8))  # a long text counts as many values
    return parts
