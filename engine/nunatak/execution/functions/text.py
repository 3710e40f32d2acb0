"""Text and bytes."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

import pyarrow as pa

from nunatak.execution.expressions.fragments import (
    Context,
    bigint,
    by_row,
    case,
    condition,
    fail_if,
    null,
    pc,
    python,
    shared,
    sql,
    text,
    typed,
)
from nunatak.execution.expressions.implementations import (
    Implementation,
    by_kind,
    native,
    rewrite,
    vectorised,
)
from nunatak.execution.expressions.text_arrays import plain
from nunatak_sql import types
from nunatak_sql.errors import DataError
from nunatak_sql.functions.resolve import call as bound
from nunatak_sql.limits import check_limit
from nunatak_sql.plan.expressions import Call, Expr, Literal, all_of

MAX_POSITION = 2**32 - 1
_MAX_BATCH_BYTES = 2**30
_UNCHECKED_LENGTH = 1000
_SPACES = " \xa0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


def _concatenate(_: Context, call: Call) -> Expr:
    if call.type == types.VARCHAR:
        return sql("({0} || {1})", call.type, *call.args)
    if call.type == types.BLOB:
        return python(
            "|| of bytes",
            lambda a, b: pc.binary_join_element_wise(a, b, b""),
            call.type,
            *call.args,
        )

    def lists(a: Expr, b: Expr) -> Expr:
        either_null = condition("{0} IS NULL OR {1} IS NULL", a, b)
        return case(either_null, null(call.type), bound("list_concat", a, b))

    return shared(lists, call.type, *call.args)


def _like(_: Context, call: Call) -> Expr:
    value, pattern, *escape = call.args
    if call.function == "ilike":
        value, pattern = bound("lower", value), _lower_pattern(pattern)
    if escape:
        pattern = _apply("LIKE ... ESCAPE", _with_backslashes, pattern, *escape)
    elif isinstance(pattern, Literal):
        pattern = Literal(pattern.value and _with_backslashes(pattern.value, ""), pattern.type)
    else:
        pattern = sql(r"replace({0}, '\', '\\')", pattern.type, pattern)
    return condition("{0} LIKE {1}", value, pattern)


def _lower_pattern(pattern: Expr) -> Expr:
    if isinstance(pattern, Literal) and pattern.value and pattern.value.isascii():
        return text(pattern.value.lower())
    return bound("lower", pattern)


def _apply(name: str, function: Callable[..., str], *args: Expr) -> Expr:
    values = [arg.value for arg in args if isinstance(arg, Literal) and arg.value is not None]
    if len(values) == len(args):
        return text(function(*values))
    return by_row(name, function, types.VARCHAR, *args)


def _with_backslashes(pattern: str, escape: str) -> str:
    """The pattern for DataFusion, in which a backslash always escapes."""
    if len(escape.encode()) > 1:
        raise DataError("The escape of LIKE must be one ASCII character, or empty.")

    def respell(match: re.Match[str]) -> str:
        if match[0] == escape:
            raise DataError("A LIKE pattern must not end with its escape character.")
        character = match[0][-1]
        return "\\" + character if character in "\\%_" else character

    return re.sub(rf"{re.escape(escape)}.?|\\" if escape else r"\\", respell, pattern, flags=re.S)


def is_ascii(value: Expr) -> Expr:
    return condition("octet_length({0}) = character_length({0})", value)


def _change_case(function: str, value: Expr) -> Expr:
    # Beyond ASCII, DataFusion may change the length ('ß' to 'SS'), and DuckDB never does.
    other = python(
        f"{function} of text beyond ASCII",
        lambda a: getattr(pc, f"utf8_{function}")(a),
        value.type,
        value,
    )
    return case(is_ascii(value), sql(f"{function}({{0}})", value.type, value), other)


def _substring(context: Context, call: Call) -> Expr:
    bounds = [context.facts(arg) for arg in call.args[1:]]
    if all(1 <= (known.lower or 0) <= (known.upper or 0) <= MAX_POSITION for known in bounds):
        return sql("substr({all})", call.type, *call.args)

    def build(value: Expr, position: Expr, *length: Expr) -> Expr:
        is_near = condition(f"{{0}} BETWEEN -{MAX_POSITION} AND {MAX_POSITION}", position)
        is_forward = [condition(f"{{0}} BETWEEN 0 AND {MAX_POSITION}", n) for n in length]
        pattern = "CASE WHEN {1} < 0 THEN character_length({0}) + {1} + 1 ELSE {1} END"
        start = sql(pattern, position.type, value, position)
        forward = sql("substr({all})", call.type, value, start, *length)
        other = by_row(
            "substring of negative length", substring_of, call.type, value, position, *length
        )
        return case(all_of([is_near, *is_forward]), forward, other)

    return shared(build, call.type, *call.args)


def check_positions(*numbers: int) -> None:
    if not all(-MAX_POSITION - 1 <= number <= MAX_POSITION for number in numbers):
        raise DataError(f"A substring's position and length cannot be beyond {MAX_POSITION}.")


def substring_of(value: str, position: int, length: int = MAX_POSITION) -> str:
    check_positions(position, length)
    start = position - 1 if position >= 0 else len(value) + position
    start, end = sorted((start, start + length))
    return value[max(start, 0) : max(end, 0)]


def _replace(_: Context, call: Call) -> Expr:
    """It reads the text once, since people nest it by the dozen."""
    old = call.args[1]
    if isinstance(old, Literal) and old.value:
        return sql("replace({all})", call.type, *call.args)
    # DataFusion finds empty text everywhere, and DuckDB nowhere. So 'x' is replaced by itself.
    pattern = (
        "replace({0}, CASE WHEN {1} = '' THEN 'x' ELSE {1} END, "
        "CASE WHEN {1} = '' AND {2} IS NOT NULL THEN 'x' ELSE {2} END)"
    )
    return sql(pattern, call.type, *call.args)


def _trim(function: str, call: Call) -> Expr:
    characters = call.args[1] if len(call.args) > 1 else text(_SPACES)
    return sql(f"{function}({{all}})", call.type, call.args[0], characters)


def _pad(function: str, value: Expr, length: Expr, padding: Expr) -> Expr:
    cannot = condition("{2} = '' AND character_length({0}) < {1}", value, length, padding)
    is_short = isinstance(length, Literal) and (length.value or 0) <= _UNCHECKED_LENGTH
    size = length if is_short else _within_limit(function, length, bigint(1))
    # DataFusion panics on a negative length.
    padded = sql(f"{function}({{0}}, greatest({{1}}, 0), {{2}})", value.type, value, size, padding)
    checked = fail_if(cannot, f"{function} cannot pad with empty text.", padded)
    return case(condition("{0} IS NULL", length), null(value.type), checked)


def _split(value: str, separator: str) -> tuple[str, ...]:
    return tuple(value.split(separator) if separator else value or [""])


def _string_split(value: Expr, separator: Expr) -> Expr:
    type = types.list_of(types.VARCHAR)
    return case(
        condition("{0} IS NULL", value),
        null(type),
        condition("{0} IS NULL OR {1} = ''", separator, value),
        bound("list_value", value),
        condition("{0} = ''", separator),
        by_row("splitting into characters", _split, type, value, separator),
        typed("string_to_array({all})", type, value, separator),
    )


def _split_part(value: Expr, separator: Expr, index: Expr) -> Expr:
    is_plain = condition(f"{{0}} <> '' AND {{1}} BETWEEN 1 AND {MAX_POSITION}", separator, index)
    piece = bound("list_extract", bound("string_split", value, separator), index)
    any_null = condition("{0} IS NULL OR {1} IS NULL OR {2} IS NULL", value, separator, index)
    direct = sql("split_part({all})", value.type, value, separator, index)
    return case(is_plain, direct, any_null, null(value.type), bound("coalesce", piece, text("")))


def _within_limit(name: str, count: Expr, unit: Expr) -> Expr:
    """The count, once it is known that so many copies of the unit fit in memory."""

    def check(counts: pa.Array, units: pa.Array) -> pa.Array:
        sizes = pc.multiply(pc.max_element_wise(counts, 0).cast(pa.float64(), safe=False), units)
        total = int(pc.sum(sizes, min_count=0).as_py())
        check_limit(total, _MAX_BATCH_BYTES, f"bytes from {name} in one batch of rows")
        return counts

    return python(f"the size check of {name}", check, count.type, count, unit)


def _repeat(value: Expr, count: Expr) -> Expr:
    if value.type.is_list:
        size = sql("({0} * 8)", types.BIGINT, bound("length", value))
    else:
        size = bound("octet_length" if value.type == types.BLOB else "strlen", value)
    count = _within_limit("repeat", count, size)
    if value.type != types.VARCHAR:
        return by_row("repeat", lambda items, n: items * n, value.type, value, count)
    return sql("repeat({all})", value.type, value, count)


_COUNT_ELEMENTS = native("coalesce(array_length({0}), CASE WHEN {0} IS NOT NULL THEN 0 END)")

SCALARS: dict[str, Implementation] = {
    "||": _concatenate,
    "concat": native("concat({all})"),
    "concat_ws": native("concat_ws({all})"),
    "like": _like,
    "ilike": _like,
    "starts_with": native("starts_with({all})"),
    "ends_with": native("ends_with({all})"),
    "contains": native("contains({all})"),
    "strpos": native("strpos({all})"),
    "length": by_kind(native("character_length({0})"), LIST=_COUNT_ELEMENTS),
    "strlen": native("octet_length({0})"),
    "bit_length": native("bit_length({0})"),
    "octet_length": vectorised(lambda values: pc.binary_length(plain(values))),
    "upper": rewrite(partial(_change_case, "upper")),
    "lower": rewrite(partial(_change_case, "lower")),
    "substring": _substring,
    "left": native("left({all})"),
    "right": native("right({all})"),
    "trim": lambda _, call: _trim("btrim", call),
    "ltrim": lambda _, call: _trim("ltrim", call),
    "rtrim": lambda _, call: _trim("rtrim", call),
    "lpad": rewrite(partial(_pad, "lpad")),
    "rpad": rewrite(partial(_pad, "rpad")),
    "repeat": rewrite(_repeat),
    "replace": _replace,
    "split_part": rewrite(_split_part),
    "string_split": rewrite(_string_split),
    "ascii": native("ascii({0})"),
    "chr": native("chr({0})"),
}
