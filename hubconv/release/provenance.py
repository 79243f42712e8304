"""Where a release came from, and what it is: the content of provenance.json."""

from dataclasses import dataclass
from typing import Any

from hubconv.formats.plan import Usage
from hubconv.model.architecture import Architecture
from hubconv.model.model import Model
from hubconv.options import BuildOptions, CardOptions, declared, shaping_keys
from hubconv.pull.address import file_name
from hubconv.source import Input


@dataclass(frozen=True, kw_only=True)
class Description:
    """The model as it was read."""

    origin: str
    layout: str
    iteration: int | None = None
    parameters: int
    dtype: str
    architecture: Architecture
    tokenizer: str

    @classmethod
    def of(cls, model: Model) -> Description:
        return cls(
            origin=model.origin,
            layout=model.layout,
            iteration=model.iteration,
            parameters=model.parameters,
            dtype=model.dtype,
            architecture=model.architecture,
            tokenizer=model.tokenizer.summary,
        )


@dataclass(frozen=True, kw_only=True)
class Provenance:
    format_version: int = 1
    converter: int = 0  # its revision
    recipe: str
    target: str
    source: str  # the name of its file or folder
    address: str | None  # where anyone can fetch it
    inputs: list[Input]
    options: dict[str, Any]
    versions: dict[str, str]
    model: Description
    usage: Usage
    notes: list[str]
    card_template: str | None = None

    @property
    def needed_credentials(self) -> bool:
        return any(item.needed_credentials for item in self.inputs)

    @property
    def checkpoint_hashes(self) -> set[str]:
        return {item.sha256 for item in self.inputs if item.role == "checkpoint"}

    @property
    def shaping_options(self) -> dict[str, Any]:
        """The options that, given the input files, decide the model's files."""
        shaping = shaping_keys()
        return {key: value for key, value in self.options.items() if key in shaping}

    @property
    def basis(self) -> object:
        """All that `mirror` goes by."""
        return self.converter, self.recipe, self.target, {item.identity for item in self.inputs}, self.options

    def makes_same_files_as(self, other: Provenance) -> bool:
        return self._ingredients() == other._ingredients()

    def _ingredients(self) -> object:
        return (
            self.target,
            sorted(item.sha256 for item in self.inputs if item.role != "reference"),
            self.shaping_options,
        )


def recorded_options(options: BuildOptions, inputs: list[Input]) -> dict[str, Any]:
    """The options that repeat a conversion. Of a path, only the last part is kept."""
    public_roles = {item.role for item in inputs if item.address}
    recorded = {}
    for key, option in declared(BuildOptions).items():
        if key in options and key != "source" and key not in CardOptions.__annotations__:
            value: Any = options.get(key)
            is_private = option.is_file and key not in public_roles
            recorded[key] = file_name(value) if is_private else value
    return recorded
