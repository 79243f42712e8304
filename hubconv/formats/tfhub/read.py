"""Reads a TF Hub model or one of Google's checkpoints into the neutral model, without TensorFlow."""

import re

from hubconv.formats.recipes import ForeignModelError
from hubconv.formats.tfhub.bert import Bert, Naming
from hubconv.formats.tfhub.config import Config
from hubconv.formats.tfhub.files import Files, find, recognises
from hubconv.formats.tfhub.tokenizer import CASING, read_tokenizer
from hubconv.model import mapping
from hubconv.model.ledger import Ledger
from hubconv.model.model import Model
from hubconv.source import Source

# What is stored beside the weights, by its key in the bundle.
_NO_WEIGHTS = {
    r".*/(adam_[mv]|(Adam|AdamWeightDecayOptimizer|LAMB|Momentum)(_1)?)|.*/\.OPTIMIZER_SLOT/.*": "an optimizer slot",
    r"beta[12]_power|optimizer/.*|(current_)?loss_scale|(good|bad)_steps": "the optimizer's state",
    r"(global_step|save_counter)(/\.ATTRIBUTES/.*)?": "a counter of the training",
    re.escape(CASING): "the casing flag, which the tokenizer holds",
}


def detect(source: Source) -> str:
    if not recognises(source):
        name = source.path.name
        raise ForeignModelError(f"{name} is no TensorFlow model: it has no saved_model.pb, and no checkpoint's .index.")
    files = find(source)
    return "tfhub-albert" if Naming(_ledger(files), files.tree.name).is_albert else "tfhub-bert"


def read(source: Source) -> Model:
    files = find(source)
    ledger = _ledger(files)
    naming, config = Naming(ledger, files.tree.name), Config(source, files)
    config.check_refusals("Google's BERT and ALBERT have no such settings")
    bert = Bert(naming, ledger, config)
    tokenizer = read_tokenizer(source, files, config, naming.is_albert, bert.rows)
    with config.cited():
        stack = bert.stack(len(tokenizer.tokens))

    whole = bert.architecture(stack)
    ledger.drop_matching(source.options.get("drop", []))
    architecture = bert.architecture(stack, source.options.get("labels", ()))
    bert.check_classifier()
    bert.keep_rows(stack.vocabulary)
    with config.cited():
        weights = mapping.read(bert.table(), ledger, architecture.slots())
        ledger.close()
    config.check_overrides()
    if architecture.classifier and "labels" not in source.options:
        config.notes.append("The checkpoint does not name the classifier's labels; --labels does.")
    return Model(
        architecture=architecture,
        weights=weights,
        tokenizer=tokenizer,
        ledger=ledger,
        origin=f"TensorFlow {'ALBERT' if naming.is_albert else 'BERT'}",
        layout=_layout(files, naming),
        notes=tuple(config.notes),
        left_out=frozenset(whole.heads_lacking_in(architecture)),
    )


def _ledger(files: Files) -> Ledger:
    ledger = Ledger()
    for key, tensor in files.bundle.tensors.items():
        ledger.add(name := files.bundle.names[key], tensor)
        if reason := next((reason for pattern, reason in _NO_WEIGHTS.items() if re.fullmatch(pattern, key)), None):
            ledger.drop(name, reason)
    return ledger


def _layout(files: Files, naming: Naming) -> str:
    if not files.is_saved_model:
        return "TensorFlow checkpoint"
    return "TF1 Hub module" if "tfhub_module.pb" in files.tree else f"TF{1 + naming.is_keras} SavedModel"
