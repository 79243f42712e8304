"""Reads a fairseq checkpoint into the neutral model."""

import re

from hubconv.errors import HubconvError
from hubconv.formats.fairseq import dictionary
from hubconv.formats.fairseq.checkpoint import read_settings, read_weights
from hubconv.formats.fairseq.files import Files
from hubconv.formats.fairseq.network import Network
from hubconv.formats.fairseq.task import Task, read_task
from hubconv.formats.fairseq.tokenizer import read_tokenizers
from hubconv.formats.recipes import ForeignModelError
from hubconv.formats.settings import Settings
from hubconv.model import mapping
from hubconv.model.model import Model
from hubconv.source import Source

_FAMILIES = {
    "RoBERTa": r"roberta\w*|xlmr?|camembert|gottbert",
    "BART": r"bart\w*",
    "mBART": r"mbart\w*",
    "transformer": r"(model_parallel_)?transformer(?!_lm|_pointer|_xl|_monotonic)\w*",
}
_MNLI = ("contradiction", "neutral", "entailment")


def detect(source: Source) -> str:
    _family(read_settings(source, Files(source)))
    return "fairseq"


def read(source: Source) -> Model:
    files = Files(source)
    settings = read_settings(source, files)
    family = _family(settings)
    ledger, pieces = read_weights(files, settings)
    network = Network(ledger, settings, family)
    settings.check_refusals()
    task, vocabularies = _vocabularies(files, settings, network, family, pieces)
    notes: list[str] = []
    if task.languages and not (settings.text("source_lang") and settings.text("target_lang")):
        notes.append(
            f"The checkpoint names no pair of languages, so the defaults are {task.languages.source} to "
            f"{task.languages.target}. --set source_lang and --set target_lang choose others."
        )
    tokenizer, *second = read_tokenizers(source, files, settings, task, vocabularies, notes)
    settings.check_refusals()

    with settings.cited():
        whole = network.architecture(("any",) if network.classifier_names else ())
    ledger.drop_matching(source.options.get("drop", []))
    architecture = network.architecture(_labels(source, files, network))
    table = network.table()
    network.set_copies_aside(architecture)
    with settings.cited():
        weights = mapping.read(table, ledger, architecture.slots())
        ledger.close()
    settings.check_overrides()
    return Model(
        architecture=architecture,
        weights=weights,
        tokenizer=tokenizer,
        target_tokenizer=second[0] if second else None,
        decoder_start=task.decoder_start,
        ledger=ledger,
        origin=f"fairseq {family}",
        layout="one torch file" if pieces == 1 else f"torch files of {pieces} model-parallel pieces",
        notes=tuple(notes),
        left_out=frozenset(whole.heads_lacking_in(architecture)),
    )


def _family(settings: Settings) -> str:
    arch = settings.text("arch")
    if not (family := next((name for name, pattern in _FAMILIES.items() if re.fullmatch(pattern, arch)), None)):
        raise ForeignModelError(
            f"The checkpoint's architecture is {arch[:60] or 'not recorded'}. "
            "hubconv reads fairseq's transformer, BART, mBART, RoBERTa and XLM-R.\n"
            "If it is one of these under another name, say so as in --set arch=transformer."
        )
    return family


def _vocabularies(
    files: Files, settings: Settings, network: Network, family: str, pieces: int
) -> tuple[Task, list[list[str]]]:
    """The symbols of the encoder, and of the decoder if they are others."""
    language = settings.text("source_lang")
    hint = f"This is a {family} with {network.rows('encoder'):,} tokens, and its data folder has "
    blob = files.dictionary(language, hint + (f"dict.{language}.txt." if language else "dict.txt or dict.LANG.txt."))
    listed = dictionary.read_symbols(blob)
    task = read_task(settings, family, listed, classifies=bool(network.classifier_names))
    symbols = dictionary.vocabulary(blob, listed, task.added, network.rows("encoder"), pieces)
    if not task.decoder_start:
        return task, [symbols]
    other = files.target_dictionary(settings.text("target_lang"))
    is_for_both = network.shares_tokens or not re.fullmatch(r"(.*/)?dict\.[^/]+\.txt", blob.name)
    if not other and not is_for_both:
        raise HubconvError("The decoder has an embedding of its own. Supply its dictionary with --target-dict.")
    other, listed = (other, dictionary.read_symbols(other)) if other else (blob, listed)
    theirs = dictionary.vocabulary(other, listed, task.added, network.rows("decoder"), pieces)
    if theirs != symbols and network.shares_tokens:
        raise HubconvError(f"The model has one embedding for both sides, but {blob.name} and {other.name} differ.")
    return task, [symbols] if theirs == symbols else [symbols, theirs]


def _labels(source: Source, files: Files, network: Network) -> tuple[str, ...]:
    if not (count := network.classes):
        return ()
    if labels := source.options.get("labels"):
        if len(labels) != count:
            raise HubconvError(f"--labels names {len(labels)} labels, and the classifier has {count}.")
        return tuple(labels)
    if count > 1 and (blob := files.labels()):
        labels = [label for label in dictionary.read_symbols(blob) if not label.startswith("madeupword")]
        if len(labels) != count:
            raise HubconvError(f"label/dict.txt has {len(labels)} labels, and the classifier {count}. Use --labels.")
        if not any("," in label for label in labels):
            source.implied["labels"] = labels
        return tuple(labels)
    return _MNLI if (network.classifier_names, count) == (["mnli"], 3) else tuple(f"LABEL_{i}" for i in range(count))
