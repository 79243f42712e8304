"""ParlAI's dictionary: four special tokens of its own, then those of the byte-level BPE."""

import re
from dataclasses import dataclass

import numpy as np

from hubconv.containers.stream import json_bytes
from hubconv.containers.tensor import Array
from hubconv.formats.parlai.agents import Agent
from hubconv.formats.parlai.names import SPECIAL
from hubconv.tokenization.byte_pairs import BytePairs

# `gpt2` takes its files from ParlAI's data path, and downloads GPT-2's whatever the model's are. The tokenizer that
# stands in for it is the same code with the same dictionary, and reads the files beside the model.
TOKENIZERS = {"bytelevelbpe": "bytelevelbpe", "gpt2": "slow_bytelevel_bpe"}
_FP16_MULTIPLE = 8
# Loading undoes the escapes of tabs and line ends, has none for a backslash, and knows its special tokens in capitals.
_CHANGED_BY_LOADING = re.compile(r"[\t\n\r]|\\[tnr]|^__(null|start|end|unk|NULL|START|END|UNK)__$")


@dataclass(frozen=True)
class Dictionary:
    tokens: list[str]  # from id 4 on
    rows: Array  # for every id, the row of the source's embedding

    @classmethod
    def of(cls, tokenizer: BytePairs, agent: Agent, fp16: bool) -> Dictionary:
        ids, special = tokenizer.ids, tokenizer.special
        first = [special.get(role, role) for role in ("pad", agent.start[-1], "eos", "unk")]
        # A `<s>` that `__start__` does not stand for goes last, so that the other tokens keep their ids.
        last = [token for role, token in special.items() if role == "bos" and token not in first]
        placed = {*first, *last}
        tokens = [token for token in ids if token not in placed] + last
        rows = [ids[token] for token in (*first, *tokens)]
        padding = fp16_padding(len(rows)) if fp16 else []
        return cls([*tokens, *padding], np.array(rows + [ids[special["unk"]]] * len(padding)))

    def files(self, tokenizer: BytePairs, kind: str) -> dict[str, bytes]:
        spelled = map(as_gpt2_spells, self.tokens) if kind == "gpt2" else self.tokens
        counts = [f"{token}\t{1000000003 - index}\n" for index, token in enumerate(SPECIAL)]
        merges = "".join([f"{left} {right}\n" for left, right in tokenizer.merges])
        return {
            "model.dict": "".join(counts + [f"{token}\t1\n" for token in spelled]).encode(),
            # ParlAI decodes id i as this file's i - 4, so the two must be in one order.
            "model.dict-vocab.json": json_bytes({token: i for i, token in enumerate(self.tokens)}, indent=None),
            "model.dict-merges.txt": f"#version: 0.2\n{merges}".encode(),
        }


def fp16_padding(tokens: int) -> list[str]:
    return [f"__FP16_PAD_{index}__" for index in range(-tokens % _FP16_MULTIPLE)]


def unwritable(tokenizer: BytePairs) -> list[str]:
    tokens = (
        tokenizer.tokens[len(SPECIAL) :] if tuple(tokenizer.tokens[: len(SPECIAL)]) == SPECIAL else tokenizer.tokens
    )
    suspects = [token for token in (*tokens, *tokenizer.missing) if not token.isalpha()]  # far fewer to search
    return list(filter(_CHANGED_BY_LOADING.search, suspects))


def as_gpt2_spells(token: str) -> str:
    return token.encode().decode("ascii", "backslashreplace")
