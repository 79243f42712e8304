"""The options that belong to one target."""

from collections.abc import Callable
from typing import Annotated, TypedDict

from hubconv.options import parsers
from hubconv.options.option import Location, Option, choice, file, switch

LIGHTSEQ_WIDTHS = (1, 2, 4, 8, 16, 32)  # the numbers of beams and of top tokens that its kernels are built for
LIGHTSEQ_POSITIONS = 1024


class TargetFiles(TypedDict, total=False):
    """The inputs of a target, which `verify` must be given again."""

    generation_config: Annotated[Location, file("Target", "Decoding settings in JSON, such as num_beams.")]


def _yes_or_no(help: str) -> Option:
    return Option("ParlAI", "true|false", help, parsers.truth, choices=("true", "false"))


class ParlaiOptions(TypedDict, total=False):
    """Their defaults come from the checkpoint, and a value that would change what it computes is refused."""

    model: Annotated[str, choice("ParlAI", "The agent.", "bart", "transformer/generator")]
    fp16: Annotated[bool, switch("ParlAI", "Let ParlAI run the model in half precision.")]
    delimiter: Annotated[str, Option("ParlAI", "TEXT", "What joins the turns of a dialogue. Default: a new line.")]
    add_prefix_space: Annotated[bool, _yes_or_no("Put a space before each text.")]
    activation: Annotated[str, choice("ParlAI", "The activation.", "gelu", "relu")]
    retain_bos_emb: Annotated[bool, _yes_or_no("Start from <s>, and not from </s>.")]
    history_add_global_end_token: Annotated[str, choice("ParlAI", "What ends the input.", "end", "none")]
    dict_tokenizer: Annotated[str, choice("ParlAI", "ParlAI's tokenizer.", "bytelevelbpe", "gpt2")]


def _lightseq(metavar: str, help: str, parse: Callable[[object], object]) -> Option:
    return Option("LightSeq", metavar, help, parse)


LIGHTSEQ_SEARCHES = {  # the settings that each method reads
    "beam_search": ("beam_size", "length_penalty", "extra_decode_length"),
    "topk": ("topk",),
    "topp": ("topp",),
    "topk_greedy": ("topk", "beam_size"),
}


class LightseqOptions(TypedDict, total=False):
    lightseq_format: Annotated[str, choice("LightSeq", "The container. Default: hdf5.", "hdf5", "pb")]
    max_step: Annotated[
        int,
        _lightseq(
            "N",
            f"The most tokens in an input or output. Default: the model's positions, up to {LIGHTSEQ_POSITIONS}.",
            parsers.whole(range(4, LIGHTSEQ_POSITIONS + 1)),
        ),
    ]
    generation_method: Annotated[
        str,
        choice(
            "LightSeq", "beam_search (the default), topk, topp or topk_greedy.", *LIGHTSEQ_SEARCHES, metavar="METHOD"
        ),
    ]
    beam_size: Annotated[
        int, _lightseq("N", "1, 2, 4, 8, 16 or 32. Default: the source's, or 4.", parsers.whole(LIGHTSEQ_WIDTHS))
    ]
    extra_decode_length: Annotated[
        int,
        _lightseq(
            "N", "How many tokens an output may have beyond its input's. Default: 50.", parsers.whole(range(2**30))
        ),
    ]
    length_penalty: Annotated[
        float,
        _lightseq("NUMBER", "In LightSeq's formula. Default: 1.", parsers.between(-1e38, 1e38, "a finite float32")),
    ]
    topk: Annotated[
        int, _lightseq("N", "For sampling: 1 (the default), 2, 4, 8, 16 or 32.", parsers.whole(LIGHTSEQ_WIDTHS))
    ]
    topp: Annotated[
        float, _lightseq("NUMBER", "For sampling. Default: 0.75.", parsers.between(0, 1, "above 0 and below 1"))
    ]
    only_decoder: Annotated[bool, switch("LightSeq", "Leave the encoder out, for the class TransformerDecoder.")]


class TransformersOptions(TargetFiles, total=False):
    max_shard_size: Annotated[
        int | str, Option("Target", "SIZE", "The most weights in one file. Default: 5GB.", parsers.byte_count)
    ]


OF_ONE_TARGET = {"transformers": TransformersOptions, "parlai": ParlaiOptions, "lightseq": LightseqOptions}
