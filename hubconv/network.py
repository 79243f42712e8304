"""What downloads and pushes share: how long to wait, what is worth another try, and messages without secrets."""

import math
import os
import re
import time
from collections.abc import Callable, Mapping

from hubconv.errors import HubconvError, UsageError
from hubconv.progress import log

RETRIES = 5
LONGEST_WAIT = 600  # seconds; the Hub's rate limits last for 300
TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)


_SECRETS = [
    (r"(https?://)[^\s/?]*@", r"\1"),
    (r"""(https?://[^\s?]+)\?[^\s'")]+""", r"\1"),
    (r"""(?i)(bearer |(?:token|cookie)['"], b['"])[^\s'"]+""", r"\1[hidden]"),
    (r"\b(hf_|eyJ)[\w.-]{20,}", "[hidden]"),
]


def timeout() -> float:
    """The seconds of silence after which a request has failed. The Hub may work on a commit for 60."""
    return _seconds("HUBCONV_TIMEOUT", 90)


def first_wait() -> float:
    return _seconds("HUBCONV_RETRY_WAIT", 1)


def _seconds(variable: str, default: float) -> float:
    try:
        seconds = float(os.environ.get(variable) or default)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 10**6:
        raise UsageError(f"{variable} must be a positive number of seconds.")
    return seconds


class TransientError(Exception):
    """A failure that another try may not meet. Its text is a clause, such as "the Hub answered 502"."""

    def __init__(self, reason: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(without_secrets(reason))
        self.wait = _asked_wait(headers or {})


class GaveUpError(HubconvError):
    """A transient failure that lasted. Its text completes "Could not ...: "."""


class Retries:
    """The tries of one piece of work."""

    def __init__(self) -> None:
        self._failures = 0

    def wait(self, fault: TransientError) -> None:
        """Sleeps until the next try is due, or raises if there is to be none."""
        self._failures += 1
        if fault.wait > LONGEST_WAIT:
            raise GaveUpError(f"{fault}, and asked for a wait of {fault.wait:.0f} s. The limit is {LONGEST_WAIT} s.")
        if self._failures > RETRIES:
            raise GaveUpError(f"{fault}. Gave up after {self._failures} tries.")
        seconds = fault.wait + first_wait() * 2 ** (self._failures - 1)
        log.warning("Trying again in %.0f s, since %s.", seconds, fault)
        time.sleep(seconds)


def retrying[Result](work: Callable[[], Result]) -> Result:
    """For work that does no harm when it is done twice."""
    retries = Retries()
    while True:
        try:
            return work()
        except TransientError as fault:
            retries.wait(fault)


def settled[Result](change: Callable[[], Result], find: Callable[[], Result | None]) -> Result:
    """For work that must not be done twice. After each failure, `find` looks whether it took effect all the same."""
    retries = Retries()
    while True:
        try:
            return change()
        except TransientError as fault:
            failure = fault
        try:
            retries.wait(failure)
        except GaveUpError:
            if failure.wait <= LONGEST_WAIT and (found := find()):
                return found
            raise
        if found := find():
            return found


def _asked_wait(headers: Mapping[str, str]) -> float:
    from email.utils import mktime_tz, parsedate_tz

    waits = [float(reset) for reset in re.findall(r"\br\s*=\s*0\s*;\s*t\s*=\s*(\d+)", headers.get("RateLimit", ""))]
    if (after := headers.get("Retry-After", "").strip()).isdecimal():
        waits.append(float(after))
    elif (date := parsedate_tz(after)) and date[0] < 10**4:
        waits.append(mktime_tz(date) - time.time())
    return max([0, *waits])


def without_secrets(text: str) -> str:
    """Without tokens, and without the password or the query of any address: a query can hold a signature."""
    for pattern, replacement in _SECRETS:
        text = re.sub(pattern, replacement, text)
    return text
