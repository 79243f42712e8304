"""What the files of a transformers tokenizer state, with the defaults of its class where they are silent."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from hubconv.containers.archive import Tree
from hubconv.errors import HubconvError
from hubconv.tokenization.pretrained import content, in_order, optional_json, read_config
from hubconv.tokenization.tokenizer import Frame, Json, added_token
from hubconv.tokenization.wordpiece import SPECIAL

GENERIC = "PreTrained"
_ALIASES = {"TokenizersBackend": GENERIC, "Bart": "Roberta", "DistilBert": "Bert", "Electra": "Bert"}
_FAIRSEQ = {"bos": "<s>", "pad": "<pad>", "sep": "</s>", "unk": "<unk>"}
_ROBERTA = _FAIRSEQ | {"eos": "</s>", "cls": "<s>", "mask": "<mask>"}
_DEFAULTS = {
    GENERIC: {},
    "Bert": SPECIAL,
    "Albert": SPECIAL | {"pad": "<pad>", "unk": "<unk>"},
    "FSMT": _FAIRSEQ,
    **dict.fromkeys(("Roberta", "XLMRoberta", "MBart", "Nllb", "Blenderbot"), _ROBERTA),
}
_FLAGS = added_token("", special=False)


class Folder:
    CLASSES: ClassVar[Mapping[str, Mapping[str, str]]] = _DEFAULTS  # the special tokens that each assumes
    NEEDED: ClassVar[tuple[str, ...]] = ("pad", "unk")

    def __init__(self, files: Tree, default_class: str) -> None:
        self.files, self.config = files, read_config(files)
        kind = str(self.config.get("tokenizer_class") or default_class).removesuffix("Fast").removesuffix("Tokenizer")
        self.kind = _ALIASES.get(kind, kind)
        if self.config.get("auto_map"):
            raise HubconvError(f"The tokenizer {files.name} needs its own code, which hubconv never runs.")
        if self.kind not in self.CLASSES or self.config.get("split_special_tokens"):
            what = "split_special_tokens" if self.kind in self.CLASSES else f"the class {kind[:40]}Tokenizer"
            raise HubconvError(f"The tokenizer {files.name} has {what}, which hubconv does not read.")
        self.saved = optional_json(files, "tokenizer.json")
        roles = _DEFAULTS["Albert"] if self.kind == "Albert" else _ROBERTA  # its bos and eos are cls and sep again
        self._named = {role: self.config.get(f"{role}_token", self.CLASSES[self.kind].get(role)) for role in roles}
        self.special = {role: content(token) for role, token in self._named.items() if token}
        if missing := sorted({*self.NEEDED} - self.special.keys()):
            raise HubconvError(f"The tokenizer {files.name} names no {missing[0]}_token, which hubconv needs.")

    def vocabulary(self) -> list[str]:
        """That of the model in tokenizer.json."""
        vocabulary = self.saved["model"]["vocab"]
        return in_order(vocabulary) if isinstance(vocabulary, dict) else [token for token, _ in vocabulary]

    def with_added(self, tokens: Sequence[str]) -> Json:
        """A tokenizer's `tokens`, `special` and `added`, given the vocabulary of its algorithm."""
        listed = [(token["id"], token) for token in self.saved.get("added_tokens", [])]
        listed += [(int(index), token) for index, token in self.config.get("added_tokens_decoder", {}).items()]
        further = self.config.get("additional_special_tokens") or self.config.get("extra_special_tokens") or []
        named = [token for token in (*self._named.values(), *(further if isinstance(further, list) else ())) if token]
        added = {content(token): self._described(token) for token in named}
        if not listed:
            numbers = optional_json(self.files, "added_tokens.json")
            listed = [(index, added.get(token) or added_token(token, False)) for token, index in numbers.items()]
        added |= {token["content"]: {key: token.get(key, flag) for key, flag in _FLAGS.items()} for _, token in listed}
        beyond = {token["content"]: index - len(tokens) for index, token in listed if index >= len(tokens)}
        tokens = [*tokens, *in_order(beyond)]
        known = set(tokens)
        tokens += [token for token in added if token not in known]  # as transformers appends them
        return {"tokens": tokens, "special": self.special, "added": list(added.values())}

    def roberta_frame(self) -> Frame:
        first, last = self.special["cls"], self.special["sep"]
        return Frame((first, "$A", last), (first, "$A", last, last, "$B", last))

    def saved_frame(self) -> Frame:
        """What the post-processor of tokenizer.json puts around a text."""
        processor = self.saved.get("post_processor") or {}
        steps = [step for step in processor.get("processors", [processor]) if step and step["type"] != "ByteLevel"]
        match steps:
            case []:
                return Frame(("$A",), ("$A", "$B"))
            case [{"type": "RobertaProcessing", "cls": [first, _], "sep": [last, _]}]:
                return Frame((first, "$A", last), (first, "$A", last, last, "$B", last))
            case [{"type": "BertProcessing", "cls": [first, _], "sep": [last, _]}]:
                return Frame((first, "$A", last), (first, "$A", last, "$B", last), typed=True)
            case [{"type": "TemplateProcessing", "single": single, "pair": pair}]:
                typed = any(part["type_id"] for entry in pair for part in entry.values())
                return Frame(_parts(single), _parts(pair), typed)
        raise HubconvError(f"The tokenizer {self.files.name} has a post-processor that hubconv does not read.")

    def _described(self, token: str | Json) -> Json:
        plain = added_token(content(token), special=True)
        if isinstance(token, dict):
            return {key: token.get(key, flag) for key, flag in plain.items()} | {"special": True}
        return plain | {"lstrip": token == "<mask>" and self.kind == "Roberta" and not self.saved}


def _parts(template: list[Json]) -> tuple[str, ...]:
    return tuple("$" * (kind == "Sequence") + part["id"] for entry in template for kind, part in entry.items())
