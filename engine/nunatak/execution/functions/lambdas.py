"""Lambdas over lists."""

from __future__ import annotations

from functools import partial

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions.flat_lists import Lists
from nunatak.execution.expressions.fragments import Context, python, sql, typed
from nunatak.execution.expressions.implementations import Implementation
from nunatak.execution.expressions.inner_queries import InnerStage, off_the_pool
from nunatak_sql import types
from nunatak_sql.errors import DataError
from nunatak_sql.plan.expressions import Call, Column, Expr, Lambda, columns_in, substitute

_PAIR = ("element", "position")


def _apply(name: str, _: Context, call: Call) -> Expr:
    items, function = call.args
    assert isinstance(function, Lambda)
    if len(function.parameters) == 1:
        return typed(f"{name}({{all}})", call.type, items, function)
    # DataFusion's lambdas take one parameter, so each element is paired with its position.
    named = dict(zip(_PAIR, function.parameters, strict=True))
    pair = Column.new("pair", types.struct_of(*((key, p.type) for key, p in named.items())))
    fields = {p: sql(f"get_field({{0}}, '{key}')", p.type, pair) for key, p in named.items()}
    pairs = python("numbering a list", _numbered, types.list_of(pair.type), items)
    paired = Lambda((pair,), substitute(function.body, fields), function.type)
    if name == "array_filter":
        pairs = sql("array_filter({all})", pairs.type, pairs, paired)
        paired = Lambda((pair,), fields[named["element"]], items.type.element)
    return typed("array_transform({all})", call.type, pairs, paired)


def _numbered(items: pa.Array) -> pa.Array:
    lists = Lists.of(items)
    return lists.fill(pa.StructArray.from_arrays([lists.values, lists.positions + 1], _PAIR))


def _reduce(context: Context, call: Call) -> Expr:
    """One step for each position, over all the lists that are long enough."""
    items, function, *initial = call.args
    assert isinstance(function, Lambda)
    captured = sorted(columns_in(function), key=lambda column: column.id)
    inner = InnerStage(context)
    body = inner.writer.scalar(function.body)

    def run(array: pa.Array, *others: pa.Array) -> pa.Array:
        lists = Lists.of(array)
        rows = np.flatnonzero(~lists.nulls)
        if not initial and not lists.lengths[rows].all():
            raise DataError("list_reduce needs an initial value for an empty list.")
        totals = others[-1].take(rows) if initial else lists.values.take(lists.starts[rows])
        results, places, finished = [totals[:0]], np.zeros(len(array), np.int64), 0
        for position in range(0 if initial else 1, lists.lengths.max() + 1):
            goes_on = lists.lengths[rows] > position
            if len(ending := rows[~goes_on]):
                results.append(totals.filter(~goes_on))
                places[ending] = finished + np.arange(len(ending))
                finished += len(ending)
            if len(rows := rows[goes_on]):
                elements = lists.values.take(lists.starts[rows] + position)
                given = totals.filter(goes_on), elements, np.full(len(rows), position + 1)
                columns = dict(zip(function.parameters, given, strict=False))
                columns |= {c: a.take(rows) for c, a in zip(captured, others, strict=False)}
                totals = inner.select(body, call.type, columns)
        return pa.concat_arrays(results).take(pa.array(places, mask=lists.nulls))

    args = items, *captured, *initial
    return python(
        call.function, off_the_pool(run), call.type, *args, key=(body, function.parameters)
    )


SCALARS: dict[str, Implementation] = {
    "list_transform": partial(_apply, "array_transform"),
    "list_filter": partial(_apply, "array_filter"),
    "list_reduce": _reduce,
}
