"""How each service's addresses become requests, and where its credential is found."""

import base64
import json
import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from hubconv.pull import web
from hubconv.pull.address import DownloadError, file_name, plain_name, without_fragment

_BASES = {
    "GITHUB_SERVER_URL": "https://github.com",
    "GITHUB_API_URL": "https://api.github.com",
    "HUBCONV_TFHUB_URL": "https://tfhub.dev",
    "HUBCONV_KAGGLE_URL": "https://www.kaggle.com",
    "HUBCONV_NGC_URL": "https://api.ngc.nvidia.com",
}
_WORD = r"\w[\w.+-]*"
_KAGGLE = re.compile(
    rf"(?:api/v1/)?models/({_WORD})/({_WORD})/(?:frameworks/)?({_WORD})/(?:variations/)?({_WORD})"
    r"/(?:versions/)?(\d+)(?:/download)?/?(?:\?.*)?"
)
_NGC = re.compile(rf"ngc://({_WORD})/(?:({_WORD})/)?({_WORD}):({_WORD})(?:/({_WORD}(?:/{_WORD})*))?")
_ASSET = re.compile(rf"({_WORD}/[\w.-]+)/releases/(?:download/(.+)|latest/download)/([^/?]+)")


def request_for(address: str) -> web.Request:
    address = without_fragment(address)
    return _ngc(address) or _kaggle(address) or _tfhub(address) or _github(address) or _plain(address)


def _base(variable: str) -> str:
    return (os.environ.get(variable) or _BASES[variable]).rstrip("/")


def _under(address: str, *bases: str) -> str:
    return next((address[len(base) + 1 :] for base in bases if address.startswith(f"{base}/")), "")


def _bearer(*variables: str) -> str | None:
    return next((f"Bearer {token}" for name in variables if (token := os.environ.get(name, "").strip())), None)


def _basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def _signed(url: str, name: str, authorization: str | None) -> web.Request | None:
    return web.Request(url, name, {"Authorization": authorization}) if authorization else None


def _plain(address: str) -> web.Request:
    parts, name = urlsplit(address), file_name(address)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise DownloadError(f"hubconv reads http://, https://, hf:// and ngc:// addresses, and {name} has another.")
    url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    login = _basic(unquote(parts.username), unquote(parts.password or "")) if parts.username else None
    return web.Request(url, name, signed_in=lambda: _signed(url, name, login))


def _tfhub(address: str) -> web.Request | None:
    base = _base("HUBCONV_TFHUB_URL")
    if not (handle := _under(address, base, "https://tfhub.dev").partition("?")[0].strip("/")):
        return None
    name = plain_name("_".join(handle.split("/")[1:])) + ".tar.gz"
    advice = "Check the address and its version. TF Hub has moved to Kaggle, and not every model went along."
    return web.Request(f"{base}/{handle}?tf-hub-format=compressed", name, advice=advice)


def _kaggle(address: str) -> web.Request | None:
    base = _base("HUBCONV_KAGGLE_URL")
    if not (rest := _under(address, base, "https://www.kaggle.com", "https://kaggle.com")):
        return None
    if not (match := _KAGGLE.fullmatch(rest)):
        raise DownloadError("A Kaggle address must end in /models/OWNER/MODEL/FRAMEWORK/VARIATION/VERSION.")
    url, name = f"{base}/api/v1/models/{'/'.join(match.groups())}/download", f"{match[2]}_{match[4]}_{match[5]}.tar.gz"
    advice = "If it is private or asks for consent, set KAGGLE_API_TOKEN, or KAGGLE_USERNAME and KAGGLE_KEY."
    return web.Request(url, name, signed_in=lambda: _signed(url, name, _kaggle_login()), advice=advice)


def _kaggle_login() -> str | None:
    if token := _bearer("KAGGLE_API_TOKEN"):
        return token
    if (user := os.environ.get("KAGGLE_USERNAME")) and (key := os.environ.get("KAGGLE_KEY")):
        return _basic(user, key)
    with suppress(OSError, ValueError, LookupError, TypeError):
        folder = Path(os.environ.get("KAGGLE_CONFIG_DIR") or "~/.kaggle").expanduser()
        stored = json.loads((folder / "kaggle.json").read_bytes())
        return _basic(stored["username"], stored["key"])
    return None


def _ngc(address: str) -> web.Request | None:
    base = _base("HUBCONV_NGC_URL")
    if rest := _under(address, base, "https://api.ngc.nvidia.com"):
        public = private = f"{base}/{rest}"
        name = file_name(address)
    elif match := _NGC.fullmatch(address):
        org, team, model, version, file = match.groups()
        tail = f"{model}/versions/{version}/{f'files/{file}' if file else 'zip'}"
        public = f"{base}/v2/models/{org}/{f'{team}/' if team else ''}{tail}"
        private = f"{base}/v2/org/{org}/{f'team/{team}/' if team else ''}models/{tail}"
        name = plain_name(file or f"{model}_{version}.zip")
    elif address.startswith("ngc://"):
        raise DownloadError("Write an NGC address as ngc://ORG/TEAM/NAME:VERSION, and add /FILE for one file of it.")
    else:
        return None
    advice = "If it is private, set NGC_API_KEY to a personal key."
    key = _bearer("NGC_CLI_API_KEY", "NGC_API_KEY")
    return web.Request(public, name, signed_in=lambda: _signed(private, name, key), advice=advice)


def _github(address: str) -> web.Request | None:
    if not (match := _ASSET.fullmatch(_under(address, _base("GITHUB_SERVER_URL")))):
        return None
    repo, tag, name = match[1], match[2], file_name(address)
    advice = "If the repository is private, set GH_TOKEN or GITHUB_TOKEN to a token that can read it."

    def through_the_api() -> web.Request | None:
        """The download address of a private asset takes no token."""
        releases = f"{_base('GITHUB_API_URL')}/repos/{repo}/releases"
        which = f"tags/{quote(unquote(tag), safe='')}" if tag else "latest"
        if not (request := _signed(f"{releases}/{which}", name, _bearer("GH_TOKEN", "GITHUB_TOKEN"))):
            return None
        for asset in web.ask(replace(request, advice=advice))[0].get("assets", []):
            if asset["name"] == unquote(match[3]):
                headers = {**request.headers, "Accept": "application/octet-stream"}
                return replace(request, url=f"{releases}/assets/{asset['id']}", headers=headers)
        return None

    return web.Request(address, name, signed_in=through_the_api, advice=advice)
