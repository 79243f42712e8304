"""Megatron's models in their own terms: native names, each writer's config keys, and each rank computing its share.

This repeats knowledge that the reader has too, on purpose: the two must not be able to share a mistake.
"""

from hubconv.formats.megatron.run.bert import Bert
from hubconv.formats.megatron.run.gpt import Gpt
from hubconv.formats.megatron.run.saved import Saved
from hubconv.formats.runner import Runner
from hubconv.source import Source


def open_source(source: Source) -> Runner:
    saved = Saved(source)
    target = saved.get("target")
    is_gpt = not saved.is_nemo_1 or ("GPT" in target if target else saved.get("mcore_gpt") is not None)
    return (Gpt if is_gpt else Bert)(source, saved)
