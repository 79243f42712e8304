"""How a model's task frames a text, starts the decoder, and extends the dictionary."""

import re
from dataclasses import replace
from typing import NamedTuple

from hubconv.errors import HubconvError, suggestion
from hubconv.formats.settings import Settings
from hubconv.tokenization.tokenizer import Frame, Languages

_MASKING = ("denoising", "masked_lm", "sentence_prediction", "sentence_ranking")


class Task(NamedTuple):
    frame: Frame
    decoder_start: tuple[str, ...]
    added: list[str]  # the symbols that follow the dictionary's lines
    languages: Languages | None = None


def read_task(settings: Settings, family: str, listed: list[str], classifies: bool) -> Task:
    name = settings.text("task")
    if name == "translation_multi_simple_epoch":
        return _many_to_many(settings, listed)
    if name == "translation_from_pretrained_bart" or settings.switch("add_lang_token", False):
        return _mbart(settings)
    mask = ["<mask>"] if name.endswith(_MASKING) or family == "RoBERTa" or classifies else []
    if family in ("RoBERTa", "BART"):
        is_separated = family == "RoBERTa" or settings.get("separator_token") is not None
        single = ("<s>", "$A", "</s>")
        frame = Frame(single, (*single, *["</s>"] * is_separated, "$B", "</s>"))
        return Task(frame, ("</s>", "<s>") if family == "BART" else (), mask)
    return Task(Frame(("$A", "</s>")), ("</s>",), mask)


def _mbart(settings: Settings) -> Task:
    languages = _languages(settings, {code: f"[{code}]" for code in _codes(settings, "langs")})
    start = ["<s>"] if settings.switch("prepend_bos", False) else []
    frame = Frame((*start, "$A", "</s>", languages.source))
    return Task(frame, (languages.target, *start), [*languages.tokens, "<mask>"], languages)


def _many_to_many(settings: Settings, listed: list[str]) -> Task:
    """M2M-100, NLLB and mBART-50."""
    is_mbart = settings.text("lang_tok_style") == "mbart"
    pattern = r"\[([a-z]{2,3}_\w+)\]" if is_mbart else r"__(\w+)__"
    in_file = [match[1] for symbol in listed if symbol[0] in "[_" and (match := re.fullmatch(pattern, symbol))]
    in_pairs = sorted({code for pair in _codes(settings, "lang_pairs") for code in pair.split("-")})
    codes = _codes(settings, "langs") or ([] if settings.text("lang_dict") else in_pairs)
    languages = _languages(settings, {code: f"[{code}]" if is_mbart else f"__{code}__" for code in (*codes, *in_file)})
    main = settings.get("langtoks.main") or [
        settings.text("encoder_langtok"),
        settings.switch("decoder_langtok", False),
    ]
    on_encoder, on_decoder = main if isinstance(main, list) and len(main) == 2 else (None, None)
    if on_encoder == "tgt":  # the input says which language is wanted
        languages = replace(languages, source=languages.target, names_output=True)
    replaces = settings.switch("lang_tok_replacing_bos_eos", False)
    marked = ("$A", languages.source) if replaces else (languages.source, "$A", "</s>")
    start = (languages.target,) if replaces else ("</s>", languages.target)
    added = [*languages.tokens, *["<mask>"] * is_mbart]
    return Task(Frame(marked if on_encoder else ("$A", "</s>")), start if on_decoder else ("</s>",), added, languages)


def _codes(settings: Settings, key: str) -> list[str]:
    value = settings.get(key)
    return [str(code) for code in (value if isinstance(value, list) else settings.text(key).split(",")) if code]


def _languages(settings: Settings, tokens: dict[str, str]) -> Languages:
    """A model for many pairs of languages gets English, or its first language, until the user chooses."""
    if not tokens:
        raise HubconvError("The checkpoint does not list its languages. Give them in order, with --set langs=a,b,c.")
    first_pair = next(iter(_codes(settings, "lang_pairs")), "").split("-")
    usual = next((code for code in tokens if re.match(r"eng?(_|$)", code)), next(iter(tokens)))
    defaults = first_pair if len(first_pair) == 2 and {*first_pair} <= tokens.keys() else [usual, usual]
    source, target = (
        settings.text(f"{side}_lang", code) for side, code in zip(("source", "target"), defaults, strict=True)
    )
    for code in {source, target} - tokens.keys():
        raise HubconvError(f"The model has no language {code}.{suggestion(code, tokens)}")
    return Languages(tokens=tuple(tokens.values()), source=tokens[source], target=tokens[target])
