"""Joining, reshaping and sorting lists, and series."""

from __future__ import annotations

from functools import partial

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions.flat_lists import Lists, Shape, keys_by_row, ranks
from nunatak.execution.expressions.fragments import Context, bigint, python, text, typed
from nunatak.execution.expressions.implementations import Implementation, vectorised
from nunatak.execution.expressions.intervals import Integers, integers, nulls_of
from nunatak.execution.expressions.ordering import is_plain
from nunatak.execution.functions.time_series import timestamp_series
from nunatak_sql.errors import DataError
from nunatak_sql.functions.resolve import call as bound
from nunatak_sql.plan.expressions import TRUE, Call, Expr, Literal


def _concat(_: Context, call: Call) -> Expr:
    empty = Literal((), call.type)
    return typed(
        "array_concat({all})", call.type, *(bound("coalesce", a, empty) for a in call.args)
    )


def _flatten(items: pa.Array) -> pa.Array:
    outer = Lists.of(items)
    inner = Lists.of(outer.values)
    return Shape(np.diff(inner.offsets[outer.offsets]), outer.nulls).fill(inner.values)


def _resize(items: pa.Array, sizes: pa.Array, padding: pa.Array) -> pa.Array:
    lists = Lists.of(items)
    shape = Shape.new(np.asarray(sizes.fill_null(0)), lists.nulls)
    is_kept = shape.positions < shape.spread(lists.lengths)
    kept, padded = shape.spread(lists.starts) + shape.positions, len(lists.values) + shape.rows
    values = pa.concat_arrays([lists.values, padding])
    return shape.fill(values.take(np.where(is_kept, kept, padded)))


def _selectors(name: str, items: pa.Array, selectors: pa.Array) -> Lists:
    given = Lists.of(selectors)
    nulls = nulls_of(items, selectors)
    given = given.keep(~given.spread(nulls))
    if given.values.null_count:
        raise DataError(f"The second list of {name} cannot hold NULLs.")
    return Lists(given.lengths, nulls, given.values)


def _select(items: pa.Array, positions: pa.Array) -> pa.Array:
    wanted = _selectors("list_select", items, positions)
    return wanted.fill(Lists.of(items).pick(wanted, integers(wanted.values) - 1))


def _where(items: pa.Array, masks: pa.Array) -> pa.Array:
    mask = _selectors("list_where", items, masks)
    is_true = np.asarray(mask.values, np.bool_)
    shape = mask.keep(is_true)
    return shape.fill(Lists.of(items).pick(shape, mask.positions[is_true]))


def _zip(truncate: pa.Array, *arrays: pa.Array) -> pa.Array:
    lists = list(map(Lists.of, arrays))
    lengths = np.array([each.lengths for each in lists])
    size = np.where(np.asarray(truncate.fill_null(False)), lengths.min(0), lengths.max(0))
    shape = Shape.new(size, np.zeros(len(truncate), np.bool_))
    fields = [each.pick(shape, shape.positions) for each in lists]
    return shape.fill(pa.StructArray.from_arrays(fields, list(map(str, range(len(fields))))))


def _order(lists: Lists, descending: bool, nulls_first: bool) -> Integers:
    count, codes = len(lists.values), ranks(lists.values)
    codes = count - codes if descending else codes + 1
    codes[nulls_of(lists.values)] = 0 if nulls_first else count + 1
    return np.argsort(keys_by_row(lists, codes, count + 2), kind="stable")


def _sort(_: Context, call: Call) -> Expr:
    items, options = call.args[0], [option == TRUE for option in call.args[1:]]
    if call.function == "list_sort" and is_plain(items.type.element):
        order = text("DESC" if options[0] else "ASC")
        nulls = text("NULLS FIRST" if options[1] else "NULLS LAST")
        return typed("array_sort({all})", call.type, items, order, nulls)

    def run(array: pa.Array) -> pa.Array:
        lists = Lists.of(array)
        values = lists.values if call.function == "list_sort" else pa.array(lists.positions + 1)
        return lists.fill(values.take(_order(lists, *options)))

    return python(call.function, run, call.type, items, key=tuple(options))


def _cross_product(left: pa.Array, right: pa.Array) -> pa.Array:
    nulls = nulls_of(left, right)
    sides = [Lists.of(side.filter(~nulls)) for side in (left, right)]
    if any(side.values.null_count or np.any(side.lengths != 3) for side in sides):
        raise DataError("array_cross_product takes vectors of three values, none of them NULL.")
    first, second = (np.asarray(side.values).reshape(-1, 3) for side in sides)
    with np.errstate(all="ignore"):
        product = np.cross(first, second)
    return Shape.new(np.full(len(nulls), 3), nulls).fill(pa.array(product.ravel()))


def _numbers(inclusive: bool, *arrays: pa.Array) -> pa.Array:
    start, stop, step = map(integers, arrays)
    low, high = np.where(step > 0, start, stop), np.where(step > 0, stop, start)
    has_any = (step != 0) & (low <= high if inclusive else low < high)
    # Unsigned, the distance between any two BIGINTs fits.
    distance = (high - low - (not inclusive)).view(np.uint64)
    steps = distance // np.maximum(abs(step).view(np.uint64), 1)
    shape = Shape.new(np.where(has_any, steps + 1.0, 0), nulls_of(*arrays))
    return shape.fill(pa.array(shape.spread(start) + shape.positions * shape.spread(step)))


def _series(context: Context, call: Call) -> Expr:
    if call.type.element.is_timestamp:
        return timestamp_series(context, call)
    bounds = (bigint(0), *call.args) if len(call.args) == 1 else call.args
    run = partial(_numbers, call.function == "generate_series")
    return python(call.function, run, call.type, *(*bounds, bigint(1))[:3])


SCALARS: dict[str, Implementation] = {
    "list_concat": _concat,
    "flatten": vectorised(_flatten),
    "list_resize": vectorised(_resize),
    "list_select": vectorised(_select),
    "list_where": vectorised(_where),
    "list_zip": vectorised(_zip),
    "list_sort": _sort,
    "list_grade_up": _sort,
    "array_cross_product": vectorised(_cross_product),
    "range": _series,
    "generate_series": _series,
}
