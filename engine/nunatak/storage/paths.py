"""Locations as tables record them. They are not URLs: `%3A` in one is `%3A` on disk."""

import os
import re

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):(?://([^/]*)|(?=/))")
_ALIASES = {"s3a": "s3", "s3n": "s3", "gcs": "gs"}


def scheme_of(location: str) -> str:
    """The scheme in lower case; "file" for a plain path."""
    found = _SCHEME.match(location)
    return found[1].lower() if found else "file"


def is_on_web(location: str) -> bool:
    return scheme_of(location) in ("http", "https")


def canonical(location: str) -> str:
    """The location under its store's usual scheme.

    >>> canonical("S3A://bucket/Key"), canonical("/plain")
    ('s3://bucket/Key', '/plain')
    """
    if not (found := _SCHEME.match(location)):
        return location
    scheme = found[1].lower()
    return _ALIASES.get(scheme, scheme) + location[len(scheme) :]


def split(location: str) -> tuple[str, str]:
    """The authority and the key, which is taken as it is written.

    >>> split("s3://bucket/a?b#c%20")
    ('bucket', 'a?b#c%20')
    """
    authority, _, key = location.partition("://")[2].partition("/")
    return authority, key


def bare_path(location: str) -> str:
    """The location without scheme, authority or leading `./`.

    >>> bare_path("hdfs://host:8020/warehouse/t"), bare_path("./data/t")
    ('/warehouse/t', 'data/t')
    """
    if found := _SCHEME.match(location):
        return location[found.end() :]
    while location.startswith("./"):
        location = location[2:]
    return location


def same_file(first: str, second: str) -> bool:
    """Whether two locations agree, but for a scheme and authority that one of them leaves out."""
    if first == second:
        return True
    hosts = {found[2] for found in map(_SCHEME.match, (first, second)) if found and found[2]}
    return len(hosts) < 2 and bare_path(first) == bare_path(second)


def local_path(location: str) -> str | None:
    """The path in this machine's file system; None for any other store."""
    found = _SCHEME.match(location)
    if not found:
        return location
    if found[1].lower() != "file":
        return None
    # Some writers put "file://" before a relative path, whose first step then looks like a host.
    host = "" if found[2] in (None, "localhost") else found[2]
    return host + location[found.end() :]


def is_stream(path: str) -> bool:
    """Whether a local path is a pipe, a device or a standard stream, whatever that leads to."""
    if re.fullmatch(r"/dev/(stdin|stdout|stderr|fd/\d+)", path):
        return True
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def join(folder: str, *names: str) -> str:
    return "/".join((folder.rstrip("/"), *names))
