"""The `generation` check. The target decodes greedily, and the source must have chosen each of its tokens."""

from collections.abc import Collection, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np

from hubconv.containers.tensor import Array
from hubconv.formats.runner import Batch, Generator, Profile, Runner
from hubconv.verification.matching import Matching
from hubconv.verification.probes import sentences, without_padding
from hubconv.verification.report import Check

_TEXTS, _STEPS = 2, 8


class Generated(NamedTuple):
    texts: Batch
    start: list[int]  # of the decoder, or a language model's prompt, in the source's ids
    steps: int
    results: list[list[int]]  # in the target's ids


def rehearse(target: Generator, profile: Profile) -> Generated | None:
    """The target's answer to its own encoding of the texts, which as a rule is the source's too."""
    if profile.encoded_width or not (profile.causal or profile.decoder):
        return None
    texts, start, steps = _task(profile, sentences(target, profile), ())
    return Generated(texts, start, steps, target.generate(texts, steps))


def generate(
    target: Generator, matching: Matching, batch: Batch, drift: Collection[str], rehearsal: Future[Generated | None]
) -> Generated | None:
    """The target's half of the check, which needs no result of the source. None if either cannot generate."""
    if not (matching.ours.causal or matching.decoder):
        return None
    texts, start, steps = _task(matching.ours, batch, drift)
    asked, earlier = matching.batch(texts), None if rehearsal.exception() else rehearsal.result()
    if earlier and earlier.steps == steps and _is_same(earlier.texts, asked):
        return Generated(texts, start, steps, earlier.results)
    return Generated(texts, start, steps, target.generate(asked, steps))


def _is_same(one: Sequence[Any], other: Sequence[Any]) -> bool:
    return all(map(np.array_equal, one, other, strict=True))


def _task(profile: Profile, batch: Batch, drift: Collection[str]) -> tuple[Batch, list[int], int]:
    if decoder := profile.decoder:
        start = decoder.start[:1] if "forced-bos" in drift else decoder.start
        return _last_texts(batch), start, min(_STEPS, decoder.positions - len(start) - 1)
    start = batch.ids[0, batch.mask[0]][: profile.positions // 2].tolist()  # one text, since each step is slow
    return without_padding(np.array([start])), start, min(_STEPS, profile.positions - len(start))


def check_generation(
    source: Runner, generated: Generated | None, matching: Matching, tolerance: float, drift: Collection[str]
) -> Check:
    """With that drift, the target may lack the source's rules: never padding, and no end as the first token."""
    if generated and matching.ours.causal:
        return _check_continuation(source, generated, matching, tolerance)
    if not generated or not (decoder := matching.decoder):
        return Check.of("generation", "not run", ["the result has no decoder"])
    end, pad = (decoder.ours.ids[decoder.ours.special[role]] for role in ("eos", "pad"))
    strict = "generation-settings" not in drift and not matching.ours.versions  # transformers has no such rules
    (texts, start, steps, results), problems, count = generated, [], 0
    answers = [[*start, *decoder.back(made[len(start) :])] for made in results]
    length = max(2, *map(len, answers)) - 1
    decoder_ids = np.array([[*tokens, *[pad] * length][:length] for tokens in answers])
    scores = _logits(source, texts._replace(decoder_ids=decoder_ids, encoded=None))
    for made, tokens, logits in zip(results, answers, scores, strict=True):
        if made[: len(start)] != decoder.theirs.start or (len(tokens) < len(start) + steps and tokens[-1] != end):
            problems.append(f"the result starts or stops wrongly: {made}")
            continue
        if strict and np.isin(made[len(start) :], decoder.extra).any():
            problems.append(f"the result generates a token that the source does not have: {made}")
        for position in range(len(start), len(tokens)):
            token, banned = tokens[position], [pad, end] if position == 1 else [pad]
            rivals = decoder.our_ids[~np.isin(decoder.our_ids, banned)]
            is_best = _is_best(token, logits[position - 1], rivals, tolerance)
            if not is_best or (strict and token in banned) or (token == end and position < len(tokens) - 1):
                problems.append(f"token {position} of {made} is not the source's choice")
                break
            count += 1
            if token == pad:  # the source never makes it, so nothing says what must follow
                break
    return Check.of("generation", f"{count} tokens of greedy decoding", problems)


def _check_continuation(source: Runner, generated: Generated, matching: Matching, tolerance: float) -> Check:
    _, prompt, steps, (made,) = generated
    ids = np.array([matching.back(made)])
    if len(made) != len(prompt) + steps or not np.array_equal(ids[0, : len(prompt)], prompt):
        return Check.of("generation", "not run", [f"the result starts or stops wrongly: {made}"])
    (logits,) = _logits(source, without_padding(ids))
    wrong = [
        f"token {position} of {made} is not the source's choice"
        for position in range(len(prompt), len(made))
        if not _is_best(int(ids[0, position]), logits[position - 1], matching.our_ids, tolerance)
    ]
    return Check.of("generation", f"{steps} tokens of greedy decoding", wrong[:1])


def _last_texts(batch: Batch) -> Batch:
    """They are decoded together, since each step reads all the weights."""
    part = np.s_[-_TEXTS:, : batch.mask[-_TEXTS:].sum(1).max()]
    encoded = None if batch.encoded is None else batch.encoded[part]
    return Batch(batch.ids[part], batch.mask[part], batch.token_types[part], encoded=encoded)


def _logits(source: Runner, batch: Batch) -> Array:
    logits: Array = next(output.values for output in source.run(batch) if output.name == "logits")
    return logits


def _is_best(token: int, scores: Array, rivals: Array, tolerance: float) -> bool:
    """Or so close to it that rounding could decide."""
    return bool(scores[token] >= scores[rivals].max() - 2 * tolerance * max(1, np.abs(scores).max()))
