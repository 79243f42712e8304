"""Which id of the target stands for which id of the source."""

from itertools import repeat

import numpy as np

from hubconv.containers.tensor import Array
from hubconv.formats.runner import Batch, Profile

_NONE = -1


class Matching:
    """By role for special tokens, and else by token. `ours` is the source, and `theirs` the target."""

    def __init__(self, ours: Profile, theirs: Profile) -> None:
        self.ours, self.theirs = ours, theirs
        names = {token: theirs.special[role] for role, token in ours.special.items() if role in theirs.special}
        tokens, ids = list(ours.ids), np.fromiter(ours.ids.values(), int)
        found = np.full(max(ours.rows, ids.max() + 1), _NONE)
        renamed = map(names.get, tokens, tokens, strict=True)
        found[ids] = np.fromiter(map(theirs.ids.get, renamed, repeat(_NONE)), int)
        found[found >= theirs.rows] = _NONE
        self.lost = [tokens[at] for at in np.flatnonzero(found[ids] == _NONE)]
        self.moved = [tokens[at] for at in np.flatnonzero((found[ids] != _NONE) & (found[ids] != ids))]
        self.our_ids = np.flatnonzero(found != _NONE)
        self.their_ids = found[self.our_ids]
        # Any other token of the target must behave as the unknown one.
        others = np.fromiter(theirs.ids.values(), int)
        self.extra = np.unique(others[~np.isin(others, np.append(self.their_ids, np.array(theirs.start, int)))])
        self.unknown = ours.id_of("unk") or 0
        self.forward = np.full(ours.rows, max(0, found[self.unknown]))
        self.forward[self.our_ids] = self.their_ids
        self._back = dict(zip(self.their_ids.tolist(), self.our_ids.tolist(), strict=True))
        self.decoder = Matching(ours.decoder, theirs.decoder) if ours.decoder and theirs.decoder else None

    def back(self, ids: list[int]) -> list[int]:
        return [self._back.get(index, self.unknown) for index in ids]

    def batch(self, batch: Batch) -> Batch:
        """The source's batch for the target, whose decoder starts in its own way."""
        decoder_ids = None
        if self.decoder and batch.decoder_ids is not None:
            decoder_ids = self.decoder.forward[batch.decoder_ids]
            ours, theirs = self.decoder.ours.start, self.decoder.theirs.start
            if len(theirs) <= len(ours) and (batch.decoder_ids[:, : len(ours)] == ours).all():
                decoder_ids[:, : len(theirs)] = theirs
        types = self.token_types(batch.token_types)
        return batch._replace(ids=self.forward[batch.ids], token_types=types, decoder_ids=decoder_ids)

    def token_types(self, types: Array) -> Array:
        """A source with no table ignores the types, and so must the target, whichever ones it takes."""
        return types if self.ours.token_types else types % max(1, self.theirs.token_types)
