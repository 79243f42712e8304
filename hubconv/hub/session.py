"""Timeouts, retries and clean logs for the requests that huggingface_hub makes on hubconv's behalf.

Its HTTP client is global, and may carry a program's proxies and certificates. So that client is kept, and its `request`
is wrapped only while hubconv is at work. Requests from other threads pass through as they are.
"""

import logging
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

import httpx2
from huggingface_hub import HfApi, get_session, get_token

from hubconv.network import TRANSIENT_STATUSES, TransientError, retrying, timeout, without_secrets
from hubconv.progress import censored_logs

# These change the repository, so whoever sends one reads the Hub before sending it again.
_CHANGE = re.compile(r".*/api/(repos/create|models/[^/]+/[^/]+/(commit|branch|tag)/.*)")
_UNSETTLED = (409, 412, *range(500, 600))  # somebody else was faster, or a proxy lost the reply
_OPTIONAL = "/api/agent-harnesses"  # the library asks this once, with a short timeout, and does without an answer
_LIBRARIES = ("huggingface_hub", "httpx2", "httpcore2")

_api: ContextVar[HfApi | None] = ContextVar("api", default=None)
_lock, _users, _patches = threading.Lock(), set[object](), ExitStack()


@contextmanager
def guarded(api: HfApi) -> Iterator[None]:
    with _lock:
        if not _users:
            _patches.enter_context(_wrapped(get_session()))
            _patches.enter_context(censored_logs(redacted, _is_of_our_request))
        _users.add(user := object())
    earlier = _api.set(api)
    try:
        yield
    finally:
        _api.reset(earlier)
        with _lock:
            _users.remove(user)
            if not _users:
                _patches.close()


@contextmanager
def _wrapped(client: httpx2.Client) -> Iterator[None]:
    own = vars(client).get("request")
    vars(client)["request"] = _guarding(client.request)
    yield
    del vars(client)["request"]
    if own:
        vars(client)["request"] = own


def is_trusted_publisher(api: HfApi) -> bool:
    return not api.token and not os.environ.get("HF_PROFILE") and bool(os.environ.get("HF_OIDC_RESOURCE"))


def redacted(text: str) -> str:
    """Also without the tokens in use, which on another Hub can have any form."""
    api = _api.get()
    for token in (api and api.token, os.environ.get("HF_TOKEN"), os.environ.get("HF_OIDC_ID_TOKEN")):
        if isinstance(token, str) and len(token.strip()) >= 8:
            text = text.replace(token.strip(), "[hidden]")
    return without_secrets(text)


def _guarding(send: Callable[..., httpx2.Response]) -> Callable[..., httpx2.Response]:
    def request(method: str, url: Any, **arguments: Any) -> httpx2.Response:
        if not (api := _api.get()) or str(url).endswith(_OPTIONAL):
            return send(method, url, **arguments)
        is_change = method == "POST" and bool(_CHANGE.fullmatch(str(url)))
        body: Any = arguments.get("data")
        start = body.tell() if hasattr(body, "seek") else None

        def once() -> httpx2.Response:
            if start is not None:
                body.seek(start)
            headers = _renewed(api, str(url), arguments.get("headers"))
            # A TransientError also gets past the library's own retries, which wait for as long as they are told to.
            try:
                response = send(method, url, **arguments | {"headers": headers, "timeout": timeout()})
            except httpx2.TimeoutException as error:
                raise TransientError(f"the Hub was silent for {timeout():g} s") from error
            except (httpx2.NetworkError, httpx2.RemoteProtocolError, httpx2.ProxyError, httpx2.DecodingError) as error:
                raise TransientError(f"the connection to the Hub failed ({redacted(str(error))})") from error
            if response.status_code in TRANSIENT_STATUSES or (is_change and response.status_code in _UNSETTLED):
                reason = redacted(response.headers.get("X-Error-Message", response.reason_phrase))[:300]
                raise TransientError(f"the Hub answered {response.status_code} ({reason})", response.headers)
            return response

        return once() if is_change else retrying(once)

    return request


def _renewed(api: HfApi, url: str, headers: dict[str, str] | None) -> dict[str, str] | None:
    """The library fixes its headers before an upload, which can outlast a trusted publisher's token."""
    is_for_hub = url.startswith(f"{api.endpoint}/") and url != os.environ.get("ACTIONS_ID_TOKEN_REQUEST_URL")
    if headers and "authorization" in headers and is_for_hub and is_trusted_publisher(api):
        return headers | {"authorization": f"Bearer {get_token()}"}
    return headers


def _is_of_our_request(record: logging.LogRecord) -> bool:
    return _api.get() is not None and record.name.startswith(_LIBRARIES)
