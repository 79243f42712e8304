"""CPU stand-ins for the Transformer Engine (TE) layers of a GPT block, for the cases that need TE's names.

They are megatron-core's own non-TE layers, with the preceding norm held under TE's parameter names.
"""

import torch
import torch.nn.functional as F


def layers(extra_state):
    """`extra_state` returns what the imitated TE release stores for a layer when FP8 is off."""
    from megatron.core.tensor_parallel.layers import ColumnParallelLinear, RowParallelLinear
    from megatron.core.transformer.dot_product_attention import DotProductAttention
    from megatron.core.transformer.utils import make_sharded_tensors_for_checkpoint

    class State:
        def get_extra_state(self):
            return extra_state()

        def set_extra_state(self, state):
            pass

    class Column(State, ColumnParallelLinear):
        def sharded_state_dict(self, prefix="", sharded_offsets=(), metadata=None):
            own = self.state_dict(prefix="", keep_vars=True)
            return make_sharded_tensors_for_checkpoint(own, prefix, {"weight": 0, "bias": 0}, sharded_offsets)

    class NormColumn(Column):
        def __init__(self, input_size, output_size, **kwargs):
            super().__init__(input_size, output_size, **kwargs)
            assert self.config.normalization == "RMSNorm" or not self.config.layernorm_zero_centered_gamma
            self.layer_norm_weight = torch.nn.Parameter(torch.ones(input_size, dtype=self.weight.dtype))
            if self.config.normalization == "LayerNorm":
                self.layer_norm_bias = torch.nn.Parameter(torch.zeros(input_size, dtype=self.weight.dtype))

        def forward(self, x):
            eps = self.config.layernorm_epsilon
            if self.config.normalization == "RMSNorm":
                gain = self.layer_norm_weight + int(self.config.layernorm_zero_centered_gamma)
                return super().forward(F.rms_norm(x, x.shape[-1:], gain, eps))
            return super().forward(F.layer_norm(x, x.shape[-1:], self.layer_norm_weight, self.layer_norm_bias, eps))

    class ZeroCentred(torch.nn.RMSNorm):
        def forward(self, x):
            return F.rms_norm(x, self.normalized_shape, self.weight + 1, self.eps)

    class Norm:
        def __new__(cls, config, hidden_size, eps=1e-5):
            kind = torch.nn.RMSNorm if config.normalization == "RMSNorm" else torch.nn.LayerNorm
            kind = ZeroCentred if config.layernorm_zero_centered_gamma else kind
            return kind(hidden_size, eps, dtype=config.params_dtype)

    return {
        "TEColumnParallelLinear": Column,
        "TELayerNormColumnParallelLinear": NormColumn,
        "TERowParallelLinear": type("Row", (State, RowParallelLinear), {}),
        "TEDotProductAttention": type("Attention", (State, DotProductAttention), {}),
        "TENorm": Norm,
    }
