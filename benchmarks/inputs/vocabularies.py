"""Tokenizers of any size, trained on the English of Python's manual and on made-up words."""

import io
import json
import random
from functools import cache
from pydoc_data.topics import topics

import sentencepiece
import tokenizers

_SYLLABLES = [a + b + c for a in "bcdfghjklmnprstvwz" for b in "aeiou" for c in ("", "", "n", "r", "s", "l", "t")]


def _text(size):
    chance = random.Random(0)
    words = ("".join(chance.choices(_SYLLABLES, k=chance.randint(2, 3))) for _ in range(size))
    manual = [line for topic in topics.values() for line in topic.splitlines() if line.strip()]
    return [*manual[:size], *(f" {word} {word}" for word in words)]


@cache
def byte_pairs(size):
    """The tokens in the order of their ids, and the merges."""
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(_text(size), vocab_size=size, show_progress=False)
    assert tokenizer.get_vocab_size() == size, "the text is too short"
    model = json.loads(tokenizer.to_str())["model"]
    return sorted(model["vocab"], key=model["vocab"].get), [tuple(merge) for merge in model["merges"]]


@cache
def word_pieces(size):
    """The content of a vocab.txt."""
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    words = (token.lower() for token in byte_pairs(2 * size)[0] if token.removeprefix("Ġ").isascii())
    pieces = (word[1:] if word.startswith("ġ") else f"##{word}" for word in words if word != "ġ")
    letters = [chr(code).lower() for code in range(33, 127)]
    return "".join(f"{token}\n" for token in list(dict.fromkeys([*special, *letters, *pieces]))[:size])


@cache
def sentence_pieces(size, like):
    """The content of a model file, with the settings of `albert` or of `llama`."""
    albert = {"pad_id": 0, "unk_id": 1, "bos_id": -1, "eos_id": -1, "control_symbols": ["[CLS]", "[SEP]", "[MASK]"]}
    llama = {"model_type": "bpe", "byte_fallback": True, "normalization_rule_name": "identity"}
    settings = albert if like == "albert" else llama | {"remove_extra_whitespaces": False}
    lines, model = (line.lower() if like == "albert" else line for line in _text(2 * size)), io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=lines, model_writer=model, vocab_size=size, minloglevel=2, **settings
    )
    return model.getvalue()
