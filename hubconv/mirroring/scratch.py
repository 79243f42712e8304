"""A run's own downloads lie in folders of their own, so removing them cannot touch anything else in the cache."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from hubconv.errors import HubconvError
from hubconv.manifest import Model
from hubconv.pull import repository, services
from hubconv.pull.address import is_address
from hubconv.pull.cache import download_folder, release_folder
from hubconv.pull.store import lodging
from hubconv.release.staging import Staging


class Scratch(NamedTuple):
    """Names, and not paths: each machine has a cache of its own."""

    own: str  # shared by the models that have the same source
    common: str  # for the other files that several models name
    common_addresses: list[str]

    @contextmanager
    def used_by(self, model: Model) -> Iterator[None]:
        common = set(_entry_names(self.common_addresses)) - set(_entry_names(model.sources))
        earlier = lodging.set(lambda name: download_folder(self.common if name in common else self.own) / name)
        try:
            yield
        finally:
            lodging.reset(earlier)


def remove_downloads(names: list[str]) -> None:
    for name in names:
        shutil.rmtree(download_folder(name), ignore_errors=True)


def remove_release(repo: str, revision: str) -> None:
    """What a failure or a crash has left of a release in the cache."""
    folder = release_folder(repo, revision)
    with suppress(HubconvError, OSError), Staging(folder, []).locked():
        shutil.rmtree(folder, ignore_errors=True)


def _entry_names(locations: Iterable[str]) -> Iterator[str]:
    for address in filter(is_address, locations):
        with suppress(HubconvError, ValueError):  # the download explains a bad address
            in_hub = repository.parse(address)
            yield (in_hub[0] if in_hub else services.request_for(address)).entry.folder.name
