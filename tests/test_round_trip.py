"""Writing a model and reading it back gives the same bits."""

import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import hubconv
from hubconv.containers.tensor import Tensor
from hubconv.formats import recipes
from hubconv.model.architecture import Architecture, Classifier, LanguageHead, Sharing, Stack
from hubconv.model.ledger import Ledger
from hubconv.release.writing import write_plan
from hubconv.source import Source
from support.corpus import HEADS, Case, cases


def read(path):
    with Source(path, {}, hashing=False) as source:
        return recipes.reader(recipes.detect(source).format).read(source)


def stack(rng, **fixed):
    heads = rng.randint(1, 3)
    sizes = {"heads": heads, "width": heads * rng.choice([2, 4, 6]), "mlp_width": rng.randint(3, 20)}
    return Stack(positions=rng.randint(8, 20), layers=rng.randint(1, 3), **sizes, **fixed)


def encoder(rng, tokens, target):
    families = ["Bert", "Albert", *(["MegatronBert", "Roberta"] if target == "transformers" else [])]
    family, is_free = rng.choice(families), target == "transformers"
    pre, activation = family == "MegatronBert", rng.choice(["gelu", "gelu_tanh", "relu"])
    norms = {"norm_first": pre, "final_norm": pre, "embedding_norm": not pre, "epsilon": rng.choice([1e-5, 1e-12])}
    made = stack(rng, vocabulary=tokens, token_types=rng.randint(1, 3), activation=activation, **norms)
    if family == "Albert":
        sharing = Sharing(groups=rng.randint(1, 2), inner_layers=rng.randint(1, 1 + is_free))
        made = replace(made, sharing=sharing, layers=made.layers * sharing.groups, embedding_width=5)
    is_roberta, (masks, pairs, labels, spans, unties) = family == "Roberta", rng.choices([False, True], k=5)
    head = LanguageHead(activation="gelu" if is_roberta else activation, tied=not (unties and is_free))
    pair = "sentence order" if family == "Albert" else "next sentence"
    return Architecture(
        encoder=replace(made, position_offset=int(is_roberta)),  # the padding id is 0
        pooler=True,
        lm_head=head if masks else None,
        pair_head=pair if pairs and is_free and not is_roberta else None,
        classifier=Classifier(labels=("a", "b", "c"), dense=is_roberta) if labels and is_free else None,
        span_head=spans and is_free,
    )


def encoder_decoder(rng, tokens, target):
    pre, normed, shared, tied, biased, labels = rng.choices([False, True], k=6)
    if target == "parlai":
        normed, shared, tied, biased, labels = normed and not pre, True, True, False, False
    first = stack(
        rng,
        vocabulary=tokens,
        position_offset=0 if target == "parlai" or (pre and not normed) else 2,
        embedding_scale=rng.random() < 0.5,
        activation=rng.choice(["gelu", "relu"]),
        epsilon=1e-5,
        norm_first=pre,
        final_norm=pre,
        embedding_norm=normed,
    )
    return Architecture(
        encoder=first,
        decoder=replace(first, layers=rng.randint(1, 3)),
        shared_tokens=shared,
        lm_head=LanguageHead(activation=None, tied=tied, bias=biased and (pre or normed)),
        classifier=Classifier(labels=("no", "yes"), dense=True) if labels and normed else None,
    )


@pytest.mark.parametrize(
    ("target", "draw", "donor"),
    [
        ("transformers", encoder, HEADS),
        ("transformers", encoder_decoder, Case("hf-bart-safetensors")),
        ("gluonnlp", encoder, HEADS),
        ("parlai", encoder_decoder, Case("hf-bart-safetensors")),
    ],
)
def test_random_architectures_come_back_with_the_same_bits(target, draw, donor):
    original, writer = read(donor.source), recipes.writer(target)
    for seed in range(30):
        rng, values = random.Random(seed), np.random.default_rng(seed)
        architecture = draw(rng, len(original.tokenizer.tokens), target)
        dtype = "float32" if target == "gluonnlp" else rng.choice(["float32", "float16", "bfloat16"])
        arrays = {slot: values.standard_normal(shape, np.float32) for slot, shape in architecture.slots().items()}
        weights = {slot: Tensor(array.shape, "float32", array.copy).cast(dtype) for slot, array in arrays.items()}
        model = replace(original, architecture=architecture, weights=weights, ledger=Ledger())
        assert writer.refusals(model, {}) == [], seed
        (folder := Path(str(seed))).mkdir()
        sharding = {"max_shard_size": rng.choice([4000, "1GB"])} if target == "transformers" else {}
        write_plan(folder, writer.plan(model, sharding), "Writing")
        back = read(folder)
        assert back.architecture == architecture, seed
        if target == "parlai":  # which puts padding first
            rows = np.array([1, 0, *range(2, architecture.first.vocabulary)])
            weights["encoder.tokens.weight"] = weights["encoder.tokens.weight"].take(rows)
        assert [slot for slot in weights if not weights[slot].same_bits(back.weights[slot])] == [], seed


@pytest.mark.parametrize("case", [case for case in cases("") if case.about["kind"] != "decoder"], ids=str)
def test_every_class_that_is_written_reads_back_and_verifies(case):
    first = case.convert("first", to="transformers", no_verify=True).folder
    result = hubconv.convert("auto", source=first, out="second", to="transformers")
    assert (result.report.passed, result.report.evidence) == (True, "framework")
    for name in ("model.safetensors", "config.json"):
        assert (result.folder / name).read_bytes() == (first / name).read_bytes(), name
