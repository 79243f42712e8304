"""The `positions` check, of what shows only in texts too long to compare: there, rounding exceeds the tolerance."""

import numpy as np

from hubconv.formats.runner import Profile
from hubconv.verification.outputs import judged
from hubconv.verification.report import Check

FREQUENCY_TOLERANCE = 1e-6


def check_positions(ours: Profile, theirs: Profile) -> Check:
    errors = {}
    if ours.frequencies or theirs.frequencies:  # each against its own size, since they span many powers of ten
        is_alike = len(ours.frequencies) == len(theirs.frequencies)
        ratios = np.divide(theirs.frequencies, ours.frequencies) if is_alike else np.inf
        errors["rotary frequencies"] = float(np.nan_to_num(np.abs(ratios - 1).max(), nan=np.inf, posinf=np.inf))
    summary = f"a context of {ours.positions:,} tokens{', its window' * bool(ours.window)}"
    check = judged("positions", summary + ", and each rotary frequency" * bool(errors), errors, FREQUENCY_TOLERANCE)
    sizes = {"context": (ours.positions, theirs.positions), "sliding window": (ours.window, theirs.window)}
    problems = [f"the {name} is {a} in the source and {b} in the result" for name, (a, b) in sizes.items() if a != b]
    return Check.of(check.name, check.summary, check.problems + problems, check.measurements)
