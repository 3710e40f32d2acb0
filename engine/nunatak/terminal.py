"""Showing users' text on a terminal without the terminal acting on it."""

import re

# Control characters, and those that reorder or break the line around them.
UNPRINTABLE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]"


def printable(text: str, lines: bool = False) -> str:
    r"""The text with control characters spelt as escapes; with `lines`, line breaks stay.

    >>> print(printable("\x1b[2Ja\tb"))
    \x1b[2Ja\tb
    """

    def escape(match: re.Match[str]) -> str:
        return "\n" if lines and match[0] == "\n" else match[0].encode("unicode_escape").decode()

    return re.sub(UNPRINTABLE, escape, text)
