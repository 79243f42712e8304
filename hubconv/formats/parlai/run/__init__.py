"""Runs a folder as ParlAI 1.7 would, from its own files and in its own terms."""

import json
from dataclasses import replace
from pathlib import Path

from hubconv.containers.stream import Stream
from hubconv.errors import parsing
from hubconv.formats.parlai.files import OPTIONS, bpe_files, model_files
from hubconv.formats.parlai.run.agent import Agent
from hubconv.formats.parlai.run.dictionary import START
from hubconv.formats.runner import Generator, Profile, Runner
from hubconv.formats.scratch import scratch_folder
from hubconv.source import Source


class _SourceAgent(Agent):
    def profile(self) -> Profile:
        """A start token that is never made has no logit to compare, and its huge stand-in would hide every error."""
        profile = super().profile()
        if "bos" in profile.special or not (decoder := profile.decoder):
            return profile
        return replace(profile, decoder=replace(decoder, ids={t: i for t, i in decoder.ids.items() if i != START}))


def open_release(folder: Path) -> Generator:
    return Agent(folder)


def open_source(source: Source) -> Runner:
    files = model_files(source)
    options = json.dumps(files[OPTIONS].json() | dict(source.options.get("set", {}))).encode()  # with any NaN
    copy = {name: files[name] for name in ("model", "model.dict")} | bpe_files(source)
    folder = scratch_folder(source, {**copy, OPTIONS: Stream.of(options)})
    with parsing(files.name, "a model that ParlAI loads"):
        return _SourceAgent(folder)
