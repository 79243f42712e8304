"""Fills the templates in model_cards. Whatever a template prints is escaped for the place where it lands."""

from collections import defaultdict
from functools import cache, partial
from typing import Any

from jinja2 import PackageLoader, StrictUndefined, TemplateError
from jinja2.nodes import EvalContext
from jinja2.sandbox import SandboxedEnvironment

from hubconv.errors import HubconvError
from hubconv.model.ledger import Dropped
from hubconv.progress import human_size, scientific
from hubconv.release.command import command, setting
from hubconv.release.escaping import Markdown, filled, hole, python_literal, shell_word, through_holes


def _by_reason(dropped: list[Dropped]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for item in dropped:
        groups[item.reason].append(item.name)
    return groups


def _count(number: int) -> str:
    return next(
        (f"{number / size:.1f}{unit}" for unit, size in (("B", 1e9), ("M", 1e6)) if number >= size), f"{number:,}"
    )


@cache
def _environment() -> SandboxedEnvironment:
    # Sandboxed, because a template can arrive in the provenance of somebody else's release.
    environment = SandboxedEnvironment(
        loader=PackageLoader("hubconv.model_cards", ""),
        undefined=StrictUndefined,
        finalize=hole,
        optimized=False,  # a template runs once
        trim_blocks=True,
        lstrip_blocks=True,
    )
    changes = {name: environment.filters[name] for name in ("lower", "upper", "title")}
    changes["replace"] = partial(environment.filters["replace"], EvalContext(environment))
    environment.filters |= {name: through_holes(change) for name, change in changes.items()}
    environment.filters |= {
        "by_reason": _by_reason,
        "code": lambda value: hole(value, "span"),
        "command": lambda provenance: hole(command(provenance), "shell"),
        "count": _count,
        "link": lambda address: hole(address, "link"),
        "literal": lambda value: hole(python_literal(value), "python"),
        "quoted": shell_word,
        "safe": Markdown,
        "scientific": scientific,
        "setting": setting,
        "size": human_size,
    }
    return environment


def compile_templates(target: str) -> None:
    for name in ("card", f"usage-{target}", "verification", "provenance"):
        _environment().get_template(f"{name}.md.jinja")


def check_template(template: str) -> None:
    try:
        _environment().from_string(template)
    except TemplateError as error:
        raise HubconvError(f"The card template is not valid Jinja: {error}") from error


def render(template: str | None, **values: Any) -> str:
    if template is None:
        return filled(_environment().get_template("card.md.jinja").render(values))
    try:
        return filled(_environment().from_string(template).render(values))
    except Exception as error:
        raise HubconvError(f"The card template failed: {type(error).__name__}: {error}") from error
