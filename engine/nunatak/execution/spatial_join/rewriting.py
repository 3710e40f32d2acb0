"""A spatial join as operators that DataFusion has.

A function looks each probing row up in the index, and gives the numbers of the held rows that it
matches. That list is unnested, and a hash join on the numbers fetches the held side's columns.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nunatak.execution.context import BATCH_ROWS
from nunatak.execution.expressions.fragments import Python, sql
from nunatak.execution.expressions.inner_queries import InnerStage, off_the_pool
from nunatak.execution.expressions.writer import ExpressionWriter
from nunatak.execution.held import HeldTable
from nunatak.execution.spatial_join.index import Pairs, SpatialIndex
from nunatak.execution.stage import Stage
from nunatak_sql.arrow import conform, physical_type
from nunatak_sql.errors import OutOfMemoryError
from nunatak_sql.optimize.estimates import join_keys
from nunatak_sql.optimize.spatial_terms import Closeness
from nunatak_sql.plan.display import show
from nunatak_sql.plan.expressions import Column, Expr, all_of, columns_in, conjuncts, predicate
from nunatak_sql.plan.nodes import Join, JoinKind, Node, Scan, Unnest, scan_of, select, where
from nunatak_sql.types import BOOLEAN, INTEGER, list_of

_FEW_PER_KEY = 4  # rows; a hash join on such keys leaves hardly any pairs to test
_MOST_PAIRS = 2**25  # for one batch, whose matches are listed at once
_SMALLEST_BATCH = 1024
_TRIES = (2, 64, None)  # candidates for each row, where one match is enough


class _Numbered(HeldTable):
    """The held rows, with their numbers."""


def indexed(join: Join, close: Closeness, stage: Stage) -> Node | None:
    """The join through an index; None if its keys serve better, or its side is not yet held."""
    build, probe = join.inputs if join.build_left else join.inputs[::-1]
    if isinstance(build, Scan) and isinstance(build.table, _Numbered):
        return None  # it is indexed already, and this is a further condition
    held = _held_columns(build)
    if held is not None and _has_telling_keys(join, held):
        return None
    stage.note(f"the join on {show(close.term)} searches an R-tree")
    held_side = next((i for i, shape in enumerate(close.shapes) if shape in (held or ())), None)
    if held is None or held_side is None:
        return None
    rest = [t for t in conjuncts(join.condition) if t is not close.term or not close.is_exact]
    # Whether a probing row comes out even without a match, or only once with several.
    per_row = join.kind is JoinKind.FULL or not (join.kind is JoinKind.INNER or join.build_left)
    lookup = _Lookup(close, held, held_side, rest if per_row else [], stage)
    if per_row and join.kind in (JoinKind.SEMI, JoinKind.ANTI):
        found = lookup.has_match()
        return where(probe, [found if join.kind is JoinKind.SEMI else predicate("not", found)])
    count = len(held[build.columns[0]])
    number, match = Column.new("number", INTEGER), Column.new("match", INTEGER)
    columns = (*build.columns, number)
    arrays = [*held.values(), np.arange(count, dtype=np.int32)]
    rows = pa.table(arrays, [f"c{column.id}" for column in columns])
    build = scan_of(_Numbered("index", columns, rows), columns)
    probe = Unnest(_in_small_batches(probe, count, stage), ((match, lookup.matches(per_row)),))
    left, right = (build, probe) if join.build_left else (probe, build)
    condition = all_of([predicate("=", match, number), *([] if per_row else rest)])
    return select(replace(join, left=left, right=right, condition=condition), join.columns)


def _held_columns(build: Node) -> dict[Expr, pa.ChunkedArray] | None:
    if (
        isinstance(build, Scan)
        and isinstance(build.table, HeldTable)
        and not conjuncts(build.filter)
    ):
        return {column: build.table.rows[position] for column, position in build.fields}
    return None


def _has_telling_keys(join: Join, held: dict[Expr, pa.ChunkedArray]) -> bool:
    for key in (key for pair in join_keys(join)[0] for key in pair if key in held):
        if not key.type.is_nested and held[key].null_count < len(held[key]):
            values = conform(held[key], physical_type(key.type))
            if len(values) <= _FEW_PER_KEY * len(pc.unique(values)):
                return True
    return False


def _in_small_batches(probe: Node, held_rows: int, stage: Stage) -> Node:
    """Batches that leave room for each of their rows to match every held row."""
    size = max(_SMALLEST_BATCH, _MOST_PAIRS // max(1, held_rows))
    if size >= BATCH_ROWS:
        return probe
    size = min(size, int(stage.memo.get(("option", "execution.batch_size"), size)))
    stage.set_option("execution.batch_size", str(size))
    # Not every source heeds the setting, but unnesting does.
    once = sql("make_array(true)", list_of(BOOLEAN))
    return Unnest(probe, ((Column.new("once", BOOLEAN), once),))


class _Lookup:
    """The functions of a probing row. A pair matches only if the `rest` of the terms hold too."""

    def __init__(
        self,
        close: Closeness,
        held: dict[Expr, pa.ChunkedArray],
        held_side: int,
        rest: Sequence[Expr],
        stage: Stage,
    ) -> None:
        distances = held.get(close.distance) if close.distance else None
        self._index = SpatialIndex(close, held_side, held[close.shapes[held_side]], distances)
        self._operands = [close.shapes[1 - held_side]]
        if close.distance is not None and distances is None:
            self._operands.append(close.distance)
        self._most_pairs = max(_MOST_PAIRS, stage.options.memory_limit // (32 * stage.threads))
        reads = sorted(columns_in(*rest), key=hash)
        self._probing = [column for column in reads if column not in held]
        self._held = {
            c: conform(held[c], physical_type(c.type)).combine_chunks() for c in reads if c in held
        }
        self._inner = InnerStage(ExpressionWriter(stage)) if rest else None
        self._test = self._inner.writer.scalar(all_of(rest)) if self._inner else ""

    def has_match(self) -> Expr:
        def find(*arrays: pa.Array) -> pa.Array:
            found = np.zeros(len(arrays[0]), np.bool_)
            for most in _TRIES:
                for rows, _ in self._pairs(arrays, most, found):
                    found[rows] = True
            return pa.array(found)

        return Python((*self._operands, *self._probing), BOOLEAN, None, find, self)

    def matches(self, is_padded: bool) -> Expr:
        """With `is_padded`, a row without a match gets the number -1, which no held row has."""

        def find(*arrays: pa.Array) -> pa.Array:
            counts = np.zeros(len(arrays[0]), np.int64)
            parts: list[NDArray[np.int32]] = [np.empty(0, np.int32)]
            for rows, numbers in self._pairs(arrays):
                counts += np.bincount(rows, minlength=len(counts))
                parts.append(numbers.astype(np.int32))
                if counts.sum() > min(self._most_pairs, 2**30):
                    raise OutOfMemoryError(
                        f"In a spatial join, {len(counts):,} rows have more matches than fit in "
                        "memory_limit. Raise it, or narrow the join's condition."
                    )
            values = np.concatenate(parts)
            if is_padded:
                values = np.insert(values, np.cumsum(counts)[counts == 0], -1)
                counts = np.maximum(counts, 1)
            offsets = np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)
            return pa.ListArray.from_arrays(offsets, values)

        return Python((*self._operands, *self._probing), list_of(INTEGER), None, find, self)

    def _pairs(
        self,
        arrays: Sequence[pa.Array],
        most: int | None = None,
        skipped: NDArray[np.bool_] | None = None,
    ) -> Iterator[Pairs]:
        shapes, *distances = arrays[: len(self._operands)]
        probing = dict(zip(self._probing, arrays[len(self._operands) :], strict=True))
        for rows, numbers in self._index.pairs(shapes, next(iter(distances), None), most, skipped):
            if self._inner is None or not len(rows):
                yield rows, numbers
                continue
            columns = {column: array.take(rows) for column, array in probing.items()}
            columns |= {column: array.take(numbers) for column, array in self._held.items()}
            columns = columns or {Column.new("nothing", BOOLEAN): pa.nulls(len(rows))}
            passes = off_the_pool(self._inner.select)(self._test, BOOLEAN, columns)
            kept = passes.fill_null(False).to_numpy(zero_copy_only=False)
            yield rows[kept], numbers[kept]
