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
    chunks: Sequence[Spilled], keys: Sequence[SortKey], spill: SpillFile, step_bytes: int
) -> Iterator[pa.RecordBatch]:
    """All rows of some sorted runs, in order, holding `step_bytes` and a chunk of each run.

    Chunks are loaded in the order of their first rows. No row still on disk sorts before the
    first row of the next chunk, so the loaded rows up to that one are final.
    """
    waiting = list(chunks)
    if sum(chunk.size for chunk in chunks) > step_bytes:
        # `take` copies the row, where a slice would keep its whole chunk in memory.
        first_rows = pa.concat_batches([spill.get(chunk).take([0]) for chunk in chunks])
        waiting = [chunks[index] for index in reversed(sort_indices(first_rows, keys).to_pylist())]
    loaded: list[pa.RecordBatch] = []
    while waiting:
        size = 0
        while waiting and size < step_bytes:
            size += waiting[-1].size
            loaded.append(spill.get(waiting.pop()))
        if waiting:
            loaded.append(spill.get(waiting[-1]).slice(0, 1))
        rows = pa.concat_batches(loaded)
        loaded.clear()
        order = sort_indices(rows, keys)
        final = pc.index(order, len(rows) - 1).as_py() if waiting else len(rows)
        loaded.append(rows.take(order[final + 1 :]))
        yield rows.take(order[:final])
