"""The commands. Each calls the function of its name in the API."""

import atexit
import gc
import io
import signal
import sys

import click

from hubconv import options
from hubconv.cli import completion, mirrored
from hubconv.cli.command import Argument, Command
from hubconv.cli.output import Output
from hubconv.cli.spellings import translated
from hubconv.formats.recipes import RECIPES
from hubconv.version import VERSION

_RECIPE = Argument("RECIPE", f"The kind of checkpoint: {', '.join(RECIPES)}.", choices=tuple(RECIPES))
_REPO = Argument("REPO", "The repository on the Hub, as namespace/name.")
_FOLDER = Argument("DIR", "A release folder.", is_file=True)
_SOURCE = Argument("SOURCE", "A file, an archive, a folder or an address.", is_file=True)
_RELEASE = Argument("RELEASE", "A release folder, or hf://REPO.", is_file=True)
_MANIFEST = Argument(
    "MANIFEST", "A TOML file that lists the models. Default: hubconv.toml.", is_file=True, default="hubconv.toml"
)

COMMANDS = [
    Command(
        "publish",
        "Convert, verify, write the card, and push one commit.",
        [_RECIPE, _REPO],
        options.PublishOptions,
        ["nemo-bert org/repo", "nemo-bert org/repo --from bert.nemo --license mit --dry-run"],
    ),
    Command(
        "convert",
        "Convert and verify into a release folder, without pushing.",
        [_RECIPE],
        options.ConvertOptions,
        ["nemo-bert --from bert.nemo --out release"],
    ),
    Command(
        "push",
        "Push a release folder that has passed verification.",
        [_FOLDER, _REPO],
        options.PushOptions,
        ["release org/repo", "release org/repo --create-pr"],
    ),
    Command(
        "verify",
        "Check a release again: against --from, or the public source that it records.",
        [_RELEASE],
        options.VerifyOptions,
        ["hf://org/repo", "release --from bert.nemo"],
    ),
    Command(
        "inspect",
        "Say what a checkpoint is, and which targets can hold it.",
        [_SOURCE],
        options.SourceOptions,
        ["bert.nemo"],
    ),
    Command(
        "pull",
        "Fetch a checkpoint and its tokenizer into the cache, and print its path.",
        [_SOURCE],
        options.SourceOptions,
        ["hf://org/name/bert.nemo", "ngc://org/team/name:1.0"],
        show=Output.show_pulled,
    ),
    Command(
        "card",
        "Write a release's card again with other metadata.",
        [_FOLDER],
        options.CardOptions,
        ["release --license apache-2.0 --language en"],
    ),
    Command(
        "mirror",
        "Publish the models of a manifest, and skip those that are up to date.",
        [_MANIFEST],
        options.MirrorOptions,
        ["--jobs 2", "models.toml --plan --json"],
        show=mirrored.show,
    ),
    Command(
        "cache",
        "Show or clear what hubconv keeps: downloads, releases not yet pushed, and cards.",
        [],
        options.CacheOptions,
        ["", "--clear --only downloads"],
        show=Output.show_cache,
    ),
]


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InOrder,
    commands=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    epilog="Exit status: 0 done, 1 refused or failed, 2 wrong usage, 3 verification failed.",
)
@click.version_option(VERSION, message="hubconv %(version)s", help="Print the version.")
@completion.option("--install-completion", completion.install, "Set up Tab completion. Default: for this shell.")
@completion.option("--show-completion", completion.script, "Print the script for that, to install it yourself.")
def program() -> None:
    """Convert a checkpoint, prove that the result computes the same, and publish it on the Hugging Face Hub."""


def main() -> None:
    gc.set_threshold(200_000)  # imports and vocabularies make many objects and little garbage
    atexit.register(gc.freeze)  # nor need the interpreter look for any as it ends
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a cancelled job cleans up as Ctrl-C does
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a pipe's encoding lacks most letters
        sys.stdout.reconfigure(errors="backslashreplace")
    program(list(translated(sys.argv[1:])), prog_name="hubconv")
