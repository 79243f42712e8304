"""What the engine cannot compute, or would not load."""

from collections import Counter
from collections.abc import Iterator, Mapping

from hubconv.containers.tensor import Tensor
from hubconv.formats.lightseq.conf import positions
from hubconv.model.architecture import Architecture, Stack
from hubconv.model.model import Model
from hubconv.options import BuildOptions, LightseqOptions, flag
from hubconv.tokenization.moses import MosesBPE

LARGEST_PROTOBUF = 2**31 - 2**20  # bytes
MOST_VALUES = 2**31 - 1  # in one embedding or stack
_ALIKE = {
    "width": "widths",
    "heads": "numbers of heads",
    "mlp_width": "feed-forward sizes",
    "activation": "activations",
    "epsilon": "epsilons",
    "norm_first": "orders of norms (normalize_before)",
}


def of_the_model(model: Model, options: BuildOptions) -> list[str]:
    architecture = model.architecture
    if not architecture.encoder:
        return ["it has no encoder, and hubconv writes only LightSeq's Transformer and Bert"]
    reasons = [reason for stack in architecture.stacks.values() for reason in _of_a_stack(stack)]
    if architecture.decoder:
        reasons += [*_of_both_stacks(architecture), *_of_the_frame(model)]
    elif architecture.first.sharing or architecture.first.embedding_width:
        reasons.append("its embeddings are projected after their norm, or its layers share weights, as in ALBERT")
    if isinstance(model.tokenizer, MosesBPE):
        reasons.append(f"its tokenizer is {model.tokenizer.summary}, which has no form in tokenizer.json")
    return list(dict.fromkeys([*reasons, *_of_the_options(model, options)]))


def of_the_size(tensors: Mapping[str, Tensor], options: BuildOptions) -> Iterator[str]:
    sizes = Counter[str]()
    for path, tensor in tensors.items():
        sizes[path.partition("/")[0]] += tensor.size
    if options.get("lightseq_format") == "pb" and 4 * sizes.total() > LARGEST_PROTOBUF:
        yield "model.pb would reach protobuf's limit of 2 GiB (use --lightseq-format hdf5)"
    for group in (group for group, size in sizes.items() if size > MOST_VALUES):
        yield f"its {group} has {sizes[group]:,} values, and the engine counts them in 32 bits"


def _of_a_stack(stack: Stack) -> Iterator[str]:
    if stack.norm_first and stack.embedding_norm:
        yield "it has both pre-norm layers (normalize_before) and a norm on the embeddings (layernorm_embedding)"
    if stack.norm_first and not stack.final_norm:
        yield "its pre-norm layers are followed by no final norm"
    if not stack.norm_first and not stack.embedding_norm:
        yield "its post-norm layers follow no norm on the embeddings (layernorm_embedding)"
    if stack.activation not in ("gelu", "gelu_tanh", "relu"):
        yield f"its activation is {stack.activation}, and the engine has only GELU and ReLU"
    if stack.width % 4:
        yield f"its width {stack.width} is not a multiple of 4"
    if stack.mlp_width % 2 or stack.width // stack.heads % 2:
        yield "its feed-forward size or the size of its heads is odd"


def _of_both_stacks(architecture: Architecture) -> Iterator[str]:
    yield from architecture.differences(_ALIKE)
    for stack in architecture.stacks.values():
        if stack.final_norm and not stack.norm_first:
            yield "its post-norm layers are followed by one more norm"
        if stack.token_types or stack.embedding_width or stack.sharing:
            yield "it has token types, embeddings of another width, or layers that share weights"
    if not (head := architecture.lm_head):
        yield "it has no head that generates text"
    elif not head.tied or head.activation:
        yield "its decoder has its own output matrix, which is not tied to the token embedding"


def _of_the_frame(model: Model) -> Iterator[str]:
    tokenizer = model.target_tokenizer or model.tokenizer
    if tokenizer.ids[tokenizer.special["eos"]] == 0:
        yield "its end token has the id 0, which the engine takes to mean the last id"
    # A model tends to choose its BOS unforced. It cannot guess a language.
    if forced := [token for token in model.decoder_start[1:] if token != tokenizer.special.get("bos")]:
        yield f"its decoder must be given {forced[0]} after its start token, and the engine forces no token"


def _of_the_options(model: Model, options: BuildOptions) -> Iterator[str]:
    dtype, width = options.get("dtype"), model.architecture.last.width
    if dtype == "bfloat16":
        yield "the engine does not load bfloat16 (choose another --dtype)"
    if dtype == "float16" and options.get("lightseq_format") == "pb":
        yield "model.pb holds only float32 (use --lightseq-format hdf5 for --dtype float16)"
    if dtype == "float16" and width % 8:
        yield f"its width {width} is not a multiple of 8, which the engine needs for float16"
    if not dtype and model.loses_precision_as("float32"):
        yield "its weights are float64 (--dtype float32 rounds them)"
    if options.get("max_step", 0) > positions(model):
        yield f"it has {positions(model)} positions, fewer than --max-step {options['max_step']}"
    if not model.architecture.decoder:
        for_decoders = [key for key in LightseqOptions.__annotations__ if key not in ("lightseq_format", "max_step")]
        yield from (f"it has no decoder, and so no use for {flag(key)}" for key in for_decoders if key in options)
