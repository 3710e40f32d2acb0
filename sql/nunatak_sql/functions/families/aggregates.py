"""The everyday aggregates."""

from __future__ import annotations

from nunatak_sql import types
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.signature import Args, aggregate, constant_text, match_forms
from nunatak_sql.plan.expressions import Call, Expr, Literal
from nunatak_sql.types import MAX_PRECISION, Kind

_SUM = ("INTEGRAL -> HUGEINT", "BOOLEAN -> HUGEINT", "DECIMAL -> DECIMAL", "DOUBLE -> DOUBLE")
_STATISTIC = "DOUBLE -> DOUBLE"
_PAIRED = "DOUBLE, DOUBLE -> DOUBLE"
_BITS = "INTEGRAL -> INTEGRAL"


def _sum(args: Args) -> Expr:
    (value,), type = match_forms("sum", _SUM, args)
    if type.kind is Kind.DECIMAL:
        type = types.decimal(MAX_PRECISION, type.scale)
    return Call(
        "sum", (cast(value, types.INTEGER) if value.type == types.BOOLEAN else value,), type
    )


def _string_agg(args: Args) -> Expr:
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
    aggregate(
        "avg", "The mean.", "INTEGRAL -> DOUBLE", "DECIMAL -> DOUBLE", _STATISTIC, aliases="mean"
    ),
    aggregate("min", "The smallest value.", "T -> T"),
    aggregate("max", "The largest value.", "T -> T"),
    aggregate("first", "The first value, even if NULL.", "T -> T", aliases="arbitrary"),
    aggregate("last", "The last value, even if NULL.", "T -> T"),
    aggregate("any_value", "The first value that is not NULL.", "T -> T"),
    aggregate(
        "arg_min",
        "The first argument where the second is smallest.",
        "T, ANY -> T",
        aliases="argmin min_by",
    ),
    aggregate(
        "arg_max",
        "The first argument where the second is largest.",
        "T, ANY -> T",
        aliases="argmax max_by",
    ),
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
    aggregate("stddev_samp", "The sample standard deviation.", _STATISTIC, aliases="stddev"),
    aggregate("stddev_pop", "The population standard deviation.", _STATISTIC),
    aggregate("var_samp", "The sample variance.", _STATISTIC, aliases="variance"),
    aggregate("var_pop", "The population variance.", _STATISTIC),
    aggregate("covar_samp", "The sample covariance.", _PAIRED),
    aggregate("covar_pop", "The population covariance.", _PAIRED),
)
