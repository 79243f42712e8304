"""Fetches what a conversion will read, by letting the reader ask for it."""

from dataclasses import dataclass
from pathlib import Path

from hubconv.errors import HubconvError
from hubconv.formats import recipes
from hubconv.progress import log
from hubconv.pull.address import DownloadError
from hubconv.source import Input, Source

# A runner may load these where the reader made do with others.
TOKENIZER_JSON = ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")


@dataclass(frozen=True)
class Pulled:
    path: Path
    address: str | None  # where anyone can fetch it; a repository's is pinned to a commit
    inputs: list[Input]


def prefetch(source: Source) -> Pulled:
    path = source.path
    try:
        recipes.reader(recipes.detect(source).format).read(source)
    except DownloadError:
        raise
    except HubconvError as error:
        source.fetch_all()
        log.warning("It is fetched, but hubconv could not convert it as it stands. %s", error)
    source.fetch_companions(TOKENIZER_JSON)
    return Pulled(path, source.address, source.inputs())
