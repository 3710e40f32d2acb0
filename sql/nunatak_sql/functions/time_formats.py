"""The formats of strftime and strptime."""

from __future__ import annotations

import re
from functools import lru_cache

from nunatak_sql.errors import DataError

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)

_SHORTHAND = {
    "%c": "%Y-%m-%d %H:%M:%S",
    "%x": "%Y-%m-%d",
    "%X": "%H:%M:%S",
    "%T": "%H:%M:%S",
    "%h": "%b",
}
_SPECIFIERS = frozenset(
    [f"%{letter}" for letter in "aAbBdfgGHIjmMnpSuUVwWyYzZ%"]
    + [f"%-{letter}" for letter in "dHIjmMSy"]
)


@lru_cache(maxsize=256)
def format_pieces(format: str) -> tuple[str, ...]:
    """Each piece is a specifier, or text without a percent sign.

    >>> format_pieces("%-d of %h")
    ('%-d', ' of ', '%b')
    """
    if not format:
        raise DataError("The format of a date cannot be empty.")
    pieces: list[str] = []
    for piece in re.findall("%-?.?|[^%]+", format, re.DOTALL):
        if piece in _SHORTHAND:
            pieces += format_pieces(_SHORTHAND[piece])
        elif piece in _SPECIFIERS or piece[0] != "%":
            pieces.append(piece)
        else:
            raise DataError(f'There is no specifier "{piece}" for the format of a date.')
    return tuple(pieces)
