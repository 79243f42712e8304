"""The runner, held to the files of LightSeq's own exporter and to what transformers computed."""

import shutil

import h5py
import pytest
from safetensors.numpy import load_file

from hubconv.formats.lightseq.run.loader import Loaded
from hubconv.formats.lightseq.run.network import BUILT_IN, Network
from hubconv.formats.runner import Constants
from hubconv.formats.states import final
from hubconv.verification.outputs import error
from support.corpus import Case

RIGHT, WRONG = [Case("hf-bart-safetensors"), Case("hf-bart-legacy-bin")], Case("hf-bart-sharded-fp16-scaled")
BART = Constants(exact_gelu=True, epsilon=1e-5)
FILES = ["model.hdf5", "model.pb"]


def errors(case, file, constants=BART):
    expected, network = load_file(case.expected), Network(Loaded(case.folder / "targets/lightseq" / file), constants)
    mask, answers = expected["attention_mask"].astype(bool), expected["decoder_input_ids"]
    encoded = final(network.encode(expected["input_ids"]))
    logits = network.logits(final(network.decode(answers, network.memory(encoded), mask)))
    return error(expected["encoder_last_hidden_state"], encoded, mask), error(expected["logits"], logits, answers != 1)


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize("case", RIGHT, ids=str)
def test_the_exporters_right_files_give_the_recorded_outputs(case, file):
    assert max(errors(case, file)) < 5e-6


@pytest.mark.parametrize("file", FILES)
def test_its_file_for_a_scaled_embedding_is_wrong(file):
    assert min(errors(WRONG, file)) > 0.1


def test_the_engines_own_constants_are_beyond_the_tolerance():
    assert 5e-5 < max(errors(RIGHT[0], "model.pb", BUILT_IN)) < 1e-3


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("topp", None, "lacks topp"),
        ("beam_size", 5, "beam_size"),
        ("head_num", 5, "sizes"),
        ("sampling_method", list(b"ppl"), "sampling_method"),
    ],
)
def test_what_the_engine_refuses_does_not_load(tmp_path, key, value, words):
    path = shutil.copyfile(RIGHT[0].folder / "targets/lightseq/model.hdf5", tmp_path / "model.hdf5")
    with h5py.File(path, "r+") as file:
        del file["model_conf"][key]
        if value:
            file["model_conf"][key] = value
    with pytest.raises(ValueError, match=words):
        Loaded(path)
