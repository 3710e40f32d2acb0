"""The everyday aggregates."""

from __future__ import annotations

from functools import partial

from nunatak_sql import types
from nunatak_sql.errors import BindError, NotSupportedError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.signature import Args, Function, aggregate, constant_text, match_forms
from nunatak_sql.plan.expressions import Call, Expr, Literal
from nunatak_sql.types import MAX_PRECISION, Kind

_SUM = ("INTEGRAL -> HUGEINT", "BOOLEAN -> HUGEINT", "DECIMAL -> DECIMAL", "DOUBLE -> DOUBLE")
_MEAN = (
    *(f"{name} -> DOUBLE" for name in ("INTEGRAL", "DECIMAL", "DOUBLE")),
    *(f"{name} -> {name}" for name in ("TIMESTAMP", "TIMESTAMPTZ", "TIME", "INTERVAL")),
)
_MAX_PICKED = 999_999
_BITS = "INTEGRAL -> INTEGRAL"


def _sum(args: Args) -> Expr:
    (value,), type = match_forms("sum", _SUM, args)
    if type.kind is Kind.DECIMAL:
        type = types.decimal(MAX_PRECISION, type.scale)
    return Call(
        "sum", (cast(value, types.INTEGER) if value.type == types.BOOLEAN else value,), type
    )


def picked_count(name: str, arg: Expr) -> Literal:
    """How many values an aggregate is to keep."""
    (count,), _ = match_forms(name, ("BIGINT -> BIGINT",), (arg,))
    if not isinstance(count, Literal):
        raise NotSupportedError(f"The number of values for {name} must be a constant.")
    if not 0 < (count.value or 0) <= _MAX_PICKED:
        raise BindError(f"The number of values for {name} must be from 1 to {_MAX_PICKED:,}.")
    return count


def _extreme(name: str, columns: int, args: Args) -> Expr:
    if len(args) == columns:
        return Call(name, args, args[0].type)
    count = picked_count(name, args[-1])
    return Call(
        f"arg_{name.removeprefix('arg_')}", (*args[:-1], count), types.list_of(args[0].type)
    )


def _extremes(end: str, most: str) -> tuple[Function, ...]:
    def by_key(suffix: str, remark: str, *forms: str, aliases: str = "") -> Function:
        name = f"arg_{end}{suffix}"
        description = f"The first argument where the second is {most}. {remark}"
        bind = partial(_extreme, name, 2)
        return aggregate(name, description, "T, ANY -> T", *forms, aliases=aliases, bind=bind)

    several = "T, ANY, BIGINT -> T[]"
    return (
        aggregate(
            end,
            f"The {most} value, or a list of so many.",
            "T -> T",
            "T, BIGINT -> T[]",
            bind=partial(_extreme, end, 1),
        ),
        by_key("", "Rows with a NULL are skipped.", several, aliases=f"arg{end} {end}_by"),
        by_key("_null", "The first may be NULL."),
        by_key("_nulls_last", "Either may be NULL.", several),
    )


def _string_agg(args: Args) -> Expr:
    if len(args) > 1 and isinstance(args[1], Literal) and args[1].value is None:
        args = (Literal(None, types.VARCHAR),)
    separator = constant_text(args[1], "separator of string_agg") if len(args) > 1 else ","
    args = (cast(args[0], types.VARCHAR), Literal(separator, types.VARCHAR))
    return Call("string_agg", args, types.VARCHAR)


FUNCTIONS = (
    aggregate(
        "count",
        "The number of rows, or of values that are not NULL.",
        "ANY? -> BIGINT",
        aliases="count_star",
    ),
    aggregate("count_if", "The number of true values.", "BOOLEAN -> HUGEINT", aliases="countif"),
    aggregate("sum", "The sum. It is exact for integers and decimals.", *_SUM, bind=_sum),
    aggregate("avg", "The mean.", *_MEAN, aliases="mean"),
    *_extremes("min", "smallest"),
    *_extremes("max", "largest"),
    aggregate("first", "The first value, even if NULL.", "T -> T", aliases="arbitrary"),
    aggregate("last", "The last value, even if NULL.", "T -> T"),
    aggregate("any_value", "The first value that is not NULL.", "T -> T"),
    aggregate("bool_and", "Whether every value is true.", "BOOLEAN -> BOOLEAN"),
    aggregate("bool_or", "Whether any value is true.", "BOOLEAN -> BOOLEAN"),
    aggregate("bit_and", "The bitwise AND.", _BITS),
    aggregate("bit_or", "The bitwise OR.", _BITS),
    aggregate("bit_xor", "The bitwise exclusive OR.", _BITS),
    aggregate("list", "The values as a list, with NULLs.", "T -> T[]", aliases="array_agg"),
    aggregate(
        "string_agg",
        "The values joined by a separator, by default a comma.",
        "ANY, VARCHAR? -> VARCHAR",
        aliases="group_concat listagg",
        bind=_string_agg,
    ),
)
