"""Which row groups each thread should read, as conditions that any Parquet reader can skip by.

For the native reader, footers only tell which conditions are worth testing. Our own reader of
remote files skips by them, as any Parquet reader does.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import compress, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from nunatak.iceberg.arrays import Integers, Mask
from nunatak.scan.description import DataFile
from nunatak.scan.groups import FileGroup, ReadPath
from nunatak.scan.layouts import Footer, file_version, opened, parquet_reader
from nunatak.scan.pruning.conditions import FieldTest, to_condition
from nunatak.scan.pruning.value_sets import ValueSet
from nunatak.scan.row_group_boxes import within_windows
from nunatak.storage import Storage
from nunatak_sql.plan.expressions import (
    TRUE,
    Column,
    Expr,
    Literal,
    all_of,
    any_of,
    conjuncts,
    predicate,
)
from nunatak_sql.plan.nodes import Scan
from nunatak_sql.types import Kind

_KINDS = (Kind.INTEGER, Kind.BIGINT, Kind.DATE)
_MICROSECONDS = (pa.timestamp("us"), pa.timestamp("us", "UTC"))
# The stored types whose bounds are the very keys that a filter is judged by.
_STORED_AS_KEYS = {
    Kind.INTEGER: (pa.int32(),),
    Kind.BIGINT: (pa.int32(), pa.int64()),
    Kind.DATE: (pa.date32(),),
    Kind.TIMESTAMP: _MICROSECONDS,
    Kind.TIMESTAMPTZ: _MICROSECONDS,
}
_MOST_FILES = 32  # among more, pruning whole files leaves little to gain
_MOST_GAPS = 8  # each costs two comparisons a row
_LEAST_GAIN = 0.05  # of the rows, for a test to be made
_MOST_SLICES = 4
_LEAST_SLICE_ROWS = 200_000
_MOST_REREAD = 0.35  # a row group that spans two slices is read by both
_UNBOUNDED = (-(2**63), 2**63 - 1)
_ONLY_NULLS = (1, 0)


class _Test(NamedTuple):
    """One term of a filter or a hint, and how each row group stands to it."""

    is_hint: bool
    column: Column
    wanted: ValueSet
    lows: Integers
    highs: Integers
    ruled_out: Mask

    @property
    def only_nulls(self) -> Mask:
        found: Mask = (self.lows == _ONLY_NULLS[0]) & (self.highs == _ONLY_NULLS[1])
        return found


class _Gap(NamedTuple):
    """Unwanted values of a column, from `start` up to but without `end`. None is no limit."""

    column: Column
    start: int | None
    end: int | None

    def is_within(self, other: "_Gap") -> bool:
        return (
            self.column == other.column
            and (other.start is None or (self.start is not None and self.start >= other.start))
            and (other.end is None or (self.end is not None and self.end <= other.end))
        )

    def avoided(self) -> Expr:
        below = None if self.start is None else self.start - 1  # which the column's type can hold
        return any_of(
            predicate(function, self.column, Literal(key, self.column.type))
            for function, key in (("<=", below), (">=", self.end))
            if key is not None
        )


def slices(scan: Scan, group: FileGroup, threads: int) -> list[Expr]:
    """Conditions of which each row that the scan wants meets exactly one.

    They hold as much of the hint as rules out row groups. A reader gives each thread an equal
    stretch of the bytes, so where the row groups that are left lie together, most threads would
    idle. Only then are there several conditions.
    """
    if scan.hint == scan.filter == TRUE or scan.limit is not None:
        return [TRUE]
    if group.read_path is not ReadPath.NATIVE:
        return [TRUE]
    if len(group.files) > _MOST_FILES or all(len(f.row_groups) < 2 for f in group.footers):
        return [TRUE]
    order = sorted(range(len(group.files)), key=group.paths.__getitem__)  # as they are dealt out
    rows = np.array([count for n in order for count in group.footers[n].row_groups], np.int64)
    terms = dict.fromkeys(conjuncts(scan.hint), True)
    if threads > 1 and rows.sum() >= 2 * _LEAST_SLICE_ROWS:
        terms |= dict.fromkeys(conjuncts(scan.filter), False)
    tests = [test for test in _tests(scan, terms, group, order) if test.column.type.kind in _KINDS]
    tests.sort(key=lambda test: -rows[test.ruled_out].sum())
    left = rows.copy()
    gaps: list[_Gap] = []
    for test in tests:
        if left[test.ruled_out].sum() > _LEAST_GAIN * left.sum():
            gaps += _fullest_gaps(test, left) if test.is_hint else []
            left[test.ruled_out | test.only_nulls] = 0
    if left.sum() == rows.sum():
        return [TRUE]
    cuts = [None, *_cuts(tests[0], rows, left, threads), None]
    return [_slice(tests[0].column, start, end, gaps) for start, end in pairwise(cuts)]


def wanted_row_groups(scan: Scan, group: FileGroup) -> list[tuple[int, int]]:
    """Those that may hold rows of the scan, each as its file's number and its own."""
    counts = [len(footer.row_groups) for footer in group.footers]
    every = [(file, number) for file, count in enumerate(counts) for number in range(count)]
    kept = group.included()
    if max(counts) > 1:  # otherwise, pruning whole files has done the job
        terms = dict.fromkeys([*conjuncts(scan.hint), *conjuncts(scan.filter)], False)
        for test in _tests(scan, terms, group, range(len(counts))):
            kept &= ~(test.ruled_out | test.only_nulls)
        if (near := within_windows(scan, group)) is not None:
            kept &= near
    return list(compress(every, kept.tolist()))


def _slice(column: Column, start: int | None, end: int | None, gaps: Sequence[_Gap]) -> Expr:
    """That a value is from `start` up to `end`, and that the row is in no gap."""
    outer = [] if start is None else [_Gap(column, None, start)]
    outer += [] if end is None else [_Gap(column, end, None)]
    inner = [gap for gap in gaps if not any(gap.is_within(each) for each in outer)]
    return all_of(gap.avoided() for gap in outer + inner)


def _tests(
    scan: Scan, terms: Mapping[Expr, bool], group: FileGroup, order: Sequence[int]
) -> Iterator[_Test]:
    fields = {column: group.table.fields[position] for column, position in scan.fields}
    storage, stored = group.table.storage, group.traits.layout.schema
    files = [_FileBounds(storage, group.files[n], group.paths[n], group.footers[n]) for n in order]
    for term, is_hint in terms.items():
        test = to_condition(term, fields)
        if not isinstance(test, FieldTest) or test.possible.has_null:
            continue
        column = next((c for c in fields if fields[c].id == test.field_id), None)
        if column is None or column.type.kind not in _STORED_AS_KEYS:
            continue
        reading = group.reading((fields[column],))
        if not reading.plain or reading.stored is None:
            continue
        if stored.field(reading.stored).type in _STORED_AS_KEYS[column.type.kind]:
            lows, highs = np.concatenate([file.of(reading.stored) for file in files]).T
            ranks = test.possible.ranks(lows)
            in_one_range = (ranks == test.possible.ranks(highs)) & (lows <= highs)
            ruled_out = in_one_range & ~test.possible.holds_rank(ranks)
            yield _Test(is_hint, column, test.possible, lows, highs, ruled_out)


def _fullest_gaps(test: _Test, rows: Integers) -> list[_Gap]:
    """The gaps between wanted values where the most rows lie."""
    edges: list[Any] = [None, *test.wanted.edges, None]
    held = np.bincount(test.wanted.ranks(test.lows[test.ruled_out]), rows[test.ruled_out])
    fullest = np.argsort(-held)[: min(_MOST_GAPS, np.count_nonzero(held))]
    return [_Gap(test.column, edges[rank], edges[rank + 1]) for rank in sorted(fullest.tolist())]


def _cuts(test: _Test, rows: Integers, left: Integers, threads: int) -> list[int]:
    """Values that part the rows that are left evenly, if the threads would not share them so."""
    total = int(left.sum())
    if total < 2 * _LEAST_SLICE_ROWS:
        return []
    busiest = np.bincount((np.cumsum(rows) - rows) * threads // rows.sum(), left).max()
    count = min(round(busiest * threads / total), total // _LEAST_SLICE_ROWS, _MOST_SLICES)
    order = np.argsort(test.lows)
    places = np.cumsum(left[order]).searchsorted(np.arange(1, count) * total // count, "right")
    cuts = np.setdiff1d(test.lows[order][places], [test.lows[left > 0].min()])
    crossings = cuts.searchsorted(test.highs, "right") - cuts.searchsorted(test.lows, "right")
    return list(cuts.tolist()) if crossings @ left <= _MOST_REREAD * total else []


class _FileBounds:
    def __init__(self, storage: Storage, file: DataFile, path: str, footer: Footer) -> None:
        self._cache = storage.cache
        self._key = ("row group bounds", path, file_version(storage, file, path))
        self._metadata = cache(lambda: footer.metadata or _read_metadata(storage, file, path))

    def of(self, name: str) -> Integers:
        """The least and greatest value of a top-level integer column in each row group."""
        return self._cache.get((*self._key, name), partial(self._read, name), lambda b: b.nbytes)

    def _read(self, name: str) -> Integers:
        metadata = self._metadata()
        bounds = np.full((metadata.num_row_groups, 2), _UNBOUNDED, np.int64)
        for index, leaf in enumerate(metadata.schema):
            if leaf.path == leaf.name == name and leaf.physical_type in ("INT32", "INT64"):
                for number in range(len(bounds)):
                    bounds[number] = _bounds(metadata.row_group(number).column(index))
        return bounds


def _bounds(chunk: Any) -> tuple[int, int]:
    if (known := chunk.statistics) is None:
        return _UNBOUNDED
    if known.has_min_max:
        return known.min_raw, known.max_raw
    return _ONLY_NULLS if known.null_count == chunk.num_values else _UNBOUNDED


def _read_metadata(storage: Storage, file: DataFile, path: str) -> Any:
    with opened(storage, file, path) as source:
        return parquet_reader(source).metadata
