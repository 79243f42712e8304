"""What the checkpoint's config, or --set, adds to a tokenizer: special tokens and a chat template."""

import re
from dataclasses import replace

from hubconv.errors import HubconvError, parsing, suggestion
from hubconv.formats.megatron.config import Config
from hubconv.formats.settings import Settings
from hubconv.tokenization.pretrained import Pipeline
from hubconv.tokenization.sentencepiece import SentencePiece
from hubconv.tokenization.tokenizer import Frame, Tokenizer, added_token

_ROLES = ("unk", "pad", "eos", "bos")  # in the order in which NeMo adds them
_GENERATION_TAG = re.compile(r"\{%[-+]?\s*(end)?generation\s*[-+]?%\}")
_SQUEEZES_SPACES = (
    "tokenizer_sentencepiece_ignore_extra_whitespaces",
    "tokenizer.tokenizer_sentencepiece_ignore_extra_whitespaces",
    "tokenizer.ignore_extra_whitespaces",
)


def configured(tokenizer: Tokenizer, config: Config) -> Tokenizer:
    settings = config.settings
    if isinstance(tokenizer, SentencePiece) and tokenizer.model.normalizer_spec.remove_extra_whitespaces:
        for key in _SQUEEZES_SPACES:
            if not settings.switch(key, True):
                raise HubconvError(f"{key} is off, so spaces are kept in a way that tokenizer.json cannot express.")
    tokenizer = _with_special_tokens(tokenizer, config)
    if "eos" not in tokenizer.special:
        raise HubconvError("The tokenizer names no token that ends a text. State it with --set eos_token=TOKEN.")
    if not isinstance(tokenizer, Pipeline) and settings.switch("add_bos_token", False):
        if "bos" not in tokenizer.special:
            raise HubconvError("add_bos_token is on, and the tokenizer has no start token.")
        frame = tokenizer.frame.single
        tokenizer = replace(tokenizer, own_frame=Frame((tokenizer.special["bos"], *frame[frame.index("$A") :])))
    if text := _chat_template(settings):
        tokenizer = replace(tokenizer, chat_templates={"default": text})
    for text in tokenizer.chat_templates.values():
        _check_syntax(text)
    return tokenizer


def _with_special_tokens(tokenizer: Tokenizer, config: Config) -> Tokenizer:
    """The config's new tokens go last. The user can only give roles to tokens that there are."""
    settings = config.settings
    stated, listed = config.special_tokens()
    roles = {role: token for role in _ROLES if (token := settings.recorded(f"tokenizer.{role}_token"))}
    extra = dict.fromkeys(map(str, [*roles.values(), *listed]))
    tokens = [*tokenizer.tokens, *(token for token in extra if token not in tokenizer.ids)]
    known = {token["content"] for token in tokenizer.added}
    added = [*tokenizer.added, *(added_token(token, special=True) for token in extra if token not in known)]
    special = {**tokenizer.special, **{role: stated[role] for role in _ROLES if role in stated}, **roles}
    for role in _ROLES:
        if (token := settings.text(f"{role}_token")) and token not in tokens:
            likely = [*special.values(), *(token["content"] for token in added)]
            raise HubconvError(f"{role}_token is {token!r}, which the tokenizer lacks.{suggestion(token, likely)}")
        special |= {role: token} if token else {}
    return replace(tokenizer, tokens=tokens, special=special, added=added)


def _check_syntax(template: str) -> None:
    """It is parsed, and never run. The tag `generation` is transformers' own."""
    from jinja2 import Environment

    with parsing("The chat template (chat_template.jinja, or chat_template in a config)", "Jinja"):
        Environment(extensions=["jinja2.ext.loopcontrols"]).parse(_GENERATION_TAG.sub("", template))


def _chat_template(settings: Settings) -> str:
    text = settings.get("chat_template") or settings.recorded("tokenizer.chat_template")
    if not isinstance(text, str):  # NeMo 1 has a mapping, in a notation of its own
        return ""
    if text and "{{" not in text and "{%" not in text:
        raise HubconvError(f"chat_template is {text[:60]!r}, and must be the text of a Jinja template.")
    return text
