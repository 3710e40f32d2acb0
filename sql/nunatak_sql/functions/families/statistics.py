"""Statistical aggregates. Those of two arguments take y and then x."""

from __future__ import annotations

from functools import partial

from nunatak_sql import types
from nunatak_sql.errors import BindError, NotSupportedError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.families.aggregates import picked_count
from nunatak_sql.functions.resolve import call, resolve_aggregate
from nunatak_sql.functions.signature import Args, aggregate
from nunatak_sql.plan.expressions import Call, Expr, Literal
from nunatak_sql.types import Kind

_ONE = "DOUBLE -> DOUBLE"
_TWO = "DOUBLE, DOUBLE -> DOUBLE"
_BINNED = "T, T[] -> MAP(T, UBIGINT)"


def _geomean(args: Args) -> Expr:
    return Call("geomean", (call("ln", *args),), types.DOUBLE)


def _weighted_avg(args: Args) -> Expr:
    value, weight = args
    counted = call("case", call("is_not_null", value), weight, Literal(0, types.INTEGER, True))
    parts = (call("*", value, weight), counted)
    return Call("weighted_avg", parts, resolve_aggregate("avg", parts[:1]).type)


def _histogram(name: str, args: Args) -> Expr:
    value = cast(args[0], types.INTEGER) if args[0].type == types.NULL else args[0]
    if len(args) == 1:
        return Call(name, (value,), types.map_of(value.type, types.UBIGINT))
    if value.type.kind is Kind.DECIMAL:
        value = cast(value, types.DOUBLE)
    bins = cast(args[1], types.list_of(value.type))
    if not isinstance(bins, Literal):
        raise NotSupportedError(f"The bins of {name} must be a constant list.")
    if bins.value is None or None in bins.value:
        raise BindError(f"The bins of {name} cannot be NULL.")
    return Call(name, (value, bins), types.map_of(value.type, types.UBIGINT))


def _top_k(args: Args) -> Expr:
    count = picked_count("approx_top_k", args[1])
    return Call("approx_top_k", (args[0], count), types.list_of(args[0].type))


FUNCTIONS = (
    aggregate("stddev_samp", "The sample standard deviation.", _ONE, aliases="stddev"),
    aggregate("stddev_pop", "The population standard deviation.", _ONE),
    aggregate("var_samp", "The sample variance.", _ONE, aliases="variance"),
    aggregate("var_pop", "The population variance.", _ONE),
    aggregate("sem", "The standard error of the mean.", _ONE),
    aggregate("skewness", "The sample skewness.", _ONE),
    aggregate("kurtosis", "The sample excess kurtosis.", _ONE),
    aggregate("kurtosis_pop", "The population excess kurtosis.", _ONE),
    aggregate("covar_samp", "The sample covariance.", _TWO),
    aggregate("covar_pop", "The population covariance.", _TWO),
    aggregate("corr", "Pearson's correlation coefficient.", _TWO),
    aggregate("regr_count", "The number of pairs without a NULL.", "DOUBLE, DOUBLE -> UINTEGER"),
    aggregate("regr_avgx", "The mean of x, over the pairs (y, x).", _TWO),
    aggregate("regr_avgy", "The mean of y, over the pairs (y, x).", _TWO),
    aggregate("regr_sxx", "The sum of the squared deviations of x.", _TWO),
    aggregate("regr_syy", "The sum of the squared deviations of y.", _TWO),
    aggregate("regr_sxy", "The sum of the products of the deviations of y and x.", _TWO),
    aggregate("regr_slope", "The slope of the least-squares line through (y, x).", _TWO),
    aggregate("regr_intercept", "The intercept of the least-squares line.", _TWO),
    aggregate("regr_r2", "The share of y's variance that the line explains.", _TWO),
    aggregate("product", "The product.", _ONE),
    aggregate("fsum", "The sum, corrected for rounding.", _ONE, aliases="kahan_sum sumkahan"),
    aggregate("favg", "The mean, corrected for rounding.", _ONE),
    aggregate("geomean", "The geometric mean.", _ONE, aliases="geometric_mean", bind=_geomean),
    aggregate(
        "weighted_avg",
        "The mean of the first argument, weighted by the second.",
        _TWO,
        aliases="wavg",
        bind=_weighted_avg,
    ),
    aggregate("mode", "The most frequent value; of several, the first.", "T -> T"),
    aggregate("entropy", "The entropy of the values, in bits.", "ANY -> DOUBLE"),
    aggregate("approx_count_distinct", "The number of distinct values, exactly.", "ANY -> BIGINT"),
    aggregate(
        "approx_top_k", "So many most frequent values, exactly.", "T, BIGINT -> T[]", bind=_top_k
    ),
    aggregate(
        "histogram",
        "How often each value occurs, or how many fall up to each of the given bounds.",
        "T -> MAP(T, UBIGINT)",
        _BINNED,
        bind=partial(_histogram, "histogram"),
    ),
    aggregate(
        "histogram_exact",
        "How often each of the given values occurs.",
        _BINNED,
        bind=partial(_histogram, "histogram_exact"),
    ),
)
