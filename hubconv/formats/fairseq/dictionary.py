"""dict.txt, and the symbols that fairseq puts before and after its lines."""

import itertools
import re
from collections.abc import Sequence

from hubconv.containers.blob import Blob
from hubconv.errors import HubconvError

SPECIAL = {"bos": "<s>", "pad": "<pad>", "eos": "</s>", "unk": "<unk>"}  # in the order of their ids
_LINE = re.compile(r"^(.+) -?\d+(?: #fairseq:overwrite)? *$", re.MULTILINE)
_DATA_TAGS = ["<MINED_DATA>", "<MMT_BT_DATA>", "<SMT_BT_DATA>"]  # NLLB's


def read_symbols(blob: Blob) -> list[str]:
    lines = blob.lines()
    if len(symbols := _LINE.findall("\n".join(lines))) != len(lines):
        number = next(number for number, line in enumerate(lines, 1) if not _LINE.match(line))
        raise HubconvError(f"{blob.name} is not a fairseq dictionary: line {number} is not a symbol and a count.")
    return symbols


def vocabulary(blob: Blob, listed: list[str], added: Sequence[str], rows: int, pieces: int) -> list[str]:
    """A symbol for each row of an embedding. `added` are those of the task, which the file may lack."""
    symbols = [*SPECIAL.values(), *listed]
    known = set(symbols)
    symbols += [symbol for symbol in added if symbol not in known]
    if rows == len(symbols) + len(_DATA_TAGS) and symbols[-1].startswith("__"):
        symbols += _DATA_TAGS
    if pieces > 1 and rows % (8 * pieces) == 0:
        fillers = (name for index in itertools.count() if (name := f"madeupword{index:04}") not in known)
        symbols += itertools.islice(fillers, -len(symbols) % (8 * pieces))
    if len(symbols) != rows:
        has_languages = any(symbol != "<mask>" for symbol in added)
        raise HubconvError(
            f"The dictionary does not fit the weights: the {len(listed)} lines of {blob.name} make {len(symbols)} "
            f"tokens with fairseq's own, and the embedding has {rows} rows.\n"
            "Check that it is the model's own and not that of its other side"
            + (", and that `langs` lists every language (--set langs=a,b,c)." if has_languages else ".")
        )
    return symbols


def distinct(symbols: list[str], by_id: Sequence[str]) -> list[str]:
    """A repeated symbol means its last id, or its first if fairseq uses it `by_id`. The others get a mark."""
    if len(set(symbols)) == len(symbols):
        return symbols
    ids = {symbol: index for index, symbol in enumerate(symbols)} | {symbol: symbols.index(symbol) for symbol in by_id}
    return [symbol if ids[symbol] == index else f"{symbol}#{index}" for index, symbol in enumerate(symbols)]
