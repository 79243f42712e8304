"""The sources, and the targets that each is converted to."""

from dataclasses import dataclass, field

_ENCODER = ("transformers", "gluonnlp", "lightseq")
_SEQ2SEQ = ("transformers", "parlai", "lightseq")


@dataclass(frozen=True)
class Case:
    name: str
    recipe: str
    maker: str  # MODULE:FUNCTION, in `inputs`
    path: str = "source"
    targets: tuple[str, ...] = ("transformers",)
    how: dict = field(default_factory=dict)  # for the maker
    options: dict = field(default_factory=dict)  # for hubconv
    sizes: tuple[str, ...] = ("tiny", "base", "large")

    @property
    def input(self):
        """Cases that differ only in their options share one."""
        return "-".join([*self.maker.split(":"), *(f"{key}-{value}" for key, value in self.how.items())])


def _nemo(name, recipe, how, **more):
    maker = {"nemo-bert": "nemo_bert:make", "nemo-gpt": "llama:nemo"}[recipe]
    return Case(name, recipe, maker, "source/model.nemo", how=how, **more)


def _megatron(name, how, **more):
    options = {"tokenizer": "source/tokenizer"}
    return Case(name, "megatron-gpt", "llama:megatron", "source/checkpoints", how=how, options=options, **more)


SOURCES = [
    _nemo("nemo-bert", "nemo-bert", {}, targets=_ENCODER, sizes=("tiny", "base", "1gb", "large")),
    Case("hf-bart", "hf-bart", "transformers:bart", targets=_SEQ2SEQ),
    Case("fairseq-bart", "fairseq", "fairseq:bart", "source/model.pt", _SEQ2SEQ),
    Case("tfhub-bert", "tfhub-bert", "tensorflow:module", targets=_ENCODER),
    _megatron("megatron-gpt", {"layout": "torch_dist"}, sizes=("tiny", "base", "large", "llama-8b")),
    _nemo("nemo-gpt", "nemo-gpt", {"layout": "torch_dist"}),
    Case("fairseq-roberta", "fairseq", "fairseq:roberta", "source/model.pt", ("transformers", "lightseq")),
    Case("tfhub-albert", "tfhub-albert", "tensorflow:albert", targets=("transformers", "gluonnlp")),
    Case("hf-bert", "auto", "transformers:bert", targets=_ENCODER),
    Case("gluonnlp", "auto", "toolkits:gluonnlp", targets=_ENCODER),
    Case("parlai", "auto", "toolkits:parlai", targets=_SEQ2SEQ),
]
# A layout changes how the weights are read, whatever is written, so one target shows it.
LAYOUTS = [
    _nemo("nemo-bert-zarr", "nemo-bert", {"layout": "zarr", "ranks": 2}),
    _nemo("nemo-bert-torch-dist", "nemo-bert", {"layout": "torch_dist"}),
    _nemo("nemo-bert-tp2", "nemo-bert", {"ranks": 2}),
    _megatron("megatron-gpt-tp2", {"ranks": 2}),
    _nemo("nemo-gpt-tp2", "nemo-gpt", {"ranks": 2}),
    Case("fairseq-bart-float16", "fairseq", "fairseq:bart", "source/model.pt", how={"half": True}),
    _nemo("nemo-bert-to-float16", "nemo-bert", {}, options={"dtype": "float16"}),
    _nemo("nemo-bert-to-bfloat16", "nemo-bert", {}, options={"dtype": "bfloat16"}),
    _nemo("nemo-bert-gzip", "nemo-bert", {"gzip": True}),
]
