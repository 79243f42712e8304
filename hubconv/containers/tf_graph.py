"""TensorFlow's graphs as data: a saved_model.pb, or the .meta file of a checkpoint."""

import struct
from collections.abc import Iterator
from typing import Any

from hubconv.containers.blob import Blob
from hubconv.containers.limits import MAX_GRAPH
from hubconv.containers.protobuf import mapped, messages
from hubconv.errors import parsing

MetaGraph = Any
Node = Any

SHAPE = {"Shape": {2: "Axis[] axes"}, "Axis": {1: "int64 size"}}
_MESSAGES = messages(
    {
        "SavedModel": {1: "int64 version", 2: "MetaGraph[] meta_graphs"},
        "MetaGraph": {1: "Info info", 2: "Graph graph", 3: "Saver saver", 5: "Named[] signatures", 7: "Unread objects"},
        "Info": {4: "string[] tags"},
        "Saver": {2: "string save", 3: "string restore"},
        "Unread": {},
        "Named": {1: "string key", 2: "Signature value"},
        "Signature": {1: "Port[] inputs", 2: "Port[] outputs"},
        "Port": {1: "string key", 2: "Edge value"},
        "Edge": {1: "string name"},
        "Graph": {1: "Node[] nodes", 2: "Library library"},
        "Library": {1: "Function[] functions"},
        "Function": {1: "Edge signature", 3: "Node[] nodes", 4: "Result[] results"},
        "Result": {1: "string key", 2: "string value"},
        "Node": {1: "string name", 2: "string op", 3: "string[] inputs", 5: "Attribute[] attributes"},
        "Attribute": {1: "string key", 2: "Value value"},
        "Value": {1: "List list", 4: "float number", 8: "Constant tensor", 10: "Callee function"},
        "List": {7: "Shape[] shapes", 9: "Callee[] functions"},
        "Callee": {1: "string name", 2: "Attribute[] attributes"},
        "Constant": {1: "int32 dtype", 2: "Shape shape", 4: "bytes raw", 5: "float[] floats", 11: "bool[] truths"},
        **SHAPE,
    }
)
_FLOAT, _BOOL = 1, 10


def load(blob: Blob) -> list[MetaGraph]:
    with parsing(blob.name, "a TensorFlow graph"):
        if blob.name.endswith(".meta"):
            graphs = [_MESSAGES["MetaGraph"].FromString(blob.read(MAX_GRAPH))]
        else:
            graphs = list(_MESSAGES["SavedModel"].FromString(blob.read(MAX_GRAPH)).meta_graphs)
        if not graphs or not all(meta.graph.nodes for meta in graphs):
            raise ValueError("it has no operations")
        return graphs


def dump(meta: MetaGraph) -> bytes:
    """A saved_model.pb with this graph alone."""
    return bytes(_MESSAGES["SavedModel"](version=1, meta_graphs=[meta]).SerializeToString())


def for_inference(graphs: list[MetaGraph]) -> MetaGraph:
    """A TF1 module starts with its training graph, and leaves the other untagged."""
    return next((meta for tags in ([], ["serve"]) for meta in graphs if list(meta.info.tags) == tags), graphs[0])


def every_node(meta: MetaGraph) -> Iterator[Node]:
    for scope in (meta.graph, *meta.graph.library.functions):
        yield from scope.nodes


def producer(edge: str) -> str:
    """The node's name in `node`, `^node`, `node:0` or `node:output:0`."""
    return edge.lstrip("^").partition(":")[0]


def scalar(node: Node) -> float | None:
    """The value of a constant that is one float or one truth value."""
    if node.op != "Const" or not (value := mapped(node.attributes).get("value")) or value.tensor.shape.axes:
        return None
    tensor = value.tensor
    if tensor.dtype not in (_FLOAT, _BOOL):
        return None
    raw = struct.unpack("<f" if tensor.dtype == _FLOAT else "?", tensor.raw) if tensor.raw else ()
    return float(next(iter((*raw, *tensor.floats, *tensor.truths)), 0))


def output_shape(node: Node) -> list[int]:
    """As far as it was recorded; an axis of unknown length has -1."""
    value = mapped(node.attributes).get("_output_shapes")
    return [axis.size for shape in value.list.shapes[:1] for axis in shape.axes] if value else []
