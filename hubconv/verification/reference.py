"""--reference: inputs and outputs that the source framework itself recorded."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hubconv.containers import safetensors
from hubconv.containers.blob import Blob
from hubconv.containers.tensor import Array
from hubconv.errors import HubconvError
from hubconv.formats.runner import Batch, Profile
from hubconv.verification.outputs import BY_TOKEN, error, judged, unpadded
from hubconv.verification.report import Check

_INPUTS = ("input_ids", "attention_mask", "token_type_ids", "decoder_input_ids")


@dataclass(frozen=True)
class Reference:
    batch: Batch
    outputs: dict[str, Array]

    @classmethod
    def read(cls, blob: Blob) -> Reference:
        tensors = safetensors.load(blob)
        outputs = {name: tensor.floats() for name, tensor in tensors.items() if name not in _INPUTS}
        if not outputs or not {"input_ids", "attention_mask"} <= tensors.keys():
            raise HubconvError(f"{blob.name} must hold input_ids, attention_mask and at least one output.")
        ids, mask = (tensors[name].load().astype(int) for name in _INPUTS[:2])
        types = tensors["token_type_ids"].load().astype(int) if "token_type_ids" in tensors else np.zeros_like(ids)
        if ids.ndim != 2 or not ids.size or not ids.shape == mask.shape == types.shape or not mask[:, 0].all():
            raise HubconvError(f"The inputs in {blob.name} must be matrices of one shape, padded on the right.")
        decoded = tensors["decoder_input_ids"].load().astype(int) if "decoder_input_ids" in tensors else None
        if decoded is not None and (decoded.ndim != 2 or not decoded.size or len(decoded) != len(ids)):
            raise HubconvError(f"The decoder_input_ids in {blob.name} must have a row for each row of input_ids.")
        return cls(Batch(ids, mask.astype(bool), types, decoded), outputs)

    def fits(self, source: Profile) -> bool:
        def within(ids: Array | None, side: Profile | None) -> bool:
            if ids is None or side is None:
                return ids is None and side is None
            return bool(0 <= ids.min() <= ids.max() <= max(side.ids.values())) and ids.shape[1] <= side.positions

        ids, types, decoded = self.batch.ids, self.batch.token_types, self.batch.decoder_ids
        has_types = bool(0 <= types.min() <= types.max() < (source.token_types or 2))
        return has_types and within(ids, source) and within(decoded, source.decoder)

    def check(self, computed: Mapping[str, Array], source: Profile, tolerance: float) -> Check:
        errors = {}
        order = [*computed, *self.outputs]
        for name in sorted(self.outputs, key=order.index):
            wanted, found = self.outputs[name], computed.get(name)
            if found is not None and name in BY_TOKEN and wanted.ndim:
                found = found[..., : wanted.shape[-1]]  # a recording omits the padding rows
            errors[name] = error(wanted, found, unpadded(name, self.batch, source))
        return judged("reference", "the source's runner against outputs recorded by its framework", errors, tolerance)
