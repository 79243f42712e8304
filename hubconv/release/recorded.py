"""What an audit may fetch. A provenance may be a stranger's, so it can name public addresses and nothing else."""

from typing import get_args

from hubconv.pull.address import DownloadError, Recorded, is_address, is_secret
from hubconv.release.addresses import address_of_option, source_addresses
from hubconv.release.provenance import Provenance
from hubconv.source import FileOption


def recorded_inputs(provenance: Provenance) -> dict[str, list[Recorded]]:
    """For each option that the conversion had a file for, its public addresses, if any."""
    inputs = provenance.inputs
    found = {"source": source_addresses(provenance) or _origin(provenance)}
    if files := [item for item in inputs if item.role == "tokenizer"]:
        found["tokenizer" if "tokenizer" in provenance.options else "named_tokenizer"] = [address_of_option(files[0])]
    for key in get_args(FileOption):
        files = [item for item in inputs if item.role == key]
        if key in provenance.options:  # a file that served two options is listed once
            files = files or [item for item in inputs if item.name == provenance.options[key]]
            found[key] = [item.address or "" for item in files[:1]]
        elif files and not files[0].address:
            found[key] = []
    hashes, size = frozenset(item.sha256 for item in inputs), sum(item.size for item in inputs)
    return {
        key: [Recorded.of(address, hashes, size) for address in addresses if all(map(_is_public, addresses))]
        for key, addresses in found.items()
    }


def _origin(provenance: Provenance) -> list[str]:
    """What --origin said of a local file. A folder has no hash to hold a download to."""
    is_file = any((item.role, item.name) == ("checkpoint", provenance.source) for item in provenance.inputs)
    return [provenance.address] if provenance.address and is_file else []


def _is_public(address: str) -> bool:
    try:
        return address.isprintable() and is_address(address) and not is_secret(address)
    except DownloadError:
        return False
