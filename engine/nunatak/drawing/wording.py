"""Numbers and names as the drawings spell them."""

from collections.abc import Sequence

from nunatak.terminal import printable

_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")


def count(number: int, noun: str, plural: str = "") -> str:
    """
    >>> count(1, "file"), count(2000, "branch", "branches")
    ('1 file', '2,000 branches')
    """
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def size(number: float) -> str:
    """
    >>> size(900), size(1536), size(2**29)
    ('900 B', '1.5 KiB', '512 MiB')
    """
    power = min(max(int(number).bit_length() - 1, 0) // 10, len(_UNITS) - 1)
    scaled = number / 1024**power
    return f"{scaled:.{int(scaled < 100)}f}".removesuffix(".0") + " " + _UNITS[power]


def duration(seconds: float) -> str:
    return f"{seconds:,.2f} s" if seconds >= 1 else f"{seconds * 1000:.1f} ms"


def percent(part: float, whole: float) -> str:
    """Never rounded to all or to nothing.

    >>> percent(0, 0), percent(1, 999), percent(998, 999), percent(1, 4)
    ('0%', '<1%', '>99%', '25%')
    """
    share = part / whole if whole else 0
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def shown(text: str, longest: int = 2000) -> str:
    """Users' text, cut to a length, with nothing that a terminal obeys or UTF-8 cannot hold."""
    text = text if len(text) <= longest else text[: longest - 1] + "…"
    return printable(text).encode(errors="backslashreplace").decode()


def text_bar(part: float, whole: float, width: int = 24) -> str:
    return "█" * max(1, round(width * part / whole)) if 0 < part <= whole else ""


def aligned(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    """Lines of columns. `sides` has a < or a > for each."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    specs = [f"{side}{width}" for side, width in zip(sides, widths, strict=True)]
    return ["  ".join(map(format, row, specs)).rstrip() for row in rows]
