"""A model, whatever format it came from."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from hubconv.containers.tensor import Tensor
from hubconv.model.architecture import Architecture
from hubconv.model.ledger import Ledger, finite
from hubconv.tokenization.tokenizer import Tokenizer


@dataclass(frozen=True, kw_only=True)
class Model:
    architecture: Architecture
    weights: Mapping[str, Tensor]  # by slot
    tokenizer: Tokenizer
    target_tokenizer: Tokenizer | None = None  # if the decoder has a vocabulary of its own
    decoder_start: tuple[str, ...] = ()  # the tokens that generation starts from
    generation: Mapping[str, object] = field(default_factory=dict)  # decoding settings, in transformers' terms
    has_own_search: bool = False  # `generation` is complete, and no default of fairseq's is to be added
    ledger: Ledger
    origin: str  # the kind of checkpoint, as in "NeMo Megatron BERT"
    layout: str  # how it was stored
    iteration: int | None = None  # of training, if the checkpoint says
    notes: tuple[str, ...] = ()  # what the card must say about how it was read
    left_out: frozenset[str] = frozenset()  # outputs of the source whose heads the user dropped
    never_made: tuple[str, ...] = ()  # tokens that the source's network itself rules out, though it has no bias
    rowless: tuple[str, ...] = ()  # tokens that the source's tokenizer has and its embedding has not
    metadata: Mapping[str, object] = field(default_factory=dict)  # licence, language and tags of the source's card

    def __post_init__(self) -> None:
        shapes = {slot: tensor.shape for slot, tensor in self.weights.items()}
        if differing := shapes.items() ^ self.architecture.slots().items():
            raise LookupError(f"the weights do not fill the architecture's slots: {sorted(differing)}")

    @property
    def parameters(self) -> int:
        return sum(tensor.size for tensor in self.weights.values())

    @property
    def dtype(self) -> str:
        """The dtype that most of the values have."""
        counts = Counter[str]()
        for tensor in self.weights.values():
            counts[tensor.dtype] += tensor.size
        return counts.most_common(1)[0][0]

    def loses_precision_as(self, dtype: str) -> bool:
        exact = {dtype, "float16", "bfloat16"} if dtype == "float32" else {dtype}
        return any(tensor.dtype not in exact for tensor in self.weights.values())

    def cast(self, dtype: str) -> Model:
        weights = {
            slot: finite(tensor.cast(dtype), f"{slot} has values too large for {dtype}. Choose another --dtype.")
            for slot, tensor in self.weights.items()
        }
        return replace(self, weights=weights)

    def extended(self, architecture: Architecture, weights: Mapping[str, Tensor], note: str) -> Model:
        """The same function in a larger architecture. New slots are filled so that they add nothing."""
        slots, dtype = architecture.slots(), self.dtype
        neutral = {slot: Tensor.filled(shape, dtype, slot.endswith("norm.weight")) for slot, shape in slots.items()}
        return replace(self, architecture=architecture, weights=neutral | dict(weights), notes=(*self.notes, note))
