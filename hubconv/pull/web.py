"""Requests with timeouts and bounded retries. Redirects are followed here, so that a credential stays at home."""

import ipaddress
import logging
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import httpx2
from huggingface_hub import constants

from hubconv.errors import parsing
from hubconv.network import TRANSIENT_STATUSES, GaveUpError, Retries, TransientError, timeout, without_secrets
from hubconv.pull.address import DownloadError, MissingError, Recorded, UnreachableError
from hubconv.pull.store import Entry
from hubconv.version import VERSION

_MOST_REDIRECTS = 10
_REAL_PROGRESS = 2**20
_HIDDEN = (401, 403, 404, 410)


@dataclass(frozen=True)
class Request:
    url: str = field(repr=False)
    name: str  # for messages, which never hold the address
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)  # sent only to the url's own origin
    # The same with credentials, if there are any. It is called only once the anonymous request has been refused.
    signed_in: Callable[[], Request | None] = lambda: None
    advice: str = "Check the address."
    recorded: Recorded | None = None

    @property
    def entry(self) -> Entry:
        """Its place in the cache."""
        return Entry.of(self.url)


def retrying[Value](
    name: str, attempt: Callable[[], Value], has_copy: bool, progress: Callable[[], int] = lambda: 0
) -> Value:
    """With a copy to fall back on, a server that cannot be reached is not waited for. Progress earns new tries."""
    if constants.HF_HUB_OFFLINE:
        raise UnreachableError(f"{name} is not in the cache, and HF_HUB_OFFLINE is set.")
    retries, furthest = Retries(), 0
    while True:
        try:
            return attempt()
        except TransientError as error:
            fault = error
        except httpx2.RequestError as error:  # not chained, since its text can quote the request
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise UnreachableError(f"Could not download {name}: its server's certificate is not trusted.") from None
            if has_copy and isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
                raise UnreachableError(f"Could not reach the server of {name}.") from None
            fault = TransientError(f"the connection failed ({type(error).__name__})")
        if progress() >= furthest + _REAL_PROGRESS:
            retries, furthest = Retries(), progress()
        try:
            retries.wait(fault)
        except GaveUpError as error:
            advice = " Another run goes on from there, if the server allows it." if progress() else ""
            raise UnreachableError(f"Could not download {name}: {error}{advice}") from None


@contextmanager
def opened(request: Request, headers: Mapping[str, str]) -> Iterator[tuple[httpx2.Response, bool]]:
    """The answer, with its body still to come, and whether it took credentials to get it."""
    response, signed_in = _follow(request, headers), None
    if _is_refusal(response) and not request.recorded:
        response.close()
        if signed_in := request.signed_in():
            response = _follow(signed_in, headers)
    with closing(response):
        status = response.status_code
        if status in TRANSIENT_STATUSES:
            raise TransientError(f"the server answered {status}", response.headers)
        if response.headers.get("X-Error-Code") == "RevisionNotFound":
            raise MissingError(f"{request.name} is not there: the repository has no such revision.")
        if status in _HIDDEN:
            advice = "An audit sends no credentials." if request.recorded else request.advice
            raise MissingError(f"{request.name} is not there, or is not open to you ({status}). {advice}")
        if status not in (200, 206, 304, 416):
            raise DownloadError(f"Could not download {request.name}: the server answered {status}.")
        yield response, bool(signed_in)


def ask(request: Request) -> tuple[dict[str, Any], bool]:
    """One try at a JSON object, and whether it took credentials."""
    with opened(request, {}) as (response, signed_in):
        response.read()
        with parsing(f"The answer about {request.name}", "JSON", DownloadError):
            return {**response.json()}, signed_in


def _is_refusal(response: httpx2.Response) -> bool:
    return response.status_code in _HIDDEN and response.headers.get("X-Error-Code") != "EntryNotFound"


def _follow(request: Request, headers: Mapping[str, str]) -> httpx2.Response:
    try:
        url, own = httpx2.URL(request.url), request.headers
        for _ in range(_MOST_REDIRECTS):
            if request.recorded:
                _check_is_public(url, request.name)
            sent = _client().build_request("GET", url, headers={**headers, **own}, timeout=timeout())
            sent.headers.pop("Cookie", None)
            response = _client().send(sent, stream=True)
            if not response.has_redirect_location:
                return response
            response.close()
            after = url.join(response.headers["Location"]).copy_with(userinfo=b"")
            if after.scheme not in ("https", url.scheme):
                raise DownloadError(f"{request.name} is redirected to an address that is not https.")
            if (after.scheme, after.netloc) != (url.scheme, url.netloc):
                own = {}
            url = after
    except httpx2.InvalidURL, httpx2.UnsupportedProtocol, httpx2.LocalProtocolError, UnicodeError:
        raise DownloadError(f"The address of {request.name}, or the credential for it, is malformed.") from None
    raise DownloadError(f"{request.name} is redirected more than {_MOST_REDIRECTS} times.")


def _check_is_public(url: httpx2.URL, name: str) -> None:
    """A stranger's address must not reach into the user's own network. The Hub that the user chose may lie there."""
    if url.host == httpx2.URL(constants.ENDPOINT).host:
        return
    try:
        found = socket.getaddrinfo(url.raw_host.decode(), None)
    except socket.gaierror:  # the request fails likewise, unless a proxy resolves names
        return
    if not all(ipaddress.ip_address(entry[4][0]).is_global for entry in found):
        raise DownloadError(f"{name} is at {url.host}, which is not a public host.")


def _hide_queries(record: logging.LogRecord) -> bool:
    record.msg, record.args = without_secrets(record.getMessage()), ()
    return True


@cache
def _client() -> httpx2.Client:
    logging.getLogger("httpx2").addFilter(_hide_queries)  # it logs each address in full
    return httpx2.Client(headers={"User-Agent": f"hubconv/{VERSION}", "Accept-Encoding": "identity"})
