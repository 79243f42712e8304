"""huggingface_hub's client, and its errors in hubconv's words."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from json import JSONDecodeError

import httpx2
from huggingface_hub import HfApi
from huggingface_hub.errors import HfHubHTTPError, OIDCError
from huggingface_hub.utils._headers import build_hf_headers

from hubconv.errors import HubconvError, UsageError
from hubconv.hub.session import guarded, is_trusted_publisher, redacted
from hubconv.network import GaveUpError
from hubconv.version import VERSION

_FAILURES = (GaveUpError, httpx2.HTTPError, OIDCError, OSError, RuntimeError, ValueError)
_ADVICE = {
    401: " Check the token: HF_TOKEN, --token, or `hf auth login`.",
    403: " The token needs write access; without it, use --create-pr.",
}
_PUBLISHER_ADVICE = " Check HF_OIDC_RESOURCE, and the trusted publishers in the repository's settings."


def connect(token: str | None) -> HfApi:
    if token and not re.fullmatch(r"[!-~]+", token := token.strip()):
        raise UsageError("Bad value for --token: it holds characters that no token has.")
    return HfApi(token=token, library_name="hubconv", library_version=VERSION)


def headers_of(api: HfApi) -> dict[str, str]:
    """Made anew for each use, since a trusted publisher's token is renewed."""
    return build_hf_headers(token=api.token, library_name=api.library_name, library_version=api.library_version)


@contextmanager
def talking(api: HfApi, action: str, outcome: Callable[[], str] = lambda: "") -> Iterator[None]:
    """Every request to the Hub is made inside this. `action` completes "Could not ...", and `outcome` follows."""
    with guarded(api):
        try:
            yield
        except _FAILURES as error:
            # The original and its causes quote signed addresses, so only a copy goes along.
            cause = Exception(redacted(f"{type(error).__name__}: {error}")).with_traceback(error.__traceback__)
            failure = HubconvError(f"Could not {action}: {reason(api, error)} {outcome()}".strip())
            try:
                raise failure from cause
            finally:
                failure.__context__ = None


def reason(api: HfApi, error: BaseException) -> str:
    if isinstance(error, RuntimeError) and error.__cause__:  # how a failed LFS upload arrives
        return reason(api, error.__cause__)
    if isinstance(error, HfHubHTTPError):
        status = error.response.status_code
        advice = _PUBLISHER_ADVICE if is_trusted_publisher(api) and status < 404 else _ADVICE.get(status, "")
        return f"the Hub answered {status} ({_brief(error.server_message or 'no reason given')}).{advice}"
    if isinstance(error, JSONDecodeError):
        return "the answer is not the Hub's. Check HF_ENDPOINT and any proxy."
    return _brief(str(error) or type(error).__name__).removesuffix(".") + "."


def _brief(text: str) -> str:
    return " ".join(redacted(text).split())[:400]
