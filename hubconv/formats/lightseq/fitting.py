"""The same function in the engine's shape: no scale, token types or offset, and norms only before sublayers."""

import math
from dataclasses import replace

import numpy as np

from hubconv.containers.tensor import Tensor
from hubconv.model.architecture import Architecture, Stack
from hubconv.model.model import Model
from hubconv.model.reshaping import with_final_norm_as_layer, with_positions, with_stand_ins, with_tokens_ruled_out

_PARTS = ("weight", "bias")


def without_heads(architecture: Architecture) -> Architecture:
    """The part that the engine has a place for."""
    return Architecture(
        encoder=architecture.encoder,
        decoder=architecture.decoder,
        shared_tokens=architecture.shared_tokens,
        lm_head=architecture.lm_head if architecture.decoder else None,
    )


def fitted(model: Model, dtype: str) -> Model:
    kept = without_heads(model.architecture)
    weights = {slot: model.weights[slot].cast(dtype) for slot in kept.slots()}
    if kept.lm_head and not kept.lm_head.bias:  # the engine insists on one, and it rules out the stand-ins
        kept = replace(kept, lm_head=replace(kept.lm_head, bias=True))
        weights["lm_head.output.bias"] = Tensor.filled((kept.last.vocabulary,), dtype, 0)
    model = with_positions(with_stand_ins(replace(model, architecture=kept, weights=weights)), offset=0)
    return with_tokens_ruled_out(model) if kept.decoder else with_final_norm_as_layer(model)


def engine_weights(model: Model, max_step: int) -> dict[str, Tensor]:
    """A fitted model's weights, for `names.table`. Whatever is computed here stays float32."""
    weights = dict(model.weights)
    if model.architecture.shared_tokens:
        weights["decoder.tokens.weight"] = weights["encoder.tokens.weight"]
    for side, stack in model.architecture.stacks.items():
        tokens, positions = f"{side}.tokens.weight", f"{side}.positions.weight"
        weights[positions] = weights[positions][:max_step]
        if stack.token_types:
            weights[positions] = _plus(weights[positions], weights.pop(f"{side}.token_types.weight")[0])
        if stack.embedding_scale:
            weights[tokens] = _times(weights[tokens], math.sqrt(stack.width))
        if not stack.norm_first:
            moves = [(f"{old}.{part}", f"{new}.{part}") for old, new in rotation(side, stack) for part in _PARTS]
            weights |= {new: weights.pop(old) for old, new in moves}
    return weights


def rotation(side: str, stack: Stack) -> list[tuple[str, str]]:
    """With `is_post_ln`, the norm that opens a sublayer does the job of the one that closed the sublayer before."""
    sublayers = ("attention", "cross_attention", "mlp") if side == "decoder" else ("attention", "mlp")
    norms = [f"{side}.layers.{index}.{sublayer}.norm" for index in range(stack.layers) for sublayer in sublayers]
    return list(zip([f"{side}.embedding_norm", *norms], [*norms, f"{side}.final_norm"], strict=True))


def _plus(table: Tensor, row: Tensor) -> Tensor:
    return Tensor(table.shape, "float32", lambda: table.floats() + row.floats())


def _times(table: Tensor, factor: float) -> Tensor:
    return table.cast("float32").mapped(lambda values: values * np.float32(factor))
