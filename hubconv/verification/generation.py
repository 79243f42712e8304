"""The `generation` check. The target decodes greedily, and the source must have chosen each of its tokens."""

from collections.abc import Collection

import numpy as np

from hubconv.containers.tensor import Array
from hubconv.formats.runner import Batch, Decoder, Runner
from hubconv.verification.matching import Matching
from hubconv.verification.probes import without_padding
from hubconv.verification.report import Check

_STEPS = 8


def check_generation(
    source: Runner, target: Decoder, matching: Matching, batch: Batch, tolerance: float, drift: Collection[str]
) -> Check:
    """With that drift, the target may lack the source's rules: never padding, and no end as the first token."""
    if not (decoder := matching.decoder):
        return Check.of("generation", "not run", ["the result has no decoder"])
    end, pad = (decoder.ours.ids[decoder.ours.special[role]] for role in ("eos", "pad"))
    strict = "generation-settings" not in drift and not matching.ours.versions  # transformers has no such rules
    start = decoder.ours.start[:1] if "forced-bos" in drift else decoder.ours.start
    steps, problems, count = min(_STEPS, decoder.ours.positions - len(start) - 1), [], 0
    for text in range(len(batch.ids))[-2:]:
        row = batch.ids[text, batch.mask[text]][None]
        if batch.encoded is None:
            made = target.generate(matching.forward[row[0]].tolist(), steps)
        else:
            made = target.generate_from(batch.encoded[text, batch.mask[text]][None], steps)
        tokens = [*start, *decoder.back(made[len(start) :])]
        if made[: len(start)] != decoder.theirs.start or (len(tokens) < len(start) + steps and tokens[-1] != end):
            problems.append(f"the result starts or stops wrongly: {made}")
            continue
        if strict and np.isin(made[len(start) :], decoder.extra).any():
            problems.append(f"the result generates a token that the source does not have: {made}")
        logits = _logits(source, without_padding(row, np.array([tokens[:-1]])))
        for position in range(len(start), len(tokens)):
            token, banned = tokens[position], [pad, end] if position == 1 else [pad]
            is_best = _is_best(token, logits[position - 1], np.setdiff1d(decoder.our_ids, banned), tolerance)
            if not is_best or (strict and token in banned) or (token == end and position < len(tokens) - 1):
                problems.append(f"token {position} of {made} is not the source's choice")
                break
            count += 1
            if token == pad:  # the source never makes it, so nothing says what must follow
                break
    return Check.of("generation", f"{count} tokens of greedy decoding", problems)


def check_continuation(source: Runner, target: Decoder, matching: Matching, batch: Batch, tolerance: float) -> Check:
    """For a language model. One text is enough, since each step reads all the weights."""
    prompt = batch.ids[0, batch.mask[0]][: matching.ours.positions // 2]
    steps = min(_STEPS, matching.ours.positions - len(prompt))
    made = target.generate(matching.forward[prompt].tolist(), steps)
    ids = np.array([matching.back(made)])
    if len(made) != len(prompt) + steps or not np.array_equal(ids[0, : len(prompt)], prompt):
        return Check.of("generation", "not run", [f"the result starts or stops wrongly: {made}"])
    logits = _logits(source, without_padding(ids))
    wrong = [
        f"token {position} of {made} is not the source's choice"
        for position in range(len(prompt), len(made))
        if not _is_best(ids[0, position], logits[position - 1], matching.our_ids, tolerance)
    ]
    return Check.of("generation", f"{steps} tokens of greedy decoding", wrong[:1])


def _logits(source: Runner, batch: Batch) -> Array:
    logits: Array = next(output.values[0] for output in source.run(batch) if output.name == "logits")
    return logits


def _is_best(token: int, scores: Array, rivals: Array, tolerance: float) -> bool:
    """Or so close to it that rounding could decide."""
    return bool(scores[token] >= scores[rivals].max() - 2 * tolerance * max(1, np.abs(scores).max()))
