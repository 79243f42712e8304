"""What the runners of all classes share: the tokenizer, and loading that leaves no tensor unaccounted for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers

from hubconv.containers.tensor import Tensor
from hubconv.formats.runner import Encoding, Profile
from hubconv.formats.spill import Spill
from hubconv.formats.transformers.run.on_disk import matrices_on_disk

_ROLES = ("pad", "unk", "cls", "sep", "mask", "bos", "eos")


class Loaded:
    def __init__(self, folder: Path, config: Any, loaders: Sequence[str], is_source: bool) -> None:
        """Loads the first Auto class, then for as long as tensors are left over, those others that the files fill.

        A source need not be of the class that it names, and may have heads that are not converted.
        """
        self.is_source = is_source
        self.folder, self.config, self.models = folder, config, dict[str, Any]()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        spare: set[str] | None = None
        for loader in loaders:
            with matrices_on_disk():
                model, info = getattr(transformers, loader).from_pretrained(
                    folder, dtype=torch.float32, output_loading_info=True, use_safetensors=True, trust_remote_code=False
                )
            missing, unexpected = set(info["missing_keys"]), set(info["unexpected_keys"])
            if loader == "AutoModel" and missing and all(key.startswith("pooler.") for key in missing):
                model.pooler, missing = None, set()  # the bare class can do without
            if not is_source and spare is None and (missing or [type(model).__name__] != config.architectures):
                raise ValueError(f"{config.architectures} is no {loader}, or lacks the tensors {sorted(missing)}")
            if not missing:
                self.models[loader], spare = model.eval(), unexpected & (unexpected if spare is None else spare)
            if self.models and not spare and not config.is_encoder_decoder:  # a classifier's decoder generates too
                break
        if not self.models:
            raise ValueError(f"it lacks the tensors {sorted(missing)}")
        if spare and not is_source:
            raise ValueError(f"no class has a place for the tensors {sorted(spare)}")

    def encode(self, texts: list[tuple[str, str | None]]) -> list[Encoding]:
        # Version 5 leaves out Albert's token types unless asked. A release must give them by itself.
        typed = (self.is_source and getattr(self.config, "type_vocab_size", 0) > 1) or None
        encodings = (self.tokenizer(text, pair, return_token_type_ids=typed) for text, pair in texts)
        return [Encoding(ids := e["input_ids"], e.get("token_type_ids", [0] * len(ids))) for e in encodings]

    def side(self, tokenizer: Any, ids: dict[str, int], embedding: Any, positions: int) -> Profile:
        rows = len(embedding.weight)
        special = {role: token for role in _ROLES if (token := getattr(tokenizer, f"{role}_token", None))}
        if type(tokenizer).__name__ == "FSMTTokenizer":  # it ends a text with its separator
            special.setdefault("eos", special["sep"])
        if self.is_source:  # a token without a row cannot be run, and Albert's bos and eos are its cls and sep again
            ids = {token: index for token, index in ids.items() if index < rows}
            again = ("bos", "eos") if type(tokenizer).__name__ == "AlbertTokenizer" else ()
            special = {role: token for role, token in special.items() if token in ids and role not in again}
        contradictions = [
            f"the config's {role}_token_id is {stated}, and the tokenizer's {ids[special[role]]}"
            for role in ("pad", "bos", "eos")
            if role in special and (stated := getattr(self.config, f"{role}_token_id", None)) != ids[special[role]]
        ]
        if self.tokenizer.model_max_length > positions:
            contradictions.append(f"the tokenizer allows {self.tokenizer.model_max_length} of {positions} positions")
        return Profile(
            ids=ids,
            special=special,
            rows=rows,
            positions=positions,
            token_types=getattr(self.config, "type_vocab_size", 0),
            contradictions=contradictions,
            versions={"transformers": str(transformers.__version__), "torch": str(torch.__version__)},
        )


def end_tokens(generation_config: Any) -> list[int | None]:
    ends = generation_config.eos_token_id
    return ends if isinstance(ends, list) else [ends]


class Seen(Sequence[Any]):
    """Hidden states, which are in memory only while they are looked at."""

    def __init__(self, kept: list[Tensor]) -> None:
        self._kept = kept

    def __len__(self) -> int:
        return len(self._kept)

    def __getitem__(self, index: int | slice) -> Any:
        return Seen(self._kept[index]) if isinstance(index, slice) else torch.tensor(self._kept[index].load())


@contextmanager
def watching(modules: Sequence[Any]) -> Iterator[Seen]:
    """The first output of each call of these modules, in the order of the calls."""
    spill, kept = Spill(), list[Tensor]()

    def keep(module: object, inputs: object, output: Any) -> None:
        kept.append(spill.keep((output if torch.is_tensor(output) else output[0]).numpy()))

    hooks = [module.register_forward_hook(keep) for module in modules]
    try:
        with torch.inference_mode():
            yield Seen(kept)
    finally:
        for hook in hooks:
            hook.remove()
