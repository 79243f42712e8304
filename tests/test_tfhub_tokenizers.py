"""tokenizer.json against Google's steps and the sentencepiece library, on random awkward text."""

import io
import json
import random
import re
import sys
import unicodedata
from pathlib import Path

import pytest
import sentencepiece
from tokenizers import Regex, Tokenizer, normalizers

from hubconv.containers.blob import Blob
from hubconv.formats.tfhub.run.text import Pieces, Words
from hubconv.tokenization.albert import AlbertPieces
from hubconv.tokenization.drift import TEXT_DRIFT
from hubconv.tokenization.marks import COMBINING
from hubconv.tokenization.sentencepiece import read_model
from hubconv.tokenization.wordpiece import SPECIAL, WordPiece

LETTERS = "abAB12,.'`-(éÉİßΣΣΔδςσ東한कीुั्ｶ½ﬁ¨´™…😀\u0301\u0327"  # noqa: RUF001
BLANKS = "    \t\n\r\x0b\x00\x07\x1f\x85\xa0\xad\u200b\u200d\u2028\u3000\ufeff\ufffd"


def texts(count, alphabet=LETTERS * 2 + BLANKS):
    chance = random.Random(count)
    return ["".join(chance.choices(alphabet, k=chance.randrange(12))) for _ in range(count)]


def differing(tokenizer, google, samples, form=list):
    shipped = Tokenizer.from_str(json.dumps(tokenizer.pipeline()))
    return [text for text in samples if form(shipped.encode(text).ids) != form(google.encode(text, None).ids)]


@pytest.mark.parametrize("lowercase", [True, False])
def test_wordpiece_splits_as_google_does(lowercase):
    letters = sorted({*LETTERS, *"eiI\u1112\u1161\u11ab"})
    tokens = [*SPECIAL.values(), *letters, *(f"##{letter}" for letter in letters), "ab", "##ba"]
    Path("vocab.txt").write_text("\n".join(tokens), "utf-8")
    ours = WordPiece(
        tokens=tokens, special=SPECIAL, lowercase=lowercase, strip_accents=lowercase, final_sigma=True, longest_word=200
    )
    google = Words(Blob.of(Path("vocab.txt")), lowercase, None)
    assert differing(ours, google, [*texts(5000), "a" * 200, "a" * 201]) == []
    assert [len(list(google.split("a" * length))) for length in (200, 201)] == [200, 1]


def trained(sentences, **options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences),
        model_writer=model,
        vocab_size=120,
        hard_vocab_limit=False,
        control_symbols="[CLS],[SEP],[MASK]",
        minloglevel=2,
        num_threads=1,
        **{"pad_id": 0, "unk_id": 1, "bos_id": -1, "eos_id": -1, **options},
    )
    Path("pieces.model").write_bytes(model.getvalue())
    return Blob.of(Path("pieces.model"))


@pytest.mark.parametrize("lowercase", [True, False])
@pytest.mark.parametrize("kind", ["unigram", "bpe"])
def test_albert_prepares_and_splits_as_google_does(kind, lowercase):
    blob = trained(texts(300), model_type=kind, user_defined_symbols="(,-,.")
    ours = AlbertPieces.of(read_model(blob), lowercase)
    samples = [
        text
        for text in texts(5000)
        if not any(TEXT_DRIFT[name].concerns(text, ours.special.values()) for name in ours.drift)
    ]
    assert len(samples) > 4500
    google = Pieces(blob, lowercase)
    # In a run of one letter, "aa" + "a" scores as "a" + "aa" does, and rounding picks one.
    runs = [text for text in samples if kind == "unigram" and re.search(r"(\w)\1\1", text)]
    assert differing(ours, google, [text for text in samples if text not in runs]) == []
    assert differing(ours, google, runs, form=sorted) == []


def test_a_piece_that_google_cuts_again_is_declared():
    blob = trained(["a 1, b 12, ab 1, 2 ba"] * 9, model_type="bpe")
    ours, google = AlbertPieces.of(read_model(blob), True), Pieces(blob, True)
    assert list(google.split("1,")) == ["\u25811", ","]
    assert differing(ours, google, ["1,", "1 ,"]) == ["1,"]
    assert "digit-comma" in ours.drift


@pytest.mark.skipif(unicodedata.unidata_version != "16.0.0", reason="needs a Python with Unicode 16")
def test_the_combining_marks_are_those_of_unicode():
    every = "".join(c for c in map(chr, range(sys.maxunicode + 1)) if unicodedata.category(c) != "Cs")
    left = normalizers.Replace(Regex(COMBINING), "").normalize_str(every)
    assert set(every) - set(left) == set(filter(unicodedata.combining, every))
