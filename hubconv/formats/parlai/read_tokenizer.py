"""The tokenizer of a ParlAI source, with the ids that ParlAI gives on loading."""

from hubconv.containers.blob import Blob
from hubconv.errors import HubconvError, parsing
from hubconv.formats.parlai.dictionary import as_gpt2_spells, fp16_padding
from hubconv.formats.parlai.names import SPECIAL
from hubconv.formats.settings import Settings
from hubconv.tokenization.byte_pairs import BytePairs, read_merges_of
from hubconv.tokenization.drift import TextDrift
from hubconv.tokenization.tokenizer import Frame, added_token


def read_tokenizer(dictionary: Blob, bpe: dict[str, Blob], settings: Settings, is_bart: bool) -> BytePairs:
    kind, prefix_space = settings.text("dict_tokenizer"), settings.get("bpe_add_prefix_space")
    is_fast = kind == "bytelevelbpe"
    if prefix_space and not is_fast:
        raise HubconvError(f"{kind} with bpe_add_prefix_space adds a space even before a space; tokenizer.json cannot.")
    null, start, end, unknown = (settings.text(f"dict_{name.strip('_')}token", name) for name in SPECIAL)
    with parsing(bpe["model.dict-vocab.json"].name, "the vocabulary of a BPE"):
        numbers = bpe["model.dict-vocab.json"].json()
        pieces = sorted(numbers, key=numbers.__getitem__) if is_fast else list(numbers)
    listed = [line.split("\t")[0] for line in dictionary.lines()] if kind != "slow_bytelevel_bpe" else []
    plain = {name.upper(): name for name in SPECIAL} | ({} if is_fast else {as_gpt2_spells(t): t for t in pieces})
    listed = [plain.get(token, token) for token in listed]
    if listed and (lacking := set(pieces).difference(listed)):  # their ids would be a guess
        raise HubconvError(
            f"{dictionary.name} is cut off, or another model's: it lacks {len(lacking)} tokens of the BPE."
        )
    tokens = list(dict.fromkeys([null, start, end, unknown, *listed, *pieces]))
    if settings.get("fp16") or settings.get("force_fp16_tokens"):
        tokens = list(dict.fromkeys([*tokens, *fp16_padding(len(tokens))]))
    ending = () if settings.get("history_add_global_end_token") is None else (end,)
    drift: tuple[TextDrift, ...] = () if is_fast else ("special-tokens-in-text",)
    return BytePairs(
        tokens=tokens,
        special={"pad": null, "eos": end, "unk": unknown} | ({"bos": start} if is_bart else {}),
        added=[added_token(start, special=True)],
        own_frame=Frame((start, "$A", *ending, end) if is_bart else ("$A", *ending)),
        pieces=(),
        merges=read_merges_of(pieces, bpe["model.dict-merges.txt"], name="model.dict-vocab.json"),
        prefix_space=is_fast and prefix_space in (None, True),
        drift=drift,
    )
