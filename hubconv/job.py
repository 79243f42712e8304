"""The first moments of a conversion: all that can run on another core is started before anything slow is imported."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from hubconv.formats import recipes
from hubconv.formats.worker import Worker, worker_for
from hubconv.options import BuildOptions, check_target_options
from hubconv.source import Source


class Job(NamedTuple):
    recipe: recipes.Recipe
    target: str
    options: BuildOptions
    source: Source  # being hashed
    worker: Worker | None  # importing the target's framework; None if verification is skipped


def start_worker(recipe: recipes.Recipe, options: BuildOptions) -> None:
    """For a job that must ask the Hub before it starts. The worker imports meanwhile, and `started` finds it idle."""
    if _knows_target(recipe, options):
        with worker_for(f"{_target(recipe, options)}.run"):
            pass


@contextmanager
def started(recipe: recipes.Recipe, options: BuildOptions, verifying: bool = True) -> Iterator[Job]:
    with ExitStack() as stack:

        def aim(recipe: recipes.Recipe) -> tuple[str, Worker | None]:
            check_target_options(options, target := _target(recipe, options))
            return target, stack.enter_context(worker_for(f"{target}.run")) if verifying else None

        aimed = aim(recipe) if _knows_target(recipe, options) else None
        location = options.get("source") or recipes.find_checkpoint(recipe)
        source = stack.enter_context(Source(location, options, hub_names=recipe.takes_hub_names))
        recipe = recipes.detect(source) if recipe.name == recipes.AUTO else recipe
        target, worker = aimed or aim(recipe)
        if verifying and recipe.format == "transformers":  # its own framework runs it, and takes long to import
            stack.enter_context(worker_for("transformers.run"))
        yield Job(recipe, target, options, source, worker)


def _knows_target(recipe: recipes.Recipe, options: BuildOptions) -> bool:
    """Else only the files can tell."""
    return "to" in options or recipe.name != recipes.AUTO


def _target(recipe: recipes.Recipe, options: BuildOptions) -> str:
    return recipes.target_named(options.get("to", recipe.target))
