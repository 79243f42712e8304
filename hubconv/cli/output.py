"""The three output modes. Results go to stdout; progress, warnings and errors go to stderr."""

import json
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from hubconv import progress
from hubconv.cli.privacy import discreet, discreet_traceback, harmless
from hubconv.errors import HubconvError, VerificationError

if TYPE_CHECKING:
    from hubconv.prefetch import Pulled
    from hubconv.pull.kept import Cache


class Output(NamedTuple):
    json: bool
    quiet: bool

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Show progress while the body runs, and turn a known failure into its message and exit status."""
        silent = self.json or self.quiet
        handler = _Messages(silent)
        progress.log.addHandler(handler)
        progress.log.setLevel(logging.INFO)
        if sys.stderr.isatty() and not silent:
            progress.bar.set(_terminal_bar)
        else:
            os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
        try:
            with progress.censored_logs(discreet, lambda record: True):  # with HF_DEBUG, libraries log requests
                yield
        except HubconvError as error:
            self._explain(error)
            raise click.exceptions.Exit(error.exit_status) from None
        except BaseException:  # a fault of hubconv's own, whose traceback is the only explanation
            sys.excepthook = lambda kind, error, trace: _print_traceback(error)
            raise
        finally:
            progress.log.removeHandler(handler)

    def show(self, result: Any) -> None:
        from hubconv.cli import summaries

        self._print(result, summaries.brief if self.quiet else summaries.full)

    def show_pulled(self, result: Pulled) -> None:
        self._print(result, lambda pulled: str(pulled.path))

    def show_cache(self, result: Cache) -> None:
        self._print(result, lambda cache: str(cache.folder) if self.quiet else _cache_summary(cache))

    def _print(self, result: Any, as_text: Callable[[Any], str]) -> None:
        if self.json:
            print(json.dumps(asdict(result), default=str))
        elif text := as_text(result):
            click.echo(text)

    def _explain(self, error: HubconvError) -> None:
        if os.environ.get("HF_DEBUG", "").lower() in ("1", "true", "yes", "on"):
            _print_traceback(error)
        report = error.report if isinstance(error, VerificationError) else None
        if self.json:
            details = {"report": asdict(report)} if report else {}
            print(json.dumps({"error": discreet(str(error)), "exit_status": error.exit_status} | details))
        elif report and not self.quiet:
            self.show(report)
        click.echo(f"{click.style('Error:', fg='red', bold=True)} {harmless(discreet(str(error)))}", err=True)


class _Messages(logging.Handler):
    def __init__(self, silent: bool) -> None:
        super().__init__()
        self._silent = silent

    def emit(self, record: logging.LogRecord) -> None:
        """A notice, such as the address that an audit is about to contact, is shown in every mode."""
        is_warning = record.levelno >= logging.WARNING
        if is_warning or not self._silent or hasattr(record, "is_notice"):
            print(("Warning: " if is_warning else "") + harmless(record.getMessage()), file=sys.stderr)


def _print_traceback(error: BaseException) -> None:
    print(harmless(discreet_traceback(error)), end="", file=sys.stderr)


def _cache_summary(cache: Cache) -> str:
    total = progress.human_size(sum(item.size for item in cache.items))
    rows = [f"  {item.kind:9}  {progress.human_size(item.size):>8}  {item.name}" for item in cache.items]
    heading = f"Removed {total} from {cache.folder}" if cache.cleared else f"{cache.folder} holds {total}"
    return harmless("\n".join([heading, *rows]))


@contextmanager
def _terminal_bar(title: str, total: int | None) -> Iterator[progress.Advance]:
    from rich import progress as bars
    from rich.console import Console

    amounts = [bars.DownloadColumn(), bars.TransferSpeedColumn(), bars.TimeRemainingColumn()]
    columns = [bars.TextColumn("{task.description}", markup=False), bars.BarColumn()]
    columns += amounts if total else [bars.TimeElapsedColumn()]
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as display:
        task = display.add_task(harmless(title), total=total)
        yield lambda count: display.advance(task, count)
