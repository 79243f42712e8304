"""The options of each command."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Required, TypedDict

from hubconv.options import parsers
from hubconv.options.option import Location, Option, choice, file, switch
from hubconv.options.targets import LightseqOptions, ParlaiOptions, TargetFiles, TransformersOptions

DTYPES = ("float32", "float16", "bfloat16")
_ANY_DTYPE = f"one of {', '.join(DTYPES)}"


class SourceOptions(TypedDict, total=False):
    sha256: Annotated[
        str,
        Option("Source", "HEX", "What the source file must hash to.", parsers.matching("[0-9a-f]{64}", "a SHA-256")),
    ]
    member: Annotated[str, Option("Source", "NAME", "One model of several in an archive or folder.")]
    config: Annotated[Location, file("Source", "The model's settings, where the checkpoint lacks them.")]
    set: Annotated[
        Mapping[str, object],
        Option("Source", "KEY=VALUE", "A setting that the files lack, such as lowercase=true.", parsers.settings, True),
    ]
    drop: Annotated[
        Sequence[str], Option("Source", "PATTERN", "Tensors to leave out, such as 'classifier.*'.", parsers.texts, True)
    ]
    labels: Annotated[
        Sequence[str],
        Option("Source", "NAMES", "A classifier's labels in order, with commas between.", parsers.names, True),
    ]
    vocab: Annotated[Location, file("Tokenizer", "The vocabulary, if it is not inside or beside the checkpoint.")]
    merges: Annotated[Location, file("Tokenizer", "The merges of a byte-level BPE, likewise.")]
    dict: Annotated[Location, file("Tokenizer", "fairseq's dictionary, likewise.")]
    target_dict: Annotated[Location, file("Tokenizer", "Its dictionary for the decoder, likewise.")]
    bpe_codes: Annotated[Location, file("Tokenizer", "The codes of subword-nmt or fastBPE, likewise.")]
    spm: Annotated[Location, file("Tokenizer", "The SentencePiece model, likewise.")]
    tokenizer: Annotated[Location, file("Tokenizer", "A transformers tokenizer, likewise.", "NAME_OR_DIR")]


class VerifyOptions(SourceOptions, TargetFiles, total=False):
    source: Annotated[
        Location | Sequence[Location],
        Option("Source", "SOURCE", "The checkpoint: a file, an archive, a folder or an address.", parsers.texts, True),
    ]
    reference: Annotated[Location, file("Verification", "Outputs recorded by the source framework, to reproduce.")]
    tolerance: Annotated[
        float, Option("Verification", "ERROR", "The largest error that passes. Default: 5e-5.", parsers.tolerance)
    ]


class CardOptions(TypedDict, total=False):
    license: Annotated[
        str,
        Option(
            "Card", "ID", "The licence, such as apache-2.0.", parsers.matching(r"[a-z0-9][a-z0-9.+-]*", "a licence id")
        ),
    ]
    license_name: Annotated[
        str,
        Option(
            "Card",
            "NAME",
            "The name of a licence that has no id on the Hub.",
            parsers.matching(r"[a-z0-9.-]+", "made of letters, digits, dots and hyphens"),
        ),
    ]
    license_file: Annotated[Location, file("Card", "The licence's text, published as LICENSE.")]
    language: Annotated[
        Sequence[str], Option("Card", "CODE", "A language of the model, such as en.", parsers.languages, True)
    ]
    origin: Annotated[
        str, Option("Card", "URL", "The public address that the checkpoint came from.", parsers.public_url)
    ]
    card_template: Annotated[Location, file("Card", "A Jinja template for the generated part of the card.")]


class BuildOptions(VerifyOptions, CardOptions, ParlaiOptions, LightseqOptions, TransformersOptions, total=False):
    to: Annotated[str, Option("Target", "FORMAT", "The format to write. Default: the recipe's.")]
    dtype: Annotated[
        str,
        choice(
            "Target", f"{_ANY_DTYPE.capitalize()}. Default: the source's.", *DTYPES, metavar="DTYPE", wanted=_ANY_DTYPE
        ),
    ]


class PushOptions(TypedDict, total=False):
    dry_run: Annotated[bool, switch("Push", "Send nothing to the Hub; print the release folder and its files.")]
    private: Annotated[bool, switch("Push", "Create the repository as private; refuse a public one.")]
    public: Annotated[bool, switch("Push", "Create it as public, even if an input needed credentials.")]
    revision: Annotated[str, Option("Push", "BRANCH", "The branch to commit to. Default: main.", parsers.git_name)]
    create_pr: Annotated[bool, switch("Push", "Open a pull request in place of committing.")]
    tag: Annotated[str, Option("Push", "NAME", "Tag the release. A tag is never moved.", parsers.git_name)]
    commit_message: Annotated[str, Option("Push", "TEXT", "The commit's message.")]
    replace: Annotated[bool, switch("Push", "Replace a model that hubconv did not put in the repository.")]
    token: Annotated[str, Option("Push", "TOKEN", "A token that can write. Default: HF_TOKEN, or the stored login.")]


_Out = Annotated[Location, file("Target", "The release folder to write.", "DIR")]


class ConvertOptions(BuildOptions, total=False):
    out: Required[_Out]
    no_verify: Annotated[bool, switch("Verification", "Skip it. The folder cannot be pushed until `verify` passes.")]


class PublishOptions(BuildOptions, PushOptions, total=False):
    out: _Out


class MirrorOptions(TypedDict, total=False):
    only: Annotated[
        Sequence[str], Option("Mirror", "REPO[@REVISION]", "Only this entry of the manifest.", parsers.texts, True)
    ]
    jobs: Annotated[int, Option("Mirror", "N", "How many models at once. Default: 1.", parsers.whole(range(1, 257)))]
    scheduler: Annotated[str, Option("Mirror", "ADDRESS", "A Dask scheduler, whose workers do the publishing.")]
    plan: Annotated[bool, switch("Mirror", "Only list what is out of date; with --json, as a GitHub matrix.")]
    dry_run: Annotated[bool, switch("Mirror", "Convert and verify every model, and send nothing to the Hub.")]


class CacheOptions(TypedDict, total=False):
    clear: Annotated[bool, switch("Cache", "Remove what is listed.")]
    only: Annotated[
        str,
        choice(
            "Cache",
            "One of downloads, releases (not yet pushed) and cards.",
            "downloads",
            "releases",
            "cards",
            metavar="KIND",
        ),
    ]
