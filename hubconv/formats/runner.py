"""What verification asks of a format: to run that format's own files, in float32."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from hubconv.containers.tensor import Array


@dataclass(frozen=True, kw_only=True)
class Profile:
    """A model's input side. Two profiles' ids are matched by the role of special tokens, and else by token."""

    ids: dict[str, int]  # by token
    special: dict[str, str]  # tokens by role: any of pad, unk, cls, sep, mask, bos, eos
    rows: int  # of the token embedding
    positions: int
    token_types: int = 0
    pairs: bool = True  # whether `encode` takes them
    decoder: Profile | None = None
    start: list[int] = field(default_factory=list)  # of a decoder: the ids that generation starts from
    encoded_width: int = 0  # set if the files lack the encoder, and so need `Batch.encoded`
    causal: bool = False  # a language model: its one stack continues a text
    frequencies: list[float] = field(default_factory=list)  # of rotary positions, in radians a position
    window: int | None = None  # how many tokens each one sees
    whole: list[str] = field(default_factory=list)  # further tokens that are cut out of a text as they are
    chat_templates: dict[str, str] = field(default_factory=dict)
    contradictions: list[str] = field(default_factory=list)  # between the tokenizer's files and the model's
    versions: dict[str, str] = field(default_factory=dict)  # of the framework, if it is the framework that runs

    def id_of(self, role: str) -> int | None:
        return self.ids[self.special[role]] if role in self.special else None


class Encoding(NamedTuple):
    ids: list[int]
    token_types: list[int]  # zeros where the tokenizer gives none


class Batch(NamedTuple):
    """Arrays of shape (texts, positions), padded on the right."""

    ids: Array
    mask: Array
    token_types: Array
    decoder_ids: Array | None = None  # from the decoder's `start` on
    encoded: Array | None = None  # the encoder's output, for a target that has only the decoder


class Constants(NamedTuple):
    """What an engine has built in, and no file can set. Its runner takes others as an argument of `open_release`."""

    exact_gelu: bool
    epsilon: float


class Output(NamedTuple):
    name: str
    values: Array
    without: str | None = None  # set on a second version of an output, computed with this drift taken out


class Runner(Protocol):
    def profile(self) -> Profile: ...

    def encode(self, texts: list[tuple[str, str | None]]) -> list[Encoding]:
        """Each text or pair, with the special tokens around it."""

    def embed(self, batch: Batch) -> Array:
        """The embeddings after their norm, of `decoder_ids` if there are any, and else of `ids`."""

    def run(self, batch: Batch) -> Iterable[Output]:
        """`layer 0`, `layer 1` and so on, `last_hidden_state`, then the outputs in `Architecture.heads`.

        With a decoder: `encoder layer 0`, ..., `encoder_last_hidden_state`, `decoder layer 0`, ..., then the heads.
        `span_logits` are (texts, positions, 2). A source's runner may leave out the layers.
        """


class Generator(Runner, Protocol):
    """The runner of a target that has a decoder."""

    def generate(self, batch: Batch, steps: int) -> list[list[int]]:
        """Decode each text greedily as the target does, for at most `steps` tokens after the start, which is included.

        The start of a language model is the text itself.
        """
