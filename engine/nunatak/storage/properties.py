"""Storage properties under PyIceberg's and Java's names, and how one set is laid over another."""

import hashlib
import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from nunatak.storage.secrets import shown_location
from nunatak_sql.errors import ProgrammingError

Properties = Mapping[str, str]

MISDIRECTED = "misdirected"  # under a family's prefix: why its credentials must not be used


class _Family(NamedTuple):
    prefixes: tuple[str, ...]
    credentials: re.Pattern[str]  # any of these says anew who we are
    companions: re.Pattern[str]  # these mean nothing beside another's credentials
    endpoints: tuple[str, ...]


_FAMILIES = {
    "s3": _Family(
        ("s3.", "client."),
        re.compile(r"access-key-id|secret-access-key|profile-name"),
        re.compile(r"session-token.*|role-.*|assume-role\..*|anonymous|remote-signing-enabled"),
        ("s3.endpoint",),
    ),
    "adls": _Family(
        ("adls.",),
        re.compile(r"account-key|auth\.shared-key\.account\.key|sas-token(\..*)?|token|client-id"),
        re.compile(r"sas-token-expires.*|client-secret|tenant-id|anon"),
        ("adls.account-host", "adls.blob-storage-authority"),
    ),
    "gcs": _Family(
        ("gcs.",),
        re.compile(r"oauth2\.token|credentials-(path|key)"),
        re.compile(r"oauth2\.token-expires-at|no-auth"),
        ("gcs.service.host",),
    ),
    "hdfs": _Family(("hdfs.",), re.compile("user"), re.compile("kerberos_ticket"), ()),
}


def of_family(properties: Properties, family: str) -> dict[str, str]:
    prefixes = _FAMILIES[family].prefixes if family in _FAMILIES else (f"{family}.",)
    return {name: value for name, value in properties.items() if name.startswith(prefixes)}


def laid_over(lower: Properties, upper: Properties) -> dict[str, str]:
    """Credentials are replaced as a whole, and stay with the endpoint that they were given for.

    >>> laid_over({"s3.access-key-id": "a", "s3.session-token": "t"}, {"s3.access-key-id": "b"})
    {'s3.access-key-id': 'b'}
    """
    merged = dict(lower)
    for key, family in _FAMILIES.items():
        if not (given := of_family(upper, key)):
            continue
        held = _names(of_family(lower, key), family.credentials)
        if "adls.connection-string" in given:  # which names its own account
            merged.pop("adls.account-name", None)
        if _names(given, family.credentials) or "adls.connection-string" in given:
            for name in (*held, *_names(of_family(lower, key), family.companions)):
                del merged[name]
            merged.pop(f"{key}.{MISDIRECTED}", None)
        elif held:
            for name in family.endpoints:
                old, new = (layer.get(name, "").rstrip("/") for layer in (lower, given))
                if old and new and old != new:
                    merged[f"{key}.{MISDIRECTED}"] = (
                        f"its credentials were given for {shown_location(old)}, but {name} is now "
                        f"{shown_location(new)}. Give that endpoint and its credentials together"
                    )
    return {**merged, **upper}


def _names(properties: Properties, pattern: re.Pattern[str]) -> list[str]:
    return [name for name in properties if pattern.fullmatch(name.partition(".")[2])]


def scope_of(outer: str, properties: Properties, are_lent: bool) -> str:
    """What tells this view's cached bytes from others'. Lent keys rotate, so they do not count."""
    counted = {name: properties[name] for name in ("uri", "warehouse") if name in properties}
    for key, family in _FAMILIES.items():
        own = of_family(properties, key)
        rotating = _names(own, family.credentials) + _names(own, family.companions)
        counted |= {n: v for n, v in own.items() if not (are_lent and n in rotating)}
    if not counted:
        return outer
    return hashlib.sha256(repr((outer, sorted(counted.items()))).encode()).hexdigest()[:32]


def first(properties: Properties, *names: str) -> str | None:
    return next((properties[name] for name in names if properties.get(name)), None)


def switch(properties: Properties, name: str) -> bool | None:
    """None if it is not set."""
    if (text := first(properties, name)) is None:
        return None
    if text.lower() not in ("true", "false"):
        raise ProgrammingError(f"The property {name} must be true or false, not '{text}'.")
    return text.lower() == "true"


def number(properties: Properties, name: str, default: float) -> float:
    try:
        value = float(properties.get(name, default))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise ProgrammingError(
            f"The property {name} must be a number, 0 or more, not '{properties[name]}'."
        )
    return value


def url(properties: Properties, name: str) -> str | None:
    if (text := first(properties, name)) and not re.match(r"https?://[^/\s]", text, re.IGNORECASE):
        raise ProgrammingError(
            f"The property {name} must start with https:// or http://, "
            f"but is '{shown_location(text)}'."
        )
    return text and text.rstrip("/")


class Limits(NamedTuple):
    """Times are in seconds. `silence` is how long a connected store may send nothing."""

    connect: float
    silence: float
    retries: int
    least_wait: float
    most_wait: float


def limits_of(properties: Properties, family: str) -> Limits:
    def stated(name: str, default: float) -> float:
        return number(properties, f"{family}.{name}", default)

    return Limits(
        stated("connect-timeout", stated("connection-timeout-ms", 5_000) / 1000),
        stated("request-timeout", stated("socket-timeout-ms", 30_000) / 1000),
        int(stated("retry.num-retries", 7)),
        stated("retry.min-wait-ms", 100) / 1000,
        stated("retry.max-wait-ms", 2_000) / 1000,
    )
