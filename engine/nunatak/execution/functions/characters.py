"""Unicode: code points, accents and graphemes."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from nunatak.execution.expressions.fragments import Context, by_row, case, shared, typed
from nunatak.execution.expressions.implementations import Implementation, native, rowwise
from nunatak.execution.functions.text import MAX_POSITION, check_positions, is_ascii
from nunatak_sql.plan.expressions import Call, Expr


@cache
def _grapheme() -> Any:
    import regex

    return regex.compile(r"\X")


def _graphemes(text: str) -> Sequence[str]:
    return text if text.isascii() else _grapheme().findall(text)  # CR LF is two, if all is ASCII


def _beyond_ascii(pattern: str, function: Callable[[str], Any]) -> Implementation:
    """DataFusion's SQL for ASCII, and the function for other text."""

    def build(call: Call, value: Expr) -> Expr:
        other = by_row(f"{call.function} of text beyond ASCII", function, call.type, value)
        return case(is_ascii(value), typed(pattern, call.type, value), other)

    def lower(_: Context, call: Call) -> Expr:
        return shared(partial(build, call), call.type, *call.args)

    return lower


def _strip_accents(text: str) -> str:
    parts = unicodedata.normalize("NFD", text)
    letters = "".join(part for part in parts if unicodedata.category(part)[0] != "M")
    return unicodedata.normalize("NFC", letters)


def _substring(text: str, position: int, length: int = MAX_POSITION) -> str:
    check_positions(position, length)
    graphemes = _graphemes(text)
    if position == 0:
        return "".join(graphemes[: max(length - 1, 0)])
    # For a position past the end, DuckDB counts back from the number of bytes.
    size = len(graphemes) if position < 0 else len(text.encode())
    start = min(position - 1, size) if position > 0 else max(size + position, 0)
    start, end = sorted((start, max(start + length, 0)))
    return "".join(graphemes[start:end])


def _left(text: str, count: int) -> str:
    check_positions(max(count, 0))
    return "".join(_graphemes(text)[:count])


def _right(text: str, count: int) -> str:
    return "".join(_graphemes(text)[-count:]) if count else ""


SCALARS: dict[str, Implementation] = {
    "unicode": native("CASE WHEN {0} = '' THEN -1 ELSE ascii({0}) END"),
    "translate": native("translate({all})"),
    "nfc_normalize": _beyond_ascii("{0}", partial(unicodedata.normalize, "NFC")),
    "strip_accents": _beyond_ascii("{0}", _strip_accents),
    "reverse": _beyond_ascii("reverse({0})", lambda text: "".join(_graphemes(text)[::-1])),
    "length_grapheme": _beyond_ascii("octet_length({0})", lambda text: len(_graphemes(text))),
    "left_grapheme": rowwise(_left),
    "right_grapheme": rowwise(_right),
    "substring_grapheme": rowwise(_substring),
}
