"""Verification takes no more memory for a model with more layers."""

import json
import shutil
import subprocess
import sys
import tracemalloc
import weakref

import numpy as np
import pytest
import torch
import transformers

import hubconv
from hubconv.formats.runner import Output
from hubconv.formats.transformers.run.loaded import watching
from hubconv.formats.worker import worker_for
from hubconv.verification.outputs import Kept
from support.corpus import Case

MB = 2**20
PEAKS = """
import re, sys, pathlib, psutil, hubconv
for source in sys.argv[1:]:
    for target in ("transformers", "parlai", "lightseq"):
        assert hubconv.convert("hf-bart", source=source, out="out", to=target).report.passed
    processes = [psutil.Process(), *psutil.Process().children()]
    states = [pathlib.Path(f"/proc/{process.pid}/status").read_text() for process in processes]
    print([int(re.search(r"VmHWM:\\s*(\\d+)", state)[1]) * 1024 for state in states])
"""


def bart(folder, layers):
    """Each of the encoder's layers has 12 MB."""
    small = Case("hf-bart-safetensors").source
    sizes = {"d_model": 512, "encoder_ffn_dim": 2048, "decoder_ffn_dim": 2048, "decoder_layers": 1}
    config = transformers.AutoConfig.from_pretrained(small, encoder_layers=layers, **sizes, init_std=0.02)
    torch.manual_seed(0)
    transformers.BartForConditionalGeneration(config).save_pretrained(folder)
    shutil.copytree(small, folder, ignore=shutil.ignore_patterns("*.safetensors", "config.json"), dirs_exist_ok=True)
    return folder


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of each process")
def test_no_process_holds_the_weights(tmp_path):
    sources = [bart(tmp_path / str(layers), layers) for layers in (1, 15)]
    lines = subprocess.check_output([sys.executable, "-c", PEAKS, *sources]).splitlines()
    shallow, deep = (np.array(json.loads(line)) for line in lines)
    assert len(deep) == 4 and (deep - shallow).max() < 80 * MB, (shallow // MB, deep // MB)


def test_outputs_do_not_pile_up():
    tracemalloc.start()
    try:
        kept = Kept(Output(f"layer {index}", np.full((1, 512, 512), index, np.float32)) for index in range(40))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5 * MB
    assert [values.load().mean() for values in kept.without(()).values()] == list(range(40))


def test_nor_do_the_hidden_states_of_transformers():
    layer = torch.nn.Identity()
    with watching([layer]) as seen:
        alive = [weakref.ref(layer(torch.full((2, 3), float(index)))) for index in range(3)]
    assert [reference() for reference in alive] == [None] * 3
    assert [hidden.mean() for hidden in seen[1:]] == [1, 2]


@pytest.mark.skipif(sys.platform != "linux", reason="limits the files of another process")
def test_a_worker_that_has_no_room_for_outputs_is_no_failed_verification():
    import resource

    case = Case("megatron-gpt-bridge-qwen3")
    with worker_for("transformers.run") as worker:
        resource.prlimit(worker._process.pid, resource.RLIMIT_FSIZE, (10_000, 10_000))
        try:
            with pytest.raises(hubconv.HubconvError, match="Set TMPDIR") as failure:
                case.convert("out")
        finally:
            worker.stop()
    assert failure.value.exit_status == 1
    assert case.convert("out").report.passed  # in a new worker
