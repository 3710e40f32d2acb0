"""Results as pandas and Polars frames, where their own conversions would lose or refuse values."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from nunatak.extras import require
from nunatak_sql.errors import DataError

_INTERVAL = np.dtype([("months", "i4"), ("days", "i4"), ("nanos", "i8")])
_MICROS_PER_DAY = 86_400 * 10**6


def to_pandas(table: pa.Table) -> Any:
    """Integers and booleans with NULLs get nullable types, since a float would round them."""
    pandas = require("pandas", "pandas")

    def convert(name: str, column: pa.ChunkedArray) -> Any:
        if pa.types.is_nested(column.type):  # NumPy would turn the integers inside into floats
            return pandas.Series(pandas.arrays.ArrowExtensionArray(column))
        if column.null_count and (pa.types.is_integer(column.type) or column.type == pa.bool_()):
            nullable = pandas.array(np.empty(0, column.type.to_pandas_dtype())).dtype
            return column.to_pandas(types_mapper={column.type: nullable}.get)
        try:
            return column.to_pandas()
        except (ValueError, OverflowError, pa.ArrowException) as error:
            raise DataError(
                f'Column "{name}" holds a value that pandas cannot represent ({error}). '
                "Cast it to VARCHAR, or read the result as Arrow."
            ) from error

    columns = map(convert, table.column_names, with_durations(table).columns)
    frame = pandas.DataFrame(dict(enumerate(columns)))
    frame.columns = table.column_names
    return frame


def to_polars(table: pa.Table) -> Any:
    polars = require("polars", "polars")
    try:
        return polars.DataFrame(with_durations(table))
    except polars.exceptions.PolarsError as error:
        raise DataError(f"Polars cannot hold the result: {error}") from error


def with_durations(table: pa.Table) -> pa.Table:
    """Neither library has Arrow's intervals. A month counts as 30 days, as in rows."""
    for position, field in enumerate(table.schema):
        if field.type == pa.month_day_nano_interval():
            durations = _durations(table.column(position).combine_chunks(), field.name)
            table = table.set_column(position, field.name, durations)
    return table


def _durations(intervals: pa.Array, name: str) -> pa.Array:
    if not len(intervals):
        return pa.array([], pa.duration("us"))
    is_null = intervals.is_null().to_numpy(zero_copy_only=False)
    parts = np.frombuffer(intervals.buffers()[1], _INTERVAL, intervals.offset + len(intervals))
    parts = parts[intervals.offset :].copy()
    parts[is_null] = 0
    unit, per_micro = ("ns", 1000) if (parts["nanos"] % 1000).any() else ("us", 1)
    days, rest = (
        parts["months"] * np.int64(30) + parts["days"],
        parts["nanos"] // (1000 // per_micro),
    )
    per_day = _MICROS_PER_DAY * per_micro
    if (np.abs(days * float(per_day)) + np.abs(rest) >= 2.0**63).any():
        raise DataError(f'Column "{name}" holds an INTERVAL that is too long for a duration.')
    return pa.array(days * per_day + rest, pa.duration(unit), mask=is_null)


def in_tables(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.Table]:
    """Tables of `size` rows, and then one of the rest."""
    rest = None
    for batch in batches:
        table = pa.Table.from_batches([batch])
        rest = table if rest is None else pa.concat_tables([rest, table])
        while rest.num_rows >= size:
            yield rest.slice(0, size)
            rest = rest.slice(size)
    if rest is not None and rest.num_rows:
        yield rest


def offer_arrow_to_polars() -> None:
    """`polars.read_database` takes Arrow only from the drivers in its list.

    From any other it takes Python rows and guesses their types, which drops nanoseconds and
    fails on structs and vectors.
    """
    module = sys.modules.get("polars.io.database._arrow_registry")
    getattr(module, "ARROW_DRIVER_REGISTRY", {}).setdefault("nunatak", [_POLARS_DRIVER])


_POLARS_DRIVER = {
    "fetch_all": "_fetch_polars_frames",
    "fetch_batches": "_fetch_polars_frames",
    "exact_batch_size": True,
    "repeat_batch_calls": False,
    "minimum_version": None,
}
