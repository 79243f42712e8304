"""hubconv.toml: the models to publish, each with the options of `publish`."""

import os
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

from hubconv.errors import HubconvError, UsageError, listing, parsing, suggestion
from hubconv.formats import recipes
from hubconv.hub.pushed import check_repo_name
from hubconv.options import VISIBILITY, Location, PublishOptions, check_target_options, checked, declared, flag
from hubconv.progress import log
from hubconv.pull.address import is_address
from hubconv.release.licenses import stated_metadata
from hubconv.source import is_hub_name

MANIFEST = "hubconv.toml"
_OPTIONS = declared(PublishOptions)
_KEYS = {"repo": "repo", "recipe": "recipe"} | {flag(key)[2:]: key for key in _OPTIONS if key != "token"}
_REQUIRED = ("repo", "recipe", "from")
_NAME_CHECKS: dict[str, Callable[[str], object]] = {
    "repo": check_repo_name,
    "recipe": recipes.recipe_named,
    "to": recipes.target_named,
}
_FAULTY = object()  # stands for a value that has been complained of


class Model(NamedTuple):
    repo: str
    recipe: str
    options: PublishOptions  # checked, and with absolute paths

    @property
    def revision(self) -> str:
        return self.options.get("revision", "main")

    @property
    def sources(self) -> list[str]:
        return cast("list[str]", self.options["source"])

    @property
    def locations(self) -> list[str]:
        """Every path and address that it names."""
        files = [str(value) for key, value in self.options.items() if _OPTIONS[key].is_file and key != "out"]
        return [*self.sources, *files]


def title(repo: str, revision: str) -> str:
    return repo if revision == "main" else f"{repo}@{revision}"


def read(location: Location) -> list[Model]:
    """Raises one error that lists every fault."""
    path = Path(location).expanduser()
    with parsing(str(path), "TOML in UTF-8"):
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    folder, tables = path.absolute().parent, document.get("model", [])
    sections = ("defaults", "model")
    faults = [f"There is no table {key!r}.{suggestion(key, sections)}" for key in document if key not in sections]
    defaults = _values("[defaults]", document.get("defaults", {}), faults)
    if "repo" in defaults:
        faults.append("[defaults]: repo belongs in each [[model]].")
    if not tables or not isinstance(tables, list):
        faults.append("It needs at least one [[model]], written with double brackets.")
    entries = {}
    for number, table in enumerate(tables if isinstance(tables, list) else [], 1):
        repo = table.get("repo") if isinstance(table, dict) else None
        where = f"model {number}" + (f" ({repo})" if isinstance(repo, str) else "")
        entries[where] = values = _placed(defaults | _values(where, table, faults), folder)
        faults += [f"{where}: {fault}" for fault in _faults_of(values)]
    if faults := [*faults, *_clashes(entries)]:
        raise HubconvError(listing(f"{path} cannot be used", faults, most=len(faults)))
    return [Model(values["repo"], values["recipe"], _options(values)) for values in entries.values()]


def selected(models: Sequence[Model], names: Sequence[str]) -> list[Model]:
    """Those named as REPO or REPO@REVISION; all, if there are no names."""
    for name in names:
        if not any(_is_named(model, name) for model in models):
            known = [title(model.repo, model.revision) for model in models]
            raise UsageError(f"The manifest has no entry for {name}.{suggestion(name, known)}")
    return [model for model in models if not names or any(_is_named(model, name) for name in names)]


def completed(recipe: str, repo: str, options: PublishOptions) -> PublishOptions:
    """The options over those of the repository's entry in ./hubconv.toml, if they name no source themselves."""
    if not Path(MANIFEST).is_file():
        return options
    entries, states_visibility = read(MANIFEST), bool(options.keys() & VISIBILITY)
    if "source" in options:
        # Another source may need other options, but it must not make a private repository's first push public.
        is_private = any(model.options.get("private") for model in entries if _is_named(model, repo))
        return options | {"private": True} if is_private and not states_visibility else options
    models = selected(entries, [repo])  # a misspelt name must not publish whichever checkpoint lies here
    revision = options.get("revision", models[0].revision if len(models) == 1 else "main")
    if not (model := next((model for model in models if model.revision == revision), None)):
        heading = f"{MANIFEST} has no entry for {repo} at {revision}, only at"
        raise HubconvError(listing(heading, [model.revision for model in models], "Give --revision or --from."))
    if recipe != model.recipe and recipes.AUTO not in (recipe, model.recipe):
        raise HubconvError(f"{MANIFEST} gives {repo} the recipe {model.recipe}, not {recipe}.")
    log.info("Using the entry for %s in %s", title(repo, revision), MANIFEST)
    stated = {key: value for key, value in model.options.items() if not (states_visibility and key in VISIBILITY)}
    return checked(PublishOptions, {**stated, **options})


def _is_named(model: Model, name: str) -> bool:
    repo, has_revision, revision = name.partition("@")
    return repo.lower() == model.repo.lower() and (not has_revision or revision == model.revision)


def _values(where: str, table: object, faults: list[str]) -> dict[str, Any]:
    """A table's parsed values under their names in the API. Adds what is wrong with them to `faults`."""
    if not isinstance(table, dict):
        faults.append(f"{where}: it must be a table.")
        return {}
    values: dict[str, Any] = {}
    for word, value in table.items():
        if word == "token":
            faults.append(f"{where}: a token does not belong in a file. Set HF_TOKEN, or run `hf auth login`.")
        elif not (key := _KEYS.get(word.replace("_", "-"))):
            meant = suggestion("from" if word == "source" else word, _KEYS)
            faults.append(f"{where}: there is no key {word!r}.{meant}")
        elif key in values:
            faults.append(f"{where}: {word} is given twice.")
        else:
            try:
                values[key] = _parsed(key, value)
            except (ValueError, UsageError) as error:
                values[key] = _FAULTY
                faults.append(
                    f"{where}: bad value for {word}: {error}" + ("." if isinstance(error, ValueError) else "")
                )
    return values


def _parsed(key: str, value: object) -> object:
    if key in _NAME_CHECKS:
        if not isinstance(value, str):
            raise ValueError("it must be text")
        _NAME_CHECKS[key](value)
        return value
    if (parsed := _OPTIONS[key].parse(value)) == [] and key == "source":
        raise ValueError("it names nothing")
    return parsed


def _placed(values: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """With paths that do not depend on the current folder."""

    def place(name: str, may_be_on_hub: bool) -> str:
        if is_address(name):
            return name
        if may_be_on_hub and is_hub_name(name, folder):
            return f"hf://{name}"
        return str(folder / os.path.expanduser(name))  # noqa: PTH111 - Path.expanduser() can raise

    recipe, placed = recipes.RECIPES.get(values.get("recipe", "")), dict(values)
    for key, value in values.items():
        if key == "source" and value is not _FAULTY:
            placed[key] = [place(name, bool(recipe and recipe.takes_hub_names)) for name in value]
        elif key in _OPTIONS and _OPTIONS[key].is_file and value is not _FAULTY:
            placed[key] = place(value, key == "tokenizer")
    return placed


def _options(values: Mapping[str, Any]) -> PublishOptions:
    return checked(PublishOptions, {key: values[key] for key in values if key in _OPTIONS})


def _faults_of(values: Mapping[str, Any]) -> Iterator[str]:
    """What is missing, and which of the sound values do not go together."""
    yield from (f"it has no {word}." for word in _REQUIRED if _KEYS[word] not in values)
    sound: Any = {key: value for key, value in values.items() if value is not _FAULTY and value is not False}
    checks: list[Callable[[], object]] = [lambda: _options(sound)]
    if not any(key.startswith("license") and value is _FAULTY for key, value in values.items()):
        checks.append(lambda: stated_metadata(sound))
    recipe = recipes.RECIPES.get(sound.get("recipe", ""))
    default = recipe.target if recipe and recipe.name != recipes.AUTO else None
    if (target := values.get("to", default)) in recipes.TARGETS:
        checks.append(lambda: check_target_options(sound, target))
    for check in checks:
        try:
            check()
        except UsageError as error:
            yield str(error)


def _clashes(entries: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    owners: dict[object, str] = {}
    for where, values in entries.items():
        repo = values["repo"].lower() if isinstance(values.get("repo"), str) else None
        out = os.path.normpath(values["out"]) if isinstance(values.get("out"), str) else None
        for claim in (
            ("repository and revision", repo, values.get("revision", "main")),
            ("repository and tag", repo, values.get("tag")),
            ("out", out),
        ):
            if all(isinstance(part, str) for part in claim) and owners.setdefault(claim, where) != where:
                yield f"{where}: it has the same {claim[0]} as {owners[claim]}."
