"""What a writer means to write. Every size is known, and no weight has been read yet."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from hubconv.containers.stream import Stream
from hubconv.containers.tensor import Tensor
from hubconv.formats.runner import Constants
from hubconv.model.ledger import Dropped
from hubconv.tokenization.drift import TextDrift

# The closed list of differences that a target may be unable to express. Any other fails verification.
DriftKind = (
    TextDrift
    | Literal["second-gelu", "engine-constants", "dtype"]  # measured
    | Literal["heads", "encoder", "pairs", "positions", "tokens-without-rows", "generation-settings", "forced-bos"]
)


def second_gelu(target: str) -> dict[DriftKind, str]:
    return {
        "second-gelu": "The source uses the tanh GELU in its layers and the erf GELU in its LM head. "
        f"{target} has one activation for both, so the head uses the tanh form."
    }


@dataclass(frozen=True)
class Usage:
    """How the result is loaded, for the card."""

    library: str
    task: str
    tags: list[str]
    model_class: str
    loader: str
    arguments: dict[str, bool] = field(default_factory=dict)
    details: dict[str, str] = field(default_factory=dict)  # whatever else the target's usage template needs


@dataclass(frozen=True, kw_only=True)
class Plan:
    weight_files: Mapping[str, Stream]
    other_files: Mapping[str, Stream]
    tensors: Mapping[str, Tensor]  # by their names in the files
    usage: Usage
    drift: Mapping[DriftKind, str]  # each with a sentence that explains it
    notes: tuple[str, ...]
    keeps_ids: bool = True  # false only where the target imposes its own numbering
    lost_tokens: frozenset[str] = frozenset()  # the source's tokens that have no row here
    left_out: frozenset[str] = frozenset()  # the outputs of heads that the target has no place for
    dropped: tuple[Dropped, ...] = ()  # their tensors
    positions: int | None = None  # with the drift `positions`, how many are kept
    constants: Constants | None = None  # with `engine-constants`, the source's, for the target's runner
    # For a target that names files by their content: given the written files, says what to call each, and what to add.
    finish: Callable[[Mapping[str, Written]], Finish] | None = None

    @property
    def files(self) -> dict[str, Stream]:
        return {**self.other_files, **self.weight_files}


@dataclass(frozen=True)
class Written:
    size: int
    sha1: str


@dataclass(frozen=True)
class Finish:
    names: Mapping[str, str]  # the final name of each written file that is renamed
    added: Mapping[str, bytes]
    details: Mapping[str, str]  # for `Usage.details`
