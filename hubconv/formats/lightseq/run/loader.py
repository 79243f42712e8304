"""Reads a model file as the engine's loaders do, and refuses what they refuse."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hubconv.containers import hdf5, wire
from hubconv.containers.blob import Blob
from hubconv.containers.tensor import Tensor

# Field numbers, as in transformer.proto and bert.proto.
_EMBEDDING = {1: "token_embedding", 2: "position_embedding", 3: "norm_scale", 4: "norm_bias"}
_TARGET = {5: "encode_output_project_kernel_kv", 6: "encode_output_project_bias_kv", 7: "shared_bias"}
_SUBLAYERS = {
    "self": "norm_scale norm_bias project_kernel_qkv project_bias_qkv project_kernel_output project_bias_output",
    "encdec": "norm_scale norm_bias project_kernel_q project_bias_q project_kernel_output project_bias_output",
    "ffn": "norm_scale norm_bias first_kernel first_bias second_kernel second_bias",
}
_BERT_CONF = {1: "head_num", 2: "src_padding_id", 3: "is_post_ln", 4: "use_gelu"}
_CONF = {
    1: "head_num",
    2: "beam_size",
    3: "extra_decode_length",
    4: "length_penalty",
    5: "src_padding_id",
    6: "trg_start_id",
    7: "diverse_lambda",
    8: "sampling_method",
    9: "topp",
    10: "topk",
    11: "trg_end_id",
    12: "is_post_ln",
    13: "no_scale_embedding",
    14: "use_gelu",
}


def _layer(**sublayers: str) -> dict[int, str]:
    fields = (f"{prefix}_{field}" for prefix, kind in sublayers.items() for field in _SUBLAYERS[kind].split())
    return dict(enumerate(fields, 1))


_ENCODER = {1: ("src_embedding", _EMBEDDING), 2: ("encoder_stack", _layer(multihead="self", ffn="ffn"))}
_BERT = _ENCODER | {3: ("model_conf", _BERT_CONF)}
_TRANSFORMER = _ENCODER | {
    3: ("trg_embedding", _EMBEDDING | _TARGET),
    4: ("decoder_stack", _layer(self="self", encdec="encdec", ffn="ffn")),
    5: ("model_conf", _CONF),
}
_METHODS = ("", "beam_search", "topk", "topp", "topk_greedy")
_WIDTHS = (1, 2, 4, 8, 16, 32)


class Loaded:
    """A file has no shapes. The sizes follow from the lengths of a few tensors."""

    def __init__(self, path: Path) -> None:
        self.conf: dict[str, Any] = {}
        self._tensors: dict[str, Tensor] = {}
        (self._read_protobuf if path.suffix == ".pb" else self._read_hdf5)(Blob.of(path))
        self.has_encoder, self.has_decoder = (bool(self.layers(side)) for side in ("encoder", "decoder"))
        embedding, layer = ("trg", "decoder") if self.has_decoder else ("src", "encoder")
        self.width = self._tensors[f"{embedding}_embedding/norm_scale"].size
        self.inner = self._tensors[f"{layer}_stack/0/ffn_first_kernel"].size // self.width
        self.max_step = self._tensors[f"{embedding}_embedding/position_embedding"].size // self.width
        if problems := list(self._problems()):
            raise ValueError(f"the engine would refuse {path.name}: {'; '.join(problems)}")

    def layers(self, side: str) -> list[str]:
        return [f"{side}_stack/{index}/" for index in range(self.conf.get(f"n_{side}_stack", 0))]

    def vocabulary(self, group: str) -> int:
        return self._tensors[f"{group}token_embedding"].size // self.width

    def tensor(self, path: str, *shape: int) -> Tensor:
        try:
            reshaped = self._tensors[path].reshape(*shape)
        except KeyError, ValueError:
            raise ValueError(f"the engine would refuse {path}: it is missing, or not of the shape {shape}") from None
        return Tensor.viewed(shape, reshaped.dtype, reshaped.load)

    def _read_hdf5(self, file: Blob) -> None:
        for path, tensor in hdf5.load(file).items():
            if path == "model_conf/sampling_method":
                self.conf["sampling_method"] = bytes(tensor.load().tolist()).decode()
            elif path.startswith("model_conf/"):
                self.conf[path.removeprefix("model_conf/")] = tensor.load().item()
            else:
                self._tensors[path] = tensor

    def _read_protobuf(self, file: Blob) -> None:
        messages = [(number, message) for number, message in wire.load(file) if isinstance(message, Blob)]
        # The file does not say which class it is for, but only a Transformer has a fourth field.
        root = _TRANSFORMER if any(number == 4 for number, _ in messages) else _BERT
        self.conf = dict.fromkeys(root[len(root)][1].values(), 0)
        for number, message in messages:
            group, fields = root[number]
            if group.endswith("stack"):
                self.conf[f"n_{group}"] = (index := self.conf.get(f"n_{group}", 0)) + 1
                group = f"{group}/{index}"
            for field, value in wire.load(message):
                if group == "model_conf":
                    self.conf[fields[field]] = value.text() if isinstance(value, Blob) else value
                elif isinstance(value, Blob):
                    self._tensors[f"{group}/{fields[field]}"] = Tensor.stored(value, [value.size // 4], "float32")

    def _problems(self) -> Iterator[str]:
        conf = self.conf
        if missing := [key for key in (_CONF if self.has_decoder else _BERT_CONF).values() if key not in conf]:
            yield f"it lacks {', '.join(missing)}"
            return
        if self.max_step > 1024:
            yield "it has over 1024 positions"
        if self.width % 4 or self.inner % 2 or conf["head_num"] < 1 or self.width % (2 * conf["head_num"]):
            yield "its sizes do not fit the kernels"
        if self.has_decoder and (conf["sampling_method"] or "") not in _METHODS:
            yield "its sampling_method is unknown"
        if self.has_decoder and conf["beam_size"] not in _WIDTHS:
            yield f"its beam_size is not one of {_WIDTHS}"
        if conf.get("sampling_method") in ("topk", "topk_greedy") and conf["topk"] not in _WIDTHS:
            yield f"its topk is not one of {_WIDTHS}"
