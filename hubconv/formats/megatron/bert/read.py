"""Reads a BERT into the neutral model."""

from hubconv.formats.megatron.bert.network import MegatronBert
from hubconv.formats.megatron.bert.tokenizer import read_tokenizer
from hubconv.formats.megatron.bert.wrapped import WrappedBert
from hubconv.formats.megatron.checkpoint import Checkpoint
from hubconv.formats.megatron.config import Config, given_tokenizer
from hubconv.formats.settings import citing
from hubconv.model import mapping
from hubconv.model.model import Model
from hubconv.progress import log
from hubconv.source import Source


def read(source: Source, config: Config) -> Model:
    checkpoint, settings = Checkpoint(config), config.settings
    ledger = checkpoint.ledger
    if WrappedBert.WORDS in ledger:
        bert: MegatronBert | WrappedBert = WrappedBert(ledger, settings)
    else:
        bert = MegatronBert(checkpoint, settings)
    settings.check_refusals(
        "hubconv cannot convert this model exactly, since no BERT of another framework has these settings"
    )
    tokenizer, notes = read_tokenizer(source, config)

    with settings.cited():
        whole = bert.architecture(len(tokenizer.tokens))
    ledger.drop_matching(source.options.get("drop", []))
    architecture = bert.architecture(len(tokenizer.tokens))
    with citing("tokenizer", given_tokenizer(source)):
        bert.set_aside(architecture)
    with settings.cited():
        weights = mapping.read(bert.table(), ledger, architecture.slots())
        ledger.close()
    settings.check_overrides()
    if isinstance(bert, MegatronBert) and not architecture.heads.keys() - {"pooler_output"}:
        log.info("The model has no head. If it was trained to embed sentences, add --set pooling=mean.")
    return Model(
        architecture=architecture,
        weights=weights,
        tokenizer=tokenizer,
        ledger=ledger,
        origin=bert.origin,
        layout=checkpoint.layout,
        notes=tuple(notes),
        left_out=frozenset(whole.heads_lacking_in(architecture)),
    )
