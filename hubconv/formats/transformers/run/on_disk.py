"""Matrices that transformers takes for float32 parameters, while their values stay in the file.

transformers still finds the files, builds the model, and matches and ties the tensors. An operation reads what it
needs, a block of rows at a time, so memory follows neither the model nor its largest matrix.
"""

import warnings
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch.nn import functional
from torch.utils._pytree import tree_map_only
from transformers.modeling_utils import safe_open

from hubconv.containers import safetensors
from hubconv.containers.blob import Blob
from hubconv.containers.tensor import Tensor
from hubconv.formats import maths
from hubconv.formats.blocks import row_blocks

warnings.filterwarnings("ignore", "The given NumPy array is not writable")  # `Matrix` lets nothing write to one


class Matrix(torch.Tensor):  # type: ignore[misc]
    stored: Tensor

    @staticmethod
    def __new__(cls: Any, stored: Tensor) -> Any:
        matrix = cls._make_wrapper_subclass(cls, stored.shape, dtype=torch.float32, device="cpu")
        matrix.stored = stored
        return matrix

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            return _IN_BLOCKS.get(function, function)(*args, **kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Any other operation gets the whole matrix, for as long as it runs."""
        if operator is torch.ops.aten.detach.default:  # which is how a parameter is made
            return cls(args[0].stored)
        if operator._schema.is_mutable and isinstance(args[0], cls):
            raise NotImplementedError(f"{operator} would change a stored matrix")
        args, kwargs = tree_map_only(cls, lambda matrix: _floats(matrix.stored).clone(), (args, kwargs or {}))
        return operator(*args, **kwargs)


def _floats(tensor: Tensor) -> Any:
    values = torch.from_numpy(np.require(tensor.load(), requirements="A"))
    return values.view(getattr(torch, tensor.dtype)).float()


def _linear(x: Any, weight: Matrix, bias: Any = None) -> Any:
    y = torch.from_numpy(maths.linear(x.detach().numpy(), weight.stored))
    return y if bias is None else y.add_(bias)


def _addmm(bias: Any, x: Any, weight: Matrix) -> Any:
    """GPT-2's matrices are (in, out)."""
    y = bias.repeat(len(x), 1)
    for rows, block in row_blocks(weight.stored, len(x)):
        y.addmm_(x[:, rows], _floats(block))
    return y


def _embedding(ids: Any, weight: Matrix, **for_training: object) -> Any:
    return torch.from_numpy(maths.lookup(weight.stored, ids.numpy()))


def _equal(one: Matrix, other: Matrix) -> bool:
    """transformers compares two stored matrices before it ties them."""
    pairs = ((block, other.stored[rows]) for rows, block in row_blocks(one.stored))
    return one.shape == other.shape and all(torch.equal(*map(_floats, pair)) for pair in pairs)


_IN_BLOCKS: dict[Any, Any] = {
    functional.linear: _linear,
    torch.addmm: _addmm,
    functional.embedding: _embedding,
    torch.equal: _equal,
    torch.Tensor.__getitem__: lambda matrix, index: matrix if index is ... else _floats(matrix.stored)[index].clone(),
}


class _File:
    """What transformers uses of an open safetensors file. The library checks it, and reads all but the matrices."""

    def __init__(self, path: str, **options: object) -> None:
        self._file = safe_open(path, framework="pt", backend="pread")
        self._tensors = safetensors.load(Blob.of(Path(path)))
        self.keys, self.__exit__ = self._file.keys, self._file.__exit__

    def get_slice(self, name: str) -> Any:
        stored = self._tensors[name]
        return Matrix(stored) if len(stored.shape) == 2 and "float" in stored.dtype else self._file.get_slice(name)


def matrices_on_disk() -> Any:
    """A context for `from_pretrained`."""
    return patch("transformers.modeling_utils.safe_open", _File)
