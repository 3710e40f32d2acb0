"""Regular expressions. pyarrow has RE2, as DuckDB does; DataFusion's classes and errors differ."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from nunatak.execution.expressions.fragments import Context, pc, python
from nunatak.execution.expressions.implementations import Implementation
from nunatak_sql import arrow
from nunatak_sql.errors import DataError, NotSupportedError
from nunatak_sql.plan.expressions import Call, Expr, Literal

_MAX_GROUP = 7  # RE2 can name nine, and two go to finding the first match


def _regexp(kernel: Callable[..., pa.Array]) -> Implementation:
    """From a kernel that takes an array of texts, and single values for the other arguments."""

    def lower(_: Context, call: Call) -> Expr:
        value, *rest = call.args
        result = arrow.physical_type(call.type)

        def run(texts: pa.Array, *options: Any) -> pa.Array:
            try:
                return pa.nulls(len(texts), result) if None in options else kernel(texts, *options)
            except pa.ArrowInvalid as error:
                raise DataError(f"{call.function}: {error}") from None

        def by_row(texts: pa.Array, *arrays: pa.Array) -> pa.Array:
            rows = enumerate(zip(*(array.to_pylist() for array in arrays), strict=True))
            return pa.concat_arrays(
                [
                    run(texts[i : i + 1], *row) if texts[i].is_valid else pa.nulls(1, result)
                    for i, row in rows
                ]
            )

        constants = tuple(arg.value for arg in rest if isinstance(arg, Literal))
        if len(constants) < len(rest):
            return python(call.function, by_row, call.type, *call.args)
        return python(
            call.function, lambda texts: run(texts, *constants), call.type, value, key=constants
        )

    return lower


def _with_options(pattern: str, options: str, allowed: str = "") -> str:
    """The pattern as one group that does not capture, with the options as its flags."""
    if unknown := set(options) - set(f"cilmnps {allowed}"):
        raise DataError(f"There is no regular expression option '{min(unknown)}' here.")
    if "l" in options:
        pattern = "".join(f"\\x{{{ord(character):x}}}" for character in pattern)
    pc.match_substring_regex(pa.array([""]), pattern)  # `a)(b` would be valid once wrapped
    flags = "i" if options.rfind("i") > options.rfind("c") else ""
    flags += "s" if options.rfind("s") > max(map(options.rfind, "mnp")) else ""
    return f"(?{flags}:{pattern})"


def _matches(texts: pa.Array, pattern: str, options: str = "") -> pa.Array:
    return pc.match_substring_regex(texts, _with_options(pattern, options))


def _full_match(texts: pa.Array, pattern: str, options: str = "") -> pa.Array:
    return pc.match_substring_regex(texts, rf"\A{_with_options(pattern, options)}\z")


def _first_match(pattern: str) -> str:
    """Group 1 is what comes before the first match, and group 2 is the match."""
    return rf"\A((?s:.*?))({pattern})"


def _shifted(group: int) -> str:
    if not 0 <= group <= _MAX_GROUP:
        raise NotSupportedError(f"Only groups 0 to {_MAX_GROUP} of a pattern can be named.")
    return f"\\{group + 2}"


def _extract(texts: pa.Array, pattern: str, group: int = 0, options: str = "") -> pa.Array:
    whole = rf"{_first_match(_with_options(pattern, options))}(?s:.*)"
    found = pc.replace_substring_regex(texts, whole, _shifted(group))
    return pc.if_else(_matches(texts, pattern, options), found, "")


def _replace(texts: pa.Array, pattern: str, replacement: str, options: str = "") -> pa.Array:
    pattern = _with_options(pattern, options, allowed="g")
    if "g" in options:
        return pc.replace_substring_regex(texts, pattern, replacement)
    # pyarrow's `max_replacements` matches again without the context, which breaks `^` and `\b`.
    shifted = re.sub(
        r"\\(\\|[0-9])", lambda m: m[0] if m[1] == "\\" else _shifted(int(m[1])), replacement
    )
    return pc.replace_substring_regex(texts, _first_match(pattern), rf"\1{shifted}")


SCALARS: dict[str, Implementation] = {
    "regexp_matches": _regexp(_matches),
    "regexp_full_match": _regexp(_full_match),
    "regexp_extract": _regexp(_extract),
    "regexp_replace": _regexp(_replace),
}
