"""Whether the given options make sense, each on its own and together."""

from collections.abc import Mapping
from typing import cast

from hubconv.errors import UsageError, suggestion
from hubconv.options.commands import BuildOptions
from hubconv.options.option import declared, flag
from hubconv.options.targets import LIGHTSEQ_SEARCHES, OF_ONE_TARGET
from hubconv.progress import log

VISIBILITY = ("private", "public")
_EXCLUSIVE = [
    VISIBILITY,
    ("jobs", "scheduler"),
    ("plan", "dry_run"),
    ("create_pr", "tag"),
    ("no_verify", "reference"),
    ("no_verify", "tolerance"),
    ("tokenizer", "vocab"),
    ("tokenizer", "spm"),
]


def checked[Options: Mapping[str, object]](kind: type[Options], given: Mapping[str, object]) -> Options:
    """The options that were given, each in its one canonical form."""
    known, options = declared(kind), {}
    for key, value in given.items():
        if key not in known:
            raise UsageError(f"There is no option {key!r} here.{suggestion(key, known)}")
        if value is None or (value is False and not known[key].metavar):
            continue
        try:
            options[key] = known[key].parse(value)
        except ValueError as error:
            raise UsageError(f"Bad value for {flag(key)}: {error}.") from error
    required: set[str] = getattr(kind, "__required_keys__", set())
    if missing := required - options.keys():
        raise UsageError(f"{flag(min(missing))} is required.")
    if options.get("to") == "parlai" and options.get("tokenizer") in ("gpt2", "bytelevelbpe"):
        raise UsageError(f"ParlAI's tokenizer is chosen with --dict-tokenizer {options['tokenizer']}, not --tokenizer.")
    for one, other in _EXCLUSIVE:
        if one in options and other in options:
            raise UsageError(f"{flag(one)} and {flag(other)} cannot be used together.")
    return cast(Options, options)


def check_target_options(options: BuildOptions, target: str) -> None:
    for owner, kind in OF_ONE_TARGET.items():
        if owner != target and (given := [key for key in options if key in kind.__annotations__]):
            raise UsageError(f"{flag(given[0])} needs --to {owner}.")
    _check_search(options)


def _check_search(options: BuildOptions) -> None:
    method = options.get("generation_method", "beam_search")
    for key in options:
        users = [name for name, keys in LIGHTSEQ_SEARCHES.items() if key in keys]
        if not users or method in users:
            continue
        if "generation_method" not in options:
            raise UsageError(
                f"{flag(key)} has no effect on beam search, the default. Add --generation-method {users[0]}."
            )
        # The file has a field for each, and LightSeq's own script fills them all.
        log.warning("%s is written to the file, but has no effect with --generation-method %s.", flag(key), method)


def shaping_keys() -> list[str]:
    """The options that, given the input files, decide the model's files."""
    own = (key for kind in OF_ONE_TARGET.values() for key, option in declared(kind).items() if not option.is_file)
    return ["set", "drop", "labels", "dtype", *own]
