"""Ordering rows along a Z curve, so that files have narrow bounds in several columns at once.

The curve runs over each column's quantiles rather than its raw bits. So a skewed column, or
text with a long common prefix, has as much say as any other.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nunatak.iceberg import arrays
from nunatak.iceberg.arrays import Integers
from nunatak.iceberg.types import Field
from nunatak.write.batching import gather, split
from nunatak.write.options import Resources
from nunatak.write.ordering import SortKey, comparable, merge_runs, sort_indices
from nunatak.write.spill import Spilled, SpillFile

MAX_COLUMNS = 16
_SAMPLE_ROWS = 2**14
_SAMPLE_BYTES = 256  # of a text or binary value
_BUFFER_SHARE = 16  # the writer that takes the sorted rows has buffers too
_MAX_BUFFER_BYTES = 256 * 2**20
_CHUNKS_PER_RUN = 256
_BY_LAST_COLUMN = [SortKey(lambda rows: rows.column(rows.num_columns - 1), False, False)]

Path = Sequence[Field]  # from a column down through structs


class Curve:
    """Fitted to a sample of `batches`, which hold about `rows` rows of the paths' columns."""

    def __init__(self, paths: Sequence[Path], batches: Iterable[pa.RecordBatch], rows: int) -> None:
        self._paths = paths
        self._bits = min(16, 63 // len(paths))
        random, samples = np.random.default_rng(0), []
        for batch in batches:
            chosen = pa.array(random.random(len(batch)) * rows < _SAMPLE_ROWS)
            samples.append([_values(batch, path).filter(chosen) for path in paths])
        self._scales = [_Scale(parts, self._bits) for parts in zip(*samples, strict=True)]

    def positions(self, batch: pa.RecordBatch) -> pa.Array:
        ranks = [s.ranks(_values(batch, p)) for s, p in zip(self._scales, self._paths, strict=True)]
        position = np.zeros(len(batch), np.int64)
        for bit in reversed(range(self._bits)):
            for rank in ranks:
                position = position << 1 | (rank >> bit & 1)
        return pa.array(position)


class _Scale:
    """From one column's values to ranks of so many bits. NULL is the lowest."""

    def __init__(self, sample: Sequence[pa.Array], bits: int) -> None:
        edges, counts = pc.value_counts(pa.concat_arrays(sample).drop_null()).flatten()
        order = pc.sort_indices(edges)
        self._edges, counts = edges.take(order), counts.take(order).to_numpy()
        # The middle of each value's share, so that even two values differ in the top bit.
        middles = (np.cumsum(counts) - counts / 2) / max(1, counts.sum())
        self._ranks: Integers = np.append(middles * 2**bits, 2**bits - 1).astype(np.int64)

    def ranks(self, values: pa.Array) -> Integers:
        # The sort is stable, so a value comes just before an edge that equals it.
        order = arrays.integers(pc.sort_indices(pa.concat_arrays([values, self._edges])))
        is_edge = order >= len(values)
        ranks = np.zeros(len(values), np.int64)
        ranks[order[~is_edge]] = self._ranks[np.cumsum(is_edge)[~is_edge]]
        return ranks * arrays.valid(values)


def _values(batch: pa.RecordBatch, path: Path) -> pa.Array:
    column = batch[f"c{path[0].id}"]
    for parent, field in pairwise(path):
        column = column.flatten()[parent.type.fields.index(field)]
    if path[-1].type.name in ("string", "binary"):
        return pc.binary_slice(column.cast(pa.binary()), 0, _SAMPLE_BYTES)
    return comparable(arrays.ticks(column))


def along_curve(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, curve: Curve, resources: Resources
) -> Iterator[pa.RecordBatch]:
    """The rows in the curve's order: sorted in runs, which wait on disk to be merged."""
    buffer_bytes = max(1, min(resources.memory_bytes // _BUFFER_SHARE, _MAX_BUFFER_BYTES))
    with closing(
        SpillFile(schema.append(pa.field("z", pa.int64())), resources.temp_directory)
    ) as spill:
        chunks: list[Spilled] = []
        for parts in gather(batches, buffer_bytes):
            run = pa.concat_batches(parts)
            run = run.append_column("z", curve.positions(run))
            run = run.take(sort_indices(run, _BY_LAST_COLUMN))
            chunks += map(spill.put, split(run, max(1, buffer_bytes // _CHUNKS_PER_RUN)))
        for rows in merge_runs(chunks, _BY_LAST_COLUMN, spill, max(1, buffer_bytes // 4)):
            yield rows.drop_columns("z")
