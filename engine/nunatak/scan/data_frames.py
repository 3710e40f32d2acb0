"""pandas, Polars and NumPy data as Arrow, without the losses of Arrow's own conversions."""

import datetime as dt
import numbers
import sys
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from nunatak.scan import geoarrow
from nunatak_sql.errors import DataError, ProgrammingError

_WIDEST_INTEGER = pa.decimal128(38, 0)
# In the order of testing, since a bool is a number and a datetime is a date.
_FAMILIES: dict[str, Any] = {
    "booleans": bool | np.bool_,
    "durations": dt.timedelta | np.timedelta64,
    "numbers": numbers.Number,
    "text": str,
    "bytes": bytes | bytearray | memoryview,
    "timestamps": dt.datetime | np.datetime64,
    "dates": dt.date,
    "times": dt.time,
    "lists": list | tuple | set | np.ndarray,
    "dicts": dict,
}


def as_arrow(name: str, data: Any) -> pa.Table | pa.RecordBatchReader:
    if isinstance(data, pa.Table | pa.RecordBatchReader):
        return data
    if (table := _from_data_frame(name, data)) is not None:
        return table
    if isinstance(data, dict) and data and all(isinstance(c, np.ndarray) for c in data.values()):
        return _from_numpy(name, data)
    if not hasattr(data, "__arrow_c_stream__"):
        raise ProgrammingError(
            f'Cannot register a {type(data).__name__} as "{name}": give an Arrow table or stream, '
            "a pandas or Polars DataFrame, a dict of NumPy arrays, or anything else with "
            "__arrow_c_stream__."
        )
    try:
        reader = pa.RecordBatchReader.from_stream(data)
        return reader.read_all() if hasattr(data, "__len__") else reader
    except Exception as error:
        raise DataError(f'Cannot read "{name}" as an Arrow table: {error}') from error


def _from_numpy(name: str, arrays: dict[Any, Any]) -> pa.Table:
    def column(values: Any) -> pa.Array:
        if values.ndim < 2:
            return pa.array(values)
        if not values.shape[1]:
            raise ValueError("its rows have no elements")
        cells = np.asarray(values) if isinstance(values, np.matrix) else values
        cells = cells.reshape(len(values) * values.shape[1], *values.shape[2:])
        return pa.FixedSizeListArray.from_arrays(column(cells), values.shape[1])

    columns = {}
    for label, values in arrays.items():
        try:
            columns[str(label)] = column(values)
        except (pa.ArrowException, ValueError, TypeError) as error:
            raise DataError(f'Cannot read column "{label}" of "{name}": {error}') from error
    if len({len(values) for values in columns.values()}) > 1 or len(columns) < len(arrays):
        raise DataError(f'The columns of "{name}" must have one length, and different names.')
    return pa.table(columns)


def _from_data_frame(name: str, data: Any) -> pa.Table | None:
    """None for what is neither pandas' nor Polars'."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas is not None and isinstance(data, pandas.DataFrame | pandas.Series):
        frame = data.to_frame() if isinstance(data, pandas.Series) else data
        # Column by column, which allows repeated names.
        columns = [*((str(label), s) for label, s in frame.items()), *_index_columns(frame)]
        convert = _from_pandas
    elif polars is not None and isinstance(data, polars.LazyFrame):
        try:
            collected = data.collect()
        except polars.exceptions.PolarsError as error:
            raise DataError(f'Cannot collect the LazyFrame "{name}": {error}') from error
        return _from_data_frame(name, collected)
    elif polars is not None and isinstance(data, polars.DataFrame | polars.Series):
        frame = data.to_frame() if isinstance(data, polars.Series) else data
        columns, convert = [(series.name, series) for series in frame], _from_polars
    else:
        return None
    arrays = []
    for label, series in columns:
        try:
            arrays.append(convert(series))
        except Exception as error:
            raise DataError(f'Cannot read column "{label}" of "{name}": {error}') from error
    return pa.Table.from_arrays(arrays, names=[label for label, _ in columns])


def index_width(data: Any) -> int:
    """How many of the last columns come from a pandas index."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(data, pandas.DataFrame | pandas.Series):
        return 0
    return len(list(_index_columns(data.to_frame() if data.ndim == 1 else data)))


def _index_columns(frame: Any) -> Iterator[tuple[str, Any]]:
    """The levels that hold data: not bare row numbers, nor the copy of a column."""
    index = frame.index
    for level, name in enumerate(index.names):
        values = index.get_level_values(level)
        if name is None and index.nlevels == 1 and (values.dtype.kind in "iu" or values.empty):
            continue
        namesakes = (series for label, series in frame.items() if label == name)
        if any(values.equals(sys.modules["pandas"].Index(series)) for series in namesakes):
            continue
        unnamed = "index" if index.nlevels == 1 else f"level_{level}"
        yield unnamed if name is None else str(name), values.to_series()


def _from_pandas(series: Any) -> pa.Array:
    pandas, dtype = sys.modules["pandas"], series.dtype
    if dtype.name == "geometry":
        return geoarrow.from_geopandas(series)
    if isinstance(dtype, pandas.CategoricalDtype):
        codes = series.cat.codes.to_numpy()
        if dtype.categories.empty:
            return pa.nulls(len(series), pa.string())
        values = _from_pandas(dtype.categories.to_series())
        values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), values)
    if isinstance(dtype, pandas.SparseDtype):
        return _from_pandas(series.sparse.to_dense())
    if isinstance(dtype, pandas.PeriodDtype):  # Arrow would give a count of periods since 1970
        return _from_pandas(series.dt.start_time)
    if dtype == np.dtype(object):
        return _from_objects(series)
    return pa.array(series, from_pandas=True)


def _from_objects(series: Any) -> pa.Array:
    """Arrow takes the first value's type for all, and bends the others to it."""
    if sys.modules["pandas"].api.types.infer_dtype(series) == "string":
        return pa.array(series, from_pandas=True)
    present = series.dropna().tolist()
    family = _family(present)
    if family in ("timestamps", "durations") and _has_nanoseconds(present):
        zone = "UTC" if getattr(present[0], "tzinfo", None) else None
        type = pa.timestamp("ns", zone) if family == "timestamps" else pa.duration("ns")
        return pa.array(series, type, from_pandas=True)
    try:
        return pa.array(series, from_pandas=True)
    except OverflowError:
        if family != "numbers":
            raise
        return pa.array(series, _WIDEST_INTEGER, from_pandas=True)


def _family(values: Sequence[Any]) -> str | None:
    """The one kind of value that a column holds, at every depth."""
    families = {
        next((name for name, bases in _FAMILIES.items() if issubclass(kind, bases)), kind.__name__)
        for kind in set(map(type, values))
    }
    if len(families) > 1:
        raise ValueError(f"it mixes {' and '.join(sorted(families))}. Give it one type.")
    family = next(iter(families), None)
    if family in ("timestamps", "times"):
        is_aware = {getattr(value, "tzinfo", None) is not None for value in values}
        if len(is_aware) > 1:
            raise ValueError(f"it mixes {family} with and without a time zone.")
        if family == "times" and True in is_aware:
            raise ValueError("a time of day with a time zone has no SQL type.")
    elif family == "lists":
        untyped = (v for v in values if not isinstance(v, np.ndarray) or v.dtype.kind == "O")
        _check_nested(list(chain.from_iterable(untyped)))
    elif family == "dicts":
        for key in set(chain.from_iterable(values)):
            _check_nested([value.get(key) for value in values])
    return family


def _check_nested(values: list[Any]) -> None:
    if set(map(type, values)) - {type(None)} in ({int}, {float}, {int, float}, {str}, {Decimal}):
        return
    present = sys.modules["pandas"].Series(values, dtype=object).dropna().tolist()
    if _family(present) in ("timestamps", "durations") and _has_nanoseconds(present):
        raise ValueError("nanoseconds inside lists or dicts need a pandas.ArrowDtype.")


def _has_nanoseconds(values: Sequence[Any]) -> bool:
    return any(getattr(v, "nanosecond", 0) or getattr(v, "nanoseconds", 0) for v in values)


def _from_polars(series: Any) -> pa.ChunkedArray:
    portable = _portable(series.dtype)
    series = series if portable == series.dtype else series.cast(portable, strict=True)
    return pa.RecordBatchReader.from_stream(series.to_frame()).read_all().column(0)


def _portable(dtype: Any) -> Any:
    """The type, with another in the place of each that only Polars can read."""
    polars = sys.modules["polars"]
    if dtype == polars.Object:  # Arrow would get the objects' addresses
        raise ValueError("Python objects have no SQL type.")
    if str(dtype) in ("Int128", "UInt128"):
        return polars.Decimal(38, 0)
    if isinstance(dtype, polars.List):
        return polars.List(_portable(dtype.inner))
    if isinstance(dtype, polars.Array):
        return polars.Array(_portable(dtype.inner), dtype.size)
    if isinstance(dtype, polars.Struct):
        return polars.Struct({field.name: _portable(field.dtype) for field in dtype.fields})
    return dtype
