"""Reading a REST catalog's properties, which are all text."""

import re
from collections.abc import Mapping

from nunatak_sql.errors import ProgrammingError

Properties = Mapping[str, str]

_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_HEADER_VALUE = re.compile(r"[\t -~]*")
_OF_THE_CONNECTION = ("host", "content-length", "transfer-encoding", "connection")


def number(properties: Properties, name: str, default: int, least: int = 0) -> int:
    text = properties.get(name, str(default))
    if not re.fullmatch(r"[0-9]{1,9}", text) or int(text) < least:
        raise ProgrammingError(
            f"The catalog property {name} must be a whole number from {least} to 999999999."
        )
    return int(text)


def under(properties: Properties, prefix: str) -> dict[str, str]:
    """Those whose names start with the prefix, without it."""
    return {k.removeprefix(prefix): v for k, v in properties.items() if k.startswith(prefix)}


def checked_headers(headers: Properties) -> dict[str, str]:
    """By name in lower case. The HTTP library's own complaint would quote the value."""
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name) or name.lower() in _OF_THE_CONNECTION:
            raise ProgrammingError(f"Cannot send an HTTP header named {name[:40]!r}.")
        if not _HEADER_VALUE.fullmatch(value.strip()):
            raise ProgrammingError(
                f"Cannot send the HTTP header {name}: its value may hold only printable ASCII."
            )
    return {name.lower(): value.strip() for name, value in headers.items()}
