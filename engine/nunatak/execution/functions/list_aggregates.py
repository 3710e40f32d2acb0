"""Aggregates over the elements of a list: the aggregate itself, grouped by row."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions.flat_lists import Lists
from nunatak.execution.expressions.fragments import Context, pc, python
from nunatak.execution.expressions.implementations import Implementation, vectorised
from nunatak.execution.expressions.inner_queries import InnerStage, off_the_pool
from nunatak_sql import types
from nunatak_sql.functions.resolve import resolve_aggregate
from nunatak_sql.functions.signature import constant_text
from nunatak_sql.plan.expressions import Call, Column, Expr

_MOST_ELEMENTS = 2**31 - 1  # that Arrow's offsets can count


def _aggregate(context: Context, call: Call) -> Expr:
    items, name, *options = call.args
    row, element = Column.new("row", types.BIGINT), Column.new("element", items.type.element)
    aggregate = resolve_aggregate(constant_text(name, "name"), [element, *options])
    inner = InnerStage(context)
    value, key = inner.writer.aggregate(aggregate, _MOST_ELEMENTS), inner.writer.scalar(row)

    def run(array: pa.Array) -> pa.Array:
        lists = Lists.of(array)
        columns = {row: pa.array(lists.rows), element: lists.values}
        results = inner.select(value, call.type, columns, f"GROUP BY {key} ORDER BY {key}")
        is_empty = lists.lengths == 0
        if np.any(is_empty & ~lists.nulls):
            nothing = {column: values[:0] for column, values in columns.items()}
            results = pa.concat_arrays([results, inner.select(value, call.type, nothing)])
        places = np.where(is_empty, len(results), np.cumsum(~is_empty)) - 1
        return results.take(pa.array(places, mask=lists.nulls))

    label = f"{aggregate.function} of a list"
    return python(label, off_the_pool(run), call.type, items, key=(name, *options))


def _to_string(items: pa.Array, separators: pa.Array) -> pa.Array:
    lists = Lists.of(items)
    present = lists.without_nulls()
    joined = pc.binary_join(present.to_arrow(), separators.fill_null(","))
    return pc.if_else((present.lengths == 0) & (lists.lengths > 0), None, joined)


SCALARS: dict[str, Implementation] = {
    "list_aggregate": _aggregate,
    "array_to_string": vectorised(_to_string),
}
