"""Runs a checked SavedModel in TensorFlow. This module is imported only in a worker process."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hubconv.containers.tensor import Array
from hubconv.formats.runner import Batch, Output, Profile

# A GPU rounds products to ten bits, and is not needed for four short texts.
os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
# A saved graph runs without Keras, whose import is slow.
sys.modules.setdefault("keras", None)  # type: ignore[arg-type]

import tensorflow as tf  # noqa: E402

_NAMES = {
    "sequence_output": "last_hidden_state",
    "pooled_output": "pooler_output",
    "mlm_logits": "mlm_logits",
    "sop_logits": "nsp_logits",
}


class Loaded:
    def __init__(self, folder: Path) -> None:
        self._model = tf.saved_model.load(str(folder))

    def profile(self) -> Profile:
        """Of which only the version is TensorFlow's to say."""
        return Profile(ids={}, special={}, rows=0, positions=0, versions={"tensorflow": str(tf.__version__)})

    def run(self, batch: Batch) -> Iterator[Output]:
        positions = np.broadcast_to(np.arange(batch.ids.shape[1]), batch.ids.shape)
        inputs = [tf.constant(array.astype(np.int32)) for array in (*batch[:3], positions)]
        outputs = self._module(*inputs) if "tokens" in self._model.signatures else self._keras(*inputs)
        if "sequence_output" not in outputs:
            raise ValueError("it gives no sequence_output")
        for theirs, ours in _NAMES.items():
            if theirs in outputs:
                values: Array = tf.cast(outputs[theirs], tf.float32).numpy()
                yield Output(ours, values.reshape(*batch.ids.shape, -1) if ours == "mlm_logits" else values)

    def _module(self, ids: Any, mask: Any, types: Any, positions: Any) -> dict[str, Any]:
        signatures, inputs = self._model.signatures, {"input_ids": ids, "input_mask": mask, "segment_ids": types}
        outputs = dict(signatures["tokens"](**inputs))
        if "mlm" in signatures:
            outputs = signatures["mlm"](**inputs, mlm_positions=positions) | outputs
        if sop := signatures.get("sop"):
            # It gives the logarithms of probabilities. The logits are what those were computed from.
            result = sop.structured_outputs.get("sop_log_probs")
            if result is not None and result.op.type == "LogSoftmax":
                feeds = [f"{name}:0" for name in inputs]
                outputs["sop_logits"] = self._model.prune(feeds, result.op.inputs[0].name)(*inputs.values())
        return outputs

    def _keras(self, ids: Any, mask: Any, types: Any, positions: Any) -> dict[str, Any]:
        inputs = {"input_word_ids": ids, "input_mask": mask, "input_type_ids": types}
        try:
            outputs = self._model(inputs, training=False)
        except ValueError:  # the older models take a list
            outputs = self._model([ids, mask, types], training=False)
        if not isinstance(outputs, dict):
            outputs = dict(zip(("pooled_output", "sequence_output"), outputs, strict=True))
        if hasattr(self._model, "mlm"):
            outputs = self._model.mlm(inputs | {"masked_lm_positions": positions}, training=False) | outputs
        return dict(outputs)


def open_release(folder: Path) -> Loaded:
    return Loaded(folder)
