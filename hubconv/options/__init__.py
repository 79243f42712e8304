"""Every option, declared once. The command line is generated from these classes, and the API is typed by them."""

from hubconv.options.checking import VISIBILITY, check_target_options, checked, shaping_keys
from hubconv.options.commands import (
    BuildOptions,
    CacheOptions,
    CardOptions,
    ConvertOptions,
    MirrorOptions,
    PublishOptions,
    PushOptions,
    SourceOptions,
    VerifyOptions,
)
from hubconv.options.option import Location, Option, declared, flag
from hubconv.options.parsers import byte_count
from hubconv.options.targets import LIGHTSEQ_POSITIONS, LIGHTSEQ_SEARCHES, LIGHTSEQ_WIDTHS, LightseqOptions

__all__ = [
    "LIGHTSEQ_POSITIONS",
    "LIGHTSEQ_SEARCHES",
    "LIGHTSEQ_WIDTHS",
    "VISIBILITY",
    "BuildOptions",
    "CacheOptions",
    "CardOptions",
    "ConvertOptions",
    "LightseqOptions",
    "Location",
    "MirrorOptions",
    "Option",
    "PublishOptions",
    "PushOptions",
    "SourceOptions",
    "VerifyOptions",
    "byte_count",
    "check_target_options",
    "checked",
    "declared",
    "flag",
    "shaping_keys",
]
