"""The recipes, and the way from a format's name to its parts."""

from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast

from hubconv.errors import HubconvError, UsageError, listing, suggestion

if TYPE_CHECKING:  # the command line lists the recipes without loading numpy
    from hubconv.containers.tensor import Tensor
    from hubconv.formats.plan import Plan
    from hubconv.formats.runner import Runner
    from hubconv.model.model import Model
    from hubconv.options import BuildOptions
    from hubconv.source import Source


class Recipe(NamedTuple):
    name: str
    format: str
    target: str  # the default
    patterns: tuple[str, ...]  # what such a checkpoint looks like in the current folder
    later_pieces: str = ""  # files that match those, and that another one stands for

    @property
    def takes_hub_names(self) -> bool:
        return self.name == AUTO or self.format == "transformers"


_NEMO = ("*.nemo", "model_config.yaml", "*/model_config.yaml")
_MEGATRON = ("latest_checkpointed_iteration.txt", "*/latest_checkpointed_iteration.txt")
_NEMO_2 = ("context/model.yaml", "*/context/model.yaml")
_FAIRSEQ = ("*.pt", "*.tar.gz", "*.tar.bz2", "*/model.pt")
_LATER_PIECES = "*-model_part-[1-9]*"
_TFHUB = ("saved_model.pb", "*/saved_model.pb", "*.index", "*/*.ckpt*.index", "*.tar.gz", "*.tgz", "*.zip")
_TRANSFORMERS = ("config.json", "*/config.json")
AUTO = "auto"
_RECIPES = [
    Recipe("hf-bart", "transformers", "lightseq", _TRANSFORMERS),
    Recipe("nemo-bert", "megatron", "transformers", _NEMO),
    Recipe("nemo-gpt", "megatron", "transformers", (*_NEMO, *_NEMO_2)),
    Recipe("megatron-gpt", "megatron", "transformers", _MEGATRON),
    Recipe("fairseq", "fairseq", "transformers", _FAIRSEQ, later_pieces=_LATER_PIECES),
    Recipe("tfhub-bert", "tfhub", "transformers", _TFHUB),
    Recipe("tfhub-albert", "tfhub", "transformers", _TFHUB),
]
_PATTERNS = tuple(dict.fromkeys(pattern for recipe in _RECIPES for pattern in recipe.patterns))
_TOOLKITS = ("model.opt", "*/model.opt", "model*.yml", "*/model*.yml")
# `detect` gives it a format. It keeps its name for the models that have no recipe of their own.
_ANY = Recipe(AUTO, "", "transformers", (*_PATTERNS, *_TOOLKITS), later_pieces=_LATER_PIECES)
RECIPES = {recipe.name: recipe for recipe in (*_RECIPES, _ANY)}
TARGETS = ("transformers", "parlai", "gluonnlp", "lightseq")
# In the order in which they are asked: those that a marker file gives away come first.
FORMATS = ("transformers", "parlai", "gluonnlp", "megatron", "fairseq", "tfhub")
_SOURCE_RUNNERS = {"transformers": "run_source", "gluonnlp": "run.source"}  # where that is not `run` itself


class Finder(Protocol):
    def recognises(self, source: Source) -> bool:
        """Whether the files look like this format's, at a glance. Asking it imports no reader."""


class Reader(Protocol):
    def detect(self, source: Source) -> str:
        """The name of the recipe that fits, or an error that says what the source is instead."""

    def read(self, source: Source) -> Model: ...


class Writer(Protocol):
    def refusals(self, model: Model, options: BuildOptions) -> list[str]:
        """Every reason why the format cannot hold the model."""

    def plan(self, model: Model, options: BuildOptions) -> Plan: ...

    def stored(self, folder: Path) -> dict[str, Tensor]:
        """The tensors of a written release, under the plan's names."""


class Runners(Protocol):
    def open_source(self, source: Source) -> Runner:
        """Called before anything is written. What must be closed afterwards goes into `source.closing`."""


def finder(format: str) -> Finder:
    return cast(Finder, import_module(f"hubconv.formats.{format}.files"))


def reader(format: str) -> Reader:
    return cast(Reader, import_module(f"hubconv.formats.{format}.read"))


def writer(format: str) -> Writer:
    return cast(Writer, import_module(f"hubconv.formats.{format}.write"))


def runners(format: str) -> Runners:
    return cast(Runners, import_module(f"hubconv.formats.{format}.{_SOURCE_RUNNERS.get(format, 'run')}"))


def recipe_named(name: str) -> Recipe:
    if name not in RECIPES:
        raise UsageError(f"There is no recipe {name!r}; there is {', '.join(RECIPES)}.{suggestion(name, RECIPES)}")
    return RECIPES[name]


def target_named(name: str) -> str:
    if name not in TARGETS:
        raise UsageError(f"There is no target {name!r}; there is {', '.join(TARGETS)}.{suggestion(name, TARGETS)}")
    return name


def detect(source: Source) -> Recipe:
    if not (format := next((format for format in FORMATS if finder(format).recognises(source)), None)):
        if _looks_like_lightseq(source):
            raise HubconvError(
                f"{source.path.name} looks like a LightSeq model. hubconv writes those, but they cannot be a source. "
                "Use the checkpoint that it was made from."
            )
        raise HubconvError(f"{source.path.name} is damaged, or no checkpoint of {', '.join(FORMATS)} or NeMo.")
    return RECIPES[reader(format).detect(source)]._replace(format=format)


def _looks_like_lightseq(source: Source) -> bool:
    names = source.open(source.path) if source.path.is_dir() else [source.path.name]
    return any(name in names for name in ("model.hdf5", "model.pb"))


def find_checkpoint(recipe: Recipe) -> Path:
    """The one checkpoint in the current folder that fits the recipe."""
    matches = [path for pattern in recipe.patterns for path in Path().glob(pattern) if not path.name.startswith(".")]
    matches = [path for path in matches if not fnmatchcase(path.name, recipe.later_pieces)]
    found = sorted(set(map(_marked_by, matches)))
    found = [path for path in found if not fnmatchcase(path.name, "[0-9]_*") or not Path("modules.json").exists()]
    found = [path for path in found if not (path / "provenance.json").exists()] or found  # an earlier run's result
    fitting = found if len(found) == 1 else [path for path in found if _fits(recipe, path)]
    if len(fitting) == 1:
        return fitting[0]
    heading = f"The current folder has {'several checkpoints' if fitting else 'no checkpoint'} for {recipe.name}"
    names = sorted(str(path) for path in fitting or found or Path().iterdir()) or ["nothing"]
    raise HubconvError(listing(f"{heading}. It holds", names, "Name the checkpoint with --from."))


def _marked_by(file: Path) -> Path:
    """A checkpoint is one file, or the folder that a config or a marker lies in."""
    if file.match("context/model.yaml"):
        return file.parent.parent
    return file.parent if file.suffix in (".yaml", ".pb", ".json", ".opt", ".yml", ".txt") else file


def _fits(recipe: Recipe, path: Path) -> bool:
    from hubconv.source import Source

    try:
        with Source(path, {}, hashing=False) as source:
            if recipe.name == AUTO:
                return any(finder(format).recognises(source) for format in FORMATS) and bool(detect(source))
            return reader(recipe.format).detect(source) == recipe.name
    except ForeignModelError:
        return False
    except HubconvError:  # a damaged file may be the very one that the user means
        return True


class ForeignModelError(HubconvError):
    """The files are sound, but hold another kind of model."""
