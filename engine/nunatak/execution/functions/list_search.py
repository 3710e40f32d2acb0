"""Searching lists, and lists as sets."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions.flat_lists import (
    Lists,
    Mask,
    Shape,
    element_keys,
    first_of_each,
    joint_ranks,
    keys_by_row,
)
from nunatak.execution.expressions.fragments import Context, shared, sql
from nunatak.execution.expressions.implementations import Implementation, vectorised
from nunatak.execution.expressions.intervals import nulls_of
from nunatak.execution.expressions.ordering import is_plain
from nunatak_sql.functions.resolve import call as bound
from nunatak_sql.plan.expressions import Call, Expr


def _contains(_: Context, call: Call) -> Expr:
    def build(items: Expr, value: Expr) -> Expr:
        if is_plain(value.type):
            found = sql("(array_has({0}, {1}) IS TRUE)", call.type, items, value)
        else:
            found = bound("is_not_null", bound("list_position", items, value))
        pattern = "CASE WHEN {0} IS NOT NULL AND {1} IS NOT NULL THEN {2} END"
        return sql(pattern, call.type, items, value, found)

    return shared(build, call.type, *call.args)


def _position(items: pa.Array, sought: pa.Array) -> pa.Array:
    lists = Lists.of(items)
    codes, wanted = joint_ranks(lists.values, sought)
    hits = np.flatnonzero(codes == lists.spread(wanted))
    first = np.append(hits, len(codes))[np.searchsorted(hits, lists.starts)] - lists.starts
    return pa.array(first + 1, mask=first >= lists.lengths)


def _found_in(sought: Lists, among: Lists) -> Mask:
    """For each element, whether the same row of the other lists holds it."""
    codes, others = joint_ranks(sought.values, among.values)
    bound = len(codes) + len(others)
    wanted, held = keys_by_row(sought, codes, bound), np.sort(keys_by_row(among, others, bound))
    found: Mask = np.append(held, -1)[np.searchsorted(held, wanted)] == wanted
    return found


def _has_any(left: pa.Array, right: pa.Array) -> pa.Array:
    sought = Lists.of(right).without_nulls()
    found = sought.count(_found_in(sought, Lists.of(left)))
    return pa.array(found > 0, mask=nulls_of(left, right))


def _has_all(left: pa.Array, right: pa.Array) -> pa.Array:
    sought = Lists.of(right).without_nulls()
    found = sought.count(_found_in(sought, Lists.of(left)))
    return pa.array(found == sought.lengths, mask=nulls_of(left, right))


def _distinct(lists: Lists) -> Lists:
    lists = lists.without_nulls()
    return lists.keep(first_of_each(element_keys(lists, lists.values)))


def _intersect(left: pa.Array, right: pa.Array) -> pa.Array:
    a, b = Lists.of(left), Lists.of(right)
    # As in DuckDB, the longer list gives the order.
    is_longer, rows = a.lengths > b.lengths, np.arange(len(left))
    both = pa.concat_arrays([left, right])
    longer = Lists.of(both.take(rows + ~is_longer * len(left)))
    shorter = Lists.of(both.take(rows + is_longer * len(left)))
    common = _distinct(longer.keep(_found_in(longer, shorter)))
    return Shape(common.lengths, a.nulls).fill(common.values)


SCALARS: dict[str, Implementation] = {
    "list_contains": _contains,
    "list_position": vectorised(_position),
    "list_has_any": vectorised(_has_any),
    "list_has_all": vectorised(_has_all),
    "list_distinct": vectorised(lambda items: _distinct(Lists.of(items)).to_arrow()),
    "list_intersect": vectorised(_intersect),
}
