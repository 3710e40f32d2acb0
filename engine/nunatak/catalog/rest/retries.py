"""When a request may be sent again, and after how long."""

import os
import random
import re
import time
import uuid
from email.utils import mktime_tz, parsedate_tz

from nunatak.catalog.rest.settings import Properties, number
from nunatak.catalog.rest.transport import Reply, Silence

_LONGEST_WAIT = 64
_PASSING = (408, 429, 500, 502, 503, 504)
_NOT_APPLIED = (301, 302, 307, 308, 501)
_AMOUNT = r"([0-9]{1,9}(?:\.[0-9]+)?)"
_DURATION = re.compile(rf"(?i)P(?:{_AMOUNT}D)?(?:T(?:{_AMOUNT}H)?(?:{_AMOUNT}M)?(?:{_AMOUNT}S)?)?")


class Retries:
    """The attempts at one request. It can do no harm twice for `repeatable_for` seconds."""

    def __init__(self, properties: Properties, repeatable_for: float) -> None:
        self._left = number(properties, "rest.client.max-retries", 5)
        self._wait = number(properties, "rest.client.retry-wait-ms", 1000) / 1000
        now = time.monotonic()
        self._end = now + number(properties, "rest.client.retry-timeout-ms", 60_000) / 1000
        self._repeatable_until = now + repeatable_for

    def wait_after(self, outcome: Reply | Silence) -> float | None:
        """The seconds until the next attempt; None if there is to be none."""
        is_passing = (
            outcome.status in _PASSING if isinstance(outcome, Reply) else not outcome.is_lasting
        )
        if not is_passing or not self._left:
            return None
        asked = _retry_after(outcome) if isinstance(outcome, Reply) else None
        wait = self._wait * random.uniform(1, 1.1) if asked is None else asked
        then = time.monotonic() + wait
        is_invited = isinstance(outcome, Reply) and outcome.status == 503 and asked is not None
        is_harmless = not may_have_applied(outcome) or then < self._repeatable_until
        if then > self._end or not (is_invited or is_harmless):
            return None
        self._left -= 1
        self._wait = min(self._wait * 2, _LONGEST_WAIT)
        return wait


def may_have_applied(outcome: Reply | Silence) -> bool:
    if isinstance(outcome, Silence):
        return outcome.was_sent
    is_refusal = 400 <= outcome.status < 500 and outcome.status != 408
    return not is_refusal and outcome.status not in _NOT_APPLIED


def key_lifetime(duration: object) -> float:
    """The seconds in an ISO 8601 duration; 0, which turns keys off, for anything else.

    >>> key_lifetime("PT30M"), key_lifetime("P1DT1.5S"), key_lifetime(None)
    (1800.0, 86401.5, 0.0)
    """
    if not (found := _DURATION.fullmatch(str(duration))):
        return 0.0
    units = zip(found.groups("0"), (86400, 3600, 60, 1), strict=True)
    return sum(float(amount) * seconds for amount, seconds in units)


def new_key() -> str:
    """A version 7 UUID: the time in milliseconds, then chance."""
    raw = bytearray((time.time_ns() // 1_000_000).to_bytes(6) + os.urandom(10))
    raw[6], raw[8] = raw[6] & 0x0F | 0x70, raw[8] & 0x3F | 0x80
    return str(uuid.UUID(bytes=bytes(raw)))


def _retry_after(reply: Reply) -> float | None:
    text = reply.headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        return float(text)
    try:
        date = parsedate_tz(text)
        return None if date is None else max(0, mktime_tz(date) - time.time())
    except (ValueError, OverflowError):
        return None
