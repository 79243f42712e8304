"""A function of the API as a command, with the options that `hubconv.options` declares for it."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import click
from click.shell_completion import CompletionItem

import hubconv
from hubconv.cli.output import Output
from hubconv.formats.recipes import TARGETS
from hubconv.options import Option, declared, flag
from hubconv.options.option import switch

_GROUPS = ("Cache", "Mirror", "Source", "Tokenizer", "Target", "ParlAI", "LightSeq", "Verification", "Card", "Push")
_OUTPUT = {
    "json": switch("Output", "Print one JSON object, and nothing else."),
    "quiet": switch("Output", "Print only the folder or the address, warnings and errors."),
}
_INTERRUPTED = 130

Rows = list[tuple[str, str]]


class Argument(NamedTuple):
    metavar: str
    help: str
    is_file: bool = False
    choices: tuple[str, ...] = ()
    default: str | None = None


class Command(click.Command):
    def __init__(
        self,
        name: str,
        help: str,
        arguments: Sequence[Argument],
        kind: type,
        examples: Sequence[str],
        show: Callable[[Output, Any], None] = Output.show,
    ) -> None:
        super().__init__(name, help=help, short_help=help)
        self.examples = [f"hubconv {name} {example}".rstrip() for example in examples]
        self._arguments, self._kind, self._show = arguments, kind, show

    @cached_property
    def sections(self) -> dict[str, Rows]:
        """Each argument and option with its explanation, under the headings of --help."""
        sections = {"Arguments": [(argument.metavar, argument.help) for argument in self._arguments]}
        for group in (*_GROUPS, "Output"):
            keys = [key for key, option in self._options.items() if option.group == group]
            keys.sort(key=lambda key: key not in ("source", "out"))
            sections[group] = [_row(key, self._options[key]) for key in keys]
        return {heading: rows for heading, rows in sections.items() if rows}

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        self.params = self.params or [  # made late, since a run needs those of one command only
            *map(_argument, self._arguments),
            *(_option(key, option) for key, option in self._options.items()),
        ]
        return super().get_params(ctx)

    def format_arguments(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """They are one of the sections."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, rows in self.sections.items():
            with formatter.section(click.style(heading, bold=True)):
                formatter.write_dl([(click.style(name, fg="cyan"), text) for name, text in rows])
        with formatter.section(click.style("Examples", bold=True)):
            formatter.write("".join(f"  {example}\n" for example in self.examples))

    def invoke(self, ctx: click.Context) -> None:
        given = {key: value for key, value in ctx.params.items() if value != ()}
        arguments = [given.pop(argument.metavar.lower()) for argument in self._arguments]
        output = Output(json=given.pop("json"), quiet=given.pop("quiet"))
        # By default the threads of numpy's BLAS spin for a tenth of a second after the import and after each product,
        # on cores that hashing and the worker need.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
        try:
            with output.reporting():
                self._show(output, getattr(hubconv, str(self.name))(*arguments, **given))
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(_INTERRUPTED)

    @property
    def _options(self) -> dict[str, Option]:
        return declared(self._kind) | _OUTPUT


def _row(key: str, option: Option) -> tuple[str, str]:
    return f"{flag(key)} {option.metavar}".rstrip(), option.help + " Repeats." * option.repeats


def _argument(argument: Argument) -> click.Parameter:
    absent: dict[str, Any] = {"default": argument.default} if argument.default else {}
    offers = _offers(argument.choices, argument.is_file)
    return click.Argument([argument.metavar.lower()], shell_complete=offers, **absent)


def _option(key: str, option: Option) -> click.Parameter:
    return click.Option(
        [flag(key), key],
        is_flag=None if option.metavar else True,  # with False, click takes the value for optional
        multiple=option.repeats,
        help=option.help,
        shell_complete=_offers(TARGETS if key == "to" else option.choices, option.is_file or key == "source"),
    )


def _offers(choices: Sequence[str], is_file: bool) -> Callable[[object, object, str], list[CompletionItem[str]]]:
    def offer(context: object, parameter: object, start: str) -> list[CompletionItem[str]]:
        if is_file:
            return [CompletionItem(start, type="file")]
        return [CompletionItem(word) for word in choices if word.startswith(start)]

    return offer
