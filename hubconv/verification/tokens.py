"""The `tokenizer` check."""

import re
from collections.abc import Collection, Mapping

from hubconv.formats.plan import DriftKind, Plan
from hubconv.formats.runner import Runner
from hubconv.tokenization.drift import TEXT_DRIFT
from hubconv.verification import probes
from hubconv.verification.matching import Matching
from hubconv.verification.report import Check


def check_tokenizer(source: Runner, target: Runner, matching: Matching, plan: Plan) -> tuple[Check, dict[str, str]]:
    """The check, and for each kind of drift in the handling of text, an example if there is one."""
    problems = [*matching.theirs.contradictions, *_vocabulary_problems(matching, plan)]
    if matching.decoder:
        problems += [f"in the decoder, {text}" for text in _vocabulary_problems(matching.decoder, plan)]
    takes_pairs = matching.ours.pairs and "pairs" not in plan.drift
    special = [*matching.ours.special.values(), *matching.theirs.special.values(), *matching.ours.whole]
    if _line_by_line(matching.ours.chat_templates) != _line_by_line(matching.theirs.chat_templates):
        problems.append("the chat template is not the source's")
    texts = [text for text in probes.awkward_texts(matching.ours, special) if takes_pairs or text[1] is None]
    examples: dict[str, str] = {}
    for parts, ours, theirs in zip(texts, source.encode(texts), target.encode(texts), strict=True):
        if (ours.ids, ours.token_types) != (matching.back(theirs.ids), theirs.token_types):
            text = " | ".join(filter(None, parts))
            if kinds := _excuses(parts, plan.drift, special):
                examples.setdefault(kinds[0], text[:120])
            else:
                problems.append(f"{text[:60]!r} is encoded differently")
    count = sum(not _excuses(parts, plan.drift, special) for parts in texts)
    summary = f"the ids of {len(matching.ours.ids):,} tokens, and {count} texts{' and pairs' * takes_pairs}"
    summary += ", and the chat template" * bool(matching.ours.chat_templates)
    return Check.of("tokenizer", summary, problems), examples


def _vocabulary_problems(matching: Matching, plan: Plan) -> list[str]:
    ours, theirs, problems = matching.ours, matching.theirs, []
    if lost := [token for token in matching.lost if token not in plan.lost_tokens]:
        problems.append(f"the result lacks {lost[0]!r}; {len(lost)} tokens are lost")
    if plan.keeps_ids and (moved := matching.moved):
        problems.append(f"{moved[0]!r} does not have its id {ours.ids[moved[0]]}; {len(moved)} tokens differ")
    if plan.keeps_ids and any(theirs.special.get(role) != token for role, token in ours.special.items()):
        problems.append(f"the special tokens are {ours.special} in the source and {theirs.special} in the result")
    if (needed := max(theirs.ids.values()) + 1) != theirs.rows:
        problems.append(f"the ids need {needed} rows, and the embedding has {theirs.rows}")
    return problems


def _line_by_line(templates: Mapping[str, str]) -> dict[str, list[str]]:
    """Jinja makes all line endings alike."""
    return {name: re.split(r"\r\n?|\n", text) for name, text in templates.items()}


def _excuses(parts: probes.Text, drift: Mapping[DriftKind, str], special: Collection[str]) -> list[str]:
    declared = ((kind, difference) for kind, difference in TEXT_DRIFT.items() if kind in drift)
    return [kind for kind, difference in declared if any(difference.concerns(part, special) for part in parts if part)]
