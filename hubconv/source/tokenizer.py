"""The files of a transformers tokenizer that the user gives, or that a checkpoint only names."""

import posixpath
from pathlib import PurePosixPath

from hubconv.containers.archive import Tree, is_archive, open_archive
from hubconv.options import Location, VerifyOptions
from hubconv.pull.address import DownloadError, Recorded, file_name, is_address
from hubconv.pull.locate import HUB_NAME, Locator
from hubconv.source.inputs import Inputs
from hubconv.source.names import is_hub_name


class TokenizerOptions(VerifyOptions, total=False):
    named_tokenizer: Recorded | None  # in an audit, all that may be fetched for a tokenizer that the checkpoint names


def fetch_tokenizer(name: str | None, options: TokenizerOptions, locator: Locator, inputs: Inputs) -> Tree:
    given = options.get("tokenizer")
    title = file_name(given) if given and is_address(given) else str(given or name)
    try:
        path = locator.locate(_location(title, options)).path.absolute()
    except DownloadError as error:
        advice = "Supply it with --vocab FILE, or with --tokenizer and a folder or a Hub name."
        raise DownloadError(f"The tokenizer {title!r} could not be fetched. {error}\n{advice}") from error
    if path.is_file() and is_archive(path):
        files = open_archive(inputs.file("tokenizer", path, path.name))
        return files.under(posixpath.commonpath([str(PurePosixPath(file).parent) for file in files] or ["."]))
    return inputs.folder("tokenizer", path if path.is_dir() else path.parent, title, deep=False)


def _location(name: str, options: TokenizerOptions) -> Location:
    if given := options.get("tokenizer"):
        return f"hf://{given}" if is_hub_name(given) else given
    if "named_tokenizer" in options:
        if not (recorded := options["named_tokenizer"]):
            raise DownloadError("provenance.json has no public address for it.")
        return recorded
    if not HUB_NAME.fullmatch(name):  # a name from inside a checkpoint is never taken for a path or an address
        raise DownloadError("It is not the name of a Hub repository.")
    return f"hf://{name}"
