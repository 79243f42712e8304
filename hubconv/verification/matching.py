"""Which id of the target stands for which id of the source."""

import numpy as np

from hubconv.containers.tensor import Array
from hubconv.formats.runner import Batch, Profile


class Matching:
    """By role for special tokens, and else by token. `ours` is the source, and `theirs` the target."""

    def __init__(self, ours: Profile, theirs: Profile) -> None:
        self.ours, self.theirs = ours, theirs
        names = {token: theirs.special[role] for role, token in ours.special.items() if role in theirs.special}
        found = {index: theirs.ids.get(names.get(token, token)) for token, index in ours.ids.items()}
        pairs = {index: other for index, other in sorted(found.items()) if other is not None and other < theirs.rows}
        self.lost = [token for token, index in ours.ids.items() if index not in pairs]
        self.moved = [token for token, index in ours.ids.items() if pairs.get(index, index) != index]
        self.our_ids, self.their_ids = np.array(list(pairs), int), np.array(list(pairs.values()), int)
        # Any other token of the target must behave as the unknown one.
        self.extra = np.array(sorted({*theirs.ids.values()} - {*pairs.values(), *theirs.start}), int)
        self.unknown = ours.id_of("unk") or 0
        self.forward = np.full(ours.rows, pairs.get(self.unknown, 0))
        self.forward[self.our_ids] = self.their_ids
        self._back = {other: index for index, other in pairs.items()}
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
