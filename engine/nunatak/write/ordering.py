"""Sort rows by a table's sort order, in memory or by merging spilled runs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nunatak.write.spill import Spilled, SpillFile


@dataclass(frozen=True, slots=True)
class SortKey:
    values: Callable[[pa.RecordBatch], pa.Array]
    descending: bool
    nulls_first: bool


@dataclass(frozen=True, slots=True)
class Chunk:
    """Consecutive rows of a spilled run. `first_row` is kept only if the run is sorted."""

    spilled: Spilled
    first_row: pa.RecordBatch | None


def sort_indices(
    rows: pa.RecordBatch, keys: Sequence[SortKey], groups: pa.Array | None = None
) -> pa.Array:
    """The stable order of the rows: by group if given, then by the keys."""
    columns = [comparable(key.values(rows)) for key in keys]
    directions = [
        (
            "descending" if key.descending else "ascending",
            "at_start" if key.nulls_first else "at_end",
        )
        for key in keys
    ]
    if groups is not None:
        columns.insert(0, groups)
        directions.insert(0, ("ascending", "at_end"))
    names = [f"k{position}" for position in range(len(columns))]
    sort_keys = [(name, *direction) for name, direction in zip(names, directions, strict=True)]
    return pc.sort_indices(pa.record_batch(columns, names=names), sort_keys=sort_keys)


def comparable(values: pa.Array) -> pa.Array:
    """Values that Arrow sorts and groups as Iceberg does: -0.0 below 0.0, one NaN above all."""
    if not pa.types.is_floating(values.type):
        return values
    numbers = values.cast(pa.float64()).to_numpy(zero_copy_only=False)
    bits = np.where(np.isnan(numbers), np.nan, numbers).view(np.int64)
    # Negative floats order backwards as integers, so flip all but their sign bit.
    ordered = bits ^ ((bits >> 63) & np.iinfo(np.int64).max)
    return pa.array(ordered, mask=values.is_null().to_numpy(zero_copy_only=False))


def merge_runs(
    chunks: Sequence[Chunk], keys: Sequence[SortKey], spill: SpillFile, step_bytes: int
) -> Iterator[pa.RecordBatch]:
    """All rows of some sorted runs, in order, holding `step_bytes` and a chunk of each run.

    Chunks are loaded in the order of their first rows. No row still on disk sorts before the
    first row of the next chunk, so the loaded rows up to that one are final.
    """
    first_rows = pa.concat_batches([chunk.first_row for chunk in chunks])
    waiting = [chunks[index] for index in sort_indices(first_rows, keys).to_pylist()][::-1]
    carried = first_rows.slice(0, 0)
    while waiting:
        loaded, size = [carried], 0
        while waiting and size < step_bytes:
            spilled = waiting.pop().spilled
            loaded.append(spill.get(spilled))
            size += spilled.size
        if waiting:
            loaded.append(waiting[-1].first_row)
        rows = pa.concat_batches(loaded)
        del loaded
        order = sort_indices(rows, keys)
        final = pc.index(order, len(rows) - 1).as_py() if waiting else len(rows)
        carried = rows.take(order[final + 1 :])
        yield rows.take(order[:final])
