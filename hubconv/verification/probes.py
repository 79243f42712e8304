"""The inputs that both sides are given. They are text, since random ids raise the rounding error a hundredfold."""

import math
import re
from collections.abc import Iterable, Iterator

import numpy as np

from hubconv.containers.tensor import Array
from hubconv.formats.runner import Batch, Profile, Runner

Text = tuple[str, str | None]

SENTENCES: list[Text] = [
    ("The museum closes early on Sundays, so the guide hurried us past the old maps.", "Nobody seemed to mind."),
    ("How many bridges cross the river in Budapest?", "There are 15, counting the two for trains."),
    ("Yes", None),
    ("Renée's naïve plan cost $4,200 and took 3½ weeks.", None),
]
# Prose without repeats: a model that copies an earlier passage attends so sharply that its rounding grows twentyfold.
_STORY = """\
The ferry to the island leaves twice a day in summer, and only on Fridays once the storms begin. Most of its passengers
are people who live there: a doctor, two teachers, and the farmers who bring their sheep to market. Visitors tend to
stay on deck, where they can watch the cliffs come slowly out of the haze.

For three hundred years the harbour was guarded by a stone tower. Nobody knows who built it, since the parish records
were lost in a fire, but coins found under the floor suggest that it was standing by 1650. Later it served as a prison,
then as a store for salt, and today it holds a small library that opens whenever someone asks for the key.

Fresh water has always been scarce. Each house collects rain from its roof, and during a dry month the council sends a
tanker round the villages. An engineer once proposed a pipe along the sea bed, which would have cost more than all the
land was worth. Instead the islanders dug a reservoir in the hills, by hand, over the course of eleven winters.

What do they do in the evenings? Some mend nets or play cards at the inn, while others rehearse for the choir, which has
won several prizes on the mainland. Children go away to school at the age of twelve, and about half of them return.
Those who do often say that they missed the silence more than anything else.

Biologists arrive every spring to count the birds. They camp on the northern ledges, weigh each chick, and fix a light
metal ring to its leg before putting it back in the burrow. Their figures show that the colony shrank when rats came
ashore from a wreck, and has recovered since the last of these was trapped. One female, marked in her first year, was
seen again four decades later, having flown perhaps five million miles in between.

Trade has changed as well. Wool no longer pays for the shearing, so several families now grow seaweed on ropes in the
bay and sell it to restaurants abroad. A wind turbine supplies most of the electricity, and a cable laid last autumn
lets an accountant work from her kitchen for a firm in the capital. Whether all this will be enough to keep the school
open is a question that comes up at every meeting. The oldest resident, who remembers when there was neither a road nor
a telephone, believes that it will, and has planted an orchard to prove it.

If you decide to go, book a bed well ahead, carry cash, and pack boots that you do not mind ruining. The path along the
western shore takes roughly six hours and crosses two streams without bridges. Ask at the shop about the tide before
setting out, because the last mile lies under water twice a day, and there is no signal with which to call for help.
"""
_AWKWARD = [
    "",
    " ",
    "  spaces   before, between and after  ",
    "tabs\tand\nnew lines\r\nand a no-break\u00a0space",
    "UPPER lower Mixed iPhone McLeod",
    "Ångström façade Straße İstanbul São Tomé",
    "cafe\u0301 and re\u0301sume\u0301, with the accents apart",
    "ΟΔΟΣ Привет שלום مرحبا",
    "漢字 ひらがな 한국어 ไทย",
    "thumbs 👍🏽 up ❤️",
    "don't, “quotes” — dashes… (brackets) [square] <angle> a/b a_b #tag ##twice",
    "3.14159 1,000,000 2nd x86-64 ½ \ufb01ne \uff21\uff22\uff23",
    "zero\u200bwidth soft\u00adhyphen bell\u0007 line\u2028separator",
    "x" * 120,
    "``doubled'' marks",
    "well-known plain words, with 12 commas, stops and dashes. Are they kept?",
]
_LONGEST = 64
_LONG_TEXT = 512  # far enough for slow rotations to show, and near enough for the rounding of their angles
_DECODED = 12
_IDS_AT_ONCE = 1024  # whose embeddings stay in the processor's cache


def awkward_texts(source: Profile, special_tokens: Iterable[str]) -> list[Text]:
    """Fixed texts, special tokens, and words of the vocabulary itself, which show casing whatever its language."""
    words = [token.lstrip("#▁Ġ").removesuffix("@@") for token in sorted(source.ids, key=source.ids.__getitem__)]
    words = [word for word in words if word.isalpha()]
    words = words[:: max(1, len(words) // 300)]
    samples = [" ".join(words[start::4]) for start in range(4)]
    samples += [change(sample) for sample in samples for change in (str.upper, str.title)]
    special = [f"One {token} two{token}." for token in dict.fromkeys(special_tokens)]
    pairs = zip(_AWKWARD[2:], reversed(_AWKWARD[2:]), strict=True)
    singles = (*_AWKWARD, *samples, *special, *(text for text, _ in SENTENCES))
    return [*((text, None) for text in singles), *pairs, *SENTENCES[:2]]


def sentences(runner: Runner, profile: Profile, with_pairs: bool = True) -> Batch:
    # Pairs are here for their token types. A model that has none was seldom trained on the separators between
    # them, and at those its rounding error can be twenty times that on text.
    with_pairs = with_pairs and profile.pairs and profile.token_types > 1
    encodings = runner.encode([(text, pair if with_pairs else None) for text, pair in SENTENCES])
    length = min(max(len(encoding.ids) for encoding in encodings), profile.positions, _LONGEST)
    shape = (len(encodings), length)
    ids, mask, types = np.full(shape, profile.id_of("pad") or 0), np.zeros(shape, bool), np.zeros(shape, int)
    for row, encoding in enumerate(encodings):
        count = min(len(encoding.ids), length)
        kept = [*range(count - 2), -2, -1][-count:]  # a text that is cut keeps its closing tokens
        ids[row, : len(kept)], types[row, : len(kept)] = np.take(encoding, kept, axis=1)
        mask[row, : len(kept)] = True
    decoder_ids = _answers(ids, profile, profile.decoder) if profile.decoder else None
    return Batch(ids, mask, types % _token_types(profile), decoder_ids)


def long_text(runner: Runner, profile: Profile) -> Batch:
    length = min(profile.positions, _LONG_TEXT)
    (encoding,) = runner.encode([(re.sub(r"(?<=.)\n(?=.)", " ", _STORY), None)])
    return without_padding(np.array([encoding.ids[:length]]))


def without_padding(ids: Array) -> Batch:
    return Batch(ids, np.ones(ids.shape, bool), np.zeros_like(ids))


def covering(count: int, source: Profile, with_pairs: bool = True) -> Iterator[tuple[Array, Array]]:
    """Blocks of numbers below `count`, with token types, that between them have every number, position and type."""
    length = min(source.positions, _LONG_TEXT) if source.frequencies else source.positions  # only a table has rows
    rows = np.resize(np.arange(count), (math.ceil(count / length), length))
    at_once, types = max(1, _IDS_AT_ONCE // length), _token_types(source) if with_pairs else 1
    for start in range(0, len(rows), at_once):
        yield rows[start : start + at_once], rows[start : start + at_once] % types


def _answers(ids: Array, encoder: Profile, decoder: Profile) -> Array:
    """For each text, its own ordinary tokens as far as the decoder has them, after the decoder's start."""
    tokens = {index: token for token, index in encoder.ids.items() if token not in encoder.special.values()}
    ordinary = sorted(index for token, index in decoder.ids.items() if token not in decoder.special.values())
    length, rows = min(_DECODED, decoder.positions), []
    for row in ids.tolist():
        known = [decoder.ids[token] for index in row if (token := tokens.get(index)) and token in decoder.ids]
        rows.append([*decoder.start, *known, *ordinary[:length]][:length])
    return np.array(rows)


def _token_types(source: Profile) -> int:
    return source.token_types or 2
