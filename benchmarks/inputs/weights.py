"""Random tensors, each of which follows from its name. Tables give the names and their shapes."""

import math
import zlib

import torch

_PERIOD = 65_521  # a prime, so that no two rows start at the same value
torch.set_num_threads(1)  # for runs this short, threads only wait for each other


def linear(name, outputs, inputs):
    return {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}


def norm(name, width):
    return {f"{name}.weight": (width,), f"{name}.bias": (width,)}


def within(prefix, table):
    return {prefix + name: shape for name, shape in table.items()}


def repeated(prefix, layers, table):
    """`prefix` has `{}` for the layer's number."""
    return {name: shape for layer in range(layers) for name, shape in within(prefix.format(layer), table).items()}


def largest(table, dtype=torch.float32):
    return max(map(math.prod, table.values())) * dtype.itemsize


def state(table, dtype=torch.float32):
    return {name: draw(name, shape, dtype) for name, shape in table.items()}


def draw(name, shape, dtype=torch.float32, seed=0):
    """One run of noise under many random factors. That is as fast as copying, and still no bytes repeat."""
    generator, count = torch.Generator().manual_seed(zlib.crc32(name.encode()) + seed), math.prod(shape)
    scale = 0.03 if len(shape) == 1 else 0.5 / math.sqrt(shape[-1])
    noise = scale * torch.randn(min(count, _PERIOD), generator=generator)
    values = torch.empty(count, dtype=dtype)
    for part in values.split(_PERIOD):
        part.copy_(noise[: len(part)] * (0.5 + torch.rand((), generator=generator)))
    is_gain = "norm" in name.lower() and name.endswith(("weight", "gamma"))
    return (values + 1 if is_gain else values).view(shape)
