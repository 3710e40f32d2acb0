"""From a SQLAlchemy URL to the arguments of `connect`, and back to text without its secrets."""

from difflib import get_close_matches
from typing import Any

from sqlalchemy import URL
from sqlalchemy.exc import ArgumentError

from nunatak.connection import Options
from nunatak.storage.secrets import HIDDEN, is_secret, without_secrets

_OPTIONS = sorted(Options.__optional_keys__ - {"properties"})
# What other engines' URLs call our options.
_HABITS = {
    "access_mode": "read_only",
    "mode": "read_only",
    "max_memory": "memory_limit",
    "worker_threads": "threads",
}


def connect_arguments(url: URL) -> tuple[str | None, dict[str, Any], dict[str, str]]:
    """The target, the options and the properties. A key that is no option is a property.

    >>> from sqlalchemy import make_url
    >>> connect_arguments(make_url("nunatak:///lake?threads=2&s3.region=eu-north-1"))
    ('lake', {'threads': '2'}, {'s3.region': 'eu-north-1'})
    """
    if url.host or url.port or url.username or url.password:
        raise ArgumentError(
            "A Nunatak URL has no host or user. Write nunatak:///folder, nunatak:////absolute/"
            "folder, nunatak://?catalog=name or nunatak://?uri=https://host/api. "
            "In a value, write @ as %40."
        )
    options: dict[str, Any] = {}
    properties = {}
    for key, value in url.query.items():
        if not isinstance(value, str):
            raise ArgumentError(f"The URL gives {key!r} more than once.")
        if key in _OPTIONS:
            options[key] = value
        elif near := get_close_matches(_HABITS.get(key, key.lower()), _OPTIONS, 1, cutoff=0.85):
            # As a property it would be ignored, and a mistyped read_only would allow writes.
            raise ArgumentError(f"The URL has no option {key!r}. Did you mean {near[0]!r}?")
        else:
            properties[key] = value
    if options.get("catalog", "").lower() == "true":
        options["catalog"] = True
    return url.database or None, options, properties


class DiscreetUrl(URL):
    """SQLAlchemy hides only a password when it shows a URL, and our secrets are in the query."""

    __slots__ = ()

    def render_as_string(self, hide_password: bool = True) -> str:
        url = URL(*self)
        if hide_password:
            query = {
                key: HIDDEN if is_secret(key) else without_secrets(str(value), {})
                for key, value in url.query.items()
            }
            url = url.set(database=url.database and without_secrets(url.database, {}), query=query)
        text = url.render_as_string(hide_password)
        return text.replace("%2A%2A%2A", HIDDEN) if hide_password else text
