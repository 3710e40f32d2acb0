"""Aggregates of how often each value occurs."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions.aggregation import AggregateImplementation
from nunatak.execution.expressions.intervals import Integers
from nunatak.execution.reductions.arrays import lists, ranks, running_total, take
from nunatak.execution.reductions.frames import Groups
from nunatak.execution.reductions.reduction import Reduction, constant
from nunatak_sql import arrow
from nunatak_sql.errors import NotSupportedError
from nunatak_sql.plan.expressions import AggregateCall
from nunatak_sql.types import INTEGER_RANGES, Kind

# The key under which a histogram counts the values that are in none of its bins.
_OTHER_BIN: dict[Kind, Any] = {
    **{kind: high for kind, (_, high) in INTEGER_RANGES.items() if kind is not Kind.HUGEINT},
    **dict.fromkeys((Kind.FLOAT, Kind.DOUBLE), math.inf),
    Kind.BOOLEAN: True,
    Kind.VARCHAR: "",
    Kind.BLOB: b"",
    Kind.LIST: (),
}


def _by_frequency(groups: Groups, values: pa.Array) -> tuple[Groups, Integers]:
    """The distinct values' positions: the most frequent first, and of those the earliest."""
    distinct, firsts, counts = groups.tally(values)
    return distinct, firsts[distinct.order(counts.max(initial=0) - counts, firsts)]


def _mode(groups: Groups, _: AggregateCall, values: pa.Array) -> pa.Array:
    distinct, positions = _by_frequency(groups, values)
    return take(values.take(positions), distinct.nth(0))


def _top_k(groups: Groups, call: AggregateCall, values: pa.Array) -> pa.Array:
    distinct, positions = _by_frequency(groups, values)
    sizes, heads = distinct.heads(constant(call))
    return lists(sizes, values.take(positions[heads]))


def _entropy(groups: Groups, _: AggregateCall, values: pa.Array) -> pa.Array:
    distinct, _firsts, counts = groups.tally(values)
    totals = groups.sizes[distinct.labels]
    return pa.array(distinct.reduce(np.add, counts / totals * np.log2(totals / counts)))


def _histogram(groups: Groups, call: AggregateCall, values: pa.Array) -> pa.Array:
    if len(call.args) > 1:
        return _binned(False, groups, call, values)
    distinct, firsts, counts = groups.tally(values)
    return _maps(distinct.sizes, values.take(firsts), counts)


def _binned(is_exact: bool, groups: Groups, call: AggregateCall, values: pa.Array) -> pa.Array:
    type = call.args[0].type
    bins = arrow.to_array(constant(call), type)
    ranked = ranks(pa.concat_arrays([bins, values]))
    edges, firsts = np.unique(ranked[: len(bins)], return_index=True)
    ranked, other = ranked[len(bins) :], len(edges)
    slots = np.searchsorted(edges, ranked)
    if is_exact:
        slots[np.append(edges, -1)[slots] != ranked] = other
    counts = np.bincount(
        groups.labels * (other + 1) + slots, minlength=len(groups.sizes) * (other + 1)
    )
    counts = counts.reshape(-1, other + 1)
    shown = np.repeat(~groups.empty[:, None], other + 1, axis=1)
    shown[:, other] = counts[:, other] > 0
    keys = bins.take(firsts)
    if shown[:, other].any():
        if type.kind not in _OTHER_BIN:
            raise NotSupportedError(f"A histogram of {type} with values in none of its bins.")
        keys = pa.concat_arrays([keys, arrow.to_array([_OTHER_BIN[type.kind]], type)])
    return _maps(shown.sum(axis=1), keys.take(np.nonzero(shown)[1]), counts[shown])


def _maps(sizes: Integers, keys: pa.Array, counts: Integers) -> pa.Array:
    offsets = pa.array(running_total(sizes), pa.int32())
    return pa.MapArray.from_arrays(
        offsets, keys, pa.array(counts, pa.uint64()), mask=pa.array(sizes == 0)
    )


AGGREGATES: dict[str, AggregateImplementation] = {
    "mode": Reduction(_mode, ordered=True, grouped=True),
    "approx_top_k": Reduction(_top_k, ordered=True, grouped=True),
    "entropy": Reduction(_entropy, grouped=True),
    "histogram": Reduction(_histogram, grouped=True),
    "histogram_exact": Reduction(partial(_binned, True), grouped=True),
}
