"""Aggregates over the elements of a list."""

from __future__ import annotations

from functools import partial

from nunatak_sql import types
from nunatak_sql.errors import BindError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.families.nested import BARE_NULL, as_list, macro
from nunatak_sql.functions.resolve import resolve_aggregate
from nunatak_sql.functions.signature import Args, constant_text, scalar
from nunatak_sql.plan.expressions import Call, Column, Expr, Literal, columns_in

_WITH_A_MACRO = """
    any_value approx_count_distinct avg bit_and bit_or bit_xor bool_and bool_or count entropy first
    histogram kurtosis kurtosis_pop last mad max median min mode product sem skewness stddev_pop
    stddev_samp string_agg sum var_pop var_samp
"""
_COMMA = Literal(",", types.VARCHAR)


def _list_aggregate(args: Args) -> Expr:
    items, name, *options = args
    if items.type == types.NULL:
        return BARE_NULL
    if columns_in(*options):
        raise BindError("The arguments that list_aggregate passes on must be constant.")
    items = as_list("list_aggregate", items)
    element = Column.new("element", items.type.element)
    aggregate = resolve_aggregate(constant_text(name, "name of the aggregate"), [element, *options])
    return Call("list_aggregate", (items, name, *options), aggregate.type)


def _named(name: str, items: Expr) -> Expr:
    return _list_aggregate((items, Literal(name, types.VARCHAR)))


def _to_string(args: Args) -> Expr:
    items, separator = (*args, _COMMA)[:2]
    texts = cast(items, types.list_of(types.VARCHAR))
    return Call("array_to_string", (texts, cast(separator, types.VARCHAR)), types.VARCHAR)


FUNCTIONS = (
    scalar(
        "list_aggregate",
        "Any aggregate, by name, of the elements. Further arguments are passed on to it.",
        "T[], VARCHAR, ANY... -> ANY",
        aliases="list_aggr array_aggregate array_aggr aggregate",
        bind=_list_aggregate,
    ),
    scalar(
        "array_to_string",
        "The elements as text, joined by a separator and skipping NULLs.",
        "T[], VARCHAR -> VARCHAR",
        bind=_to_string,
    ),
    scalar(
        "array_to_string_comma_default",
        "As `array_to_string`, by default with a comma.",
        "T[], VARCHAR? -> VARCHAR",
        bind=_to_string,
        shorthand=True,
    ),
    *(
        macro(f"list_{name}", f"`{name}` of the elements.", "T[] -> ANY", partial(_named, name))
        for name in _WITH_A_MACRO.split()
    ),
)
