"""Column statistics: measured for each row group, then summed up for a manifest entry.

Bounds that are not cut short are values that the file holds, and are marked as tight: MIN and MAX
are answered from them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nunatak.iceberg import boxes, types, values
from nunatak.iceberg.boxes import Box
from nunatak.iceberg.types import Primitive
from nunatak.write.columns import StoredColumns, dotted_name, is_repeated
from nunatak.write.options import FileOptions, MetricsMode

_LAST_CODE_POINT = 0x10FFFF
_SURROGATES = range(0xD800, 0xE000)
_MAPS = (
    "column_sizes",
    "value_counts",
    "null_value_counts",
    "nan_value_counts",
    "lower_bounds",
    "upper_bounds",
    "tight_bounds",
)


@dataclass(frozen=True, slots=True)
class Leaf:
    """A Parquet column."""

    id: int
    name: str
    type: Primitive
    repeated: bool
    mode: MetricsMode


@dataclass(frozen=True, slots=True)
class ChunkMetrics:
    """One column of one row group. Text bounds are UTF-8, and decimal ones are unscaled."""

    size: int
    nulls: int = 0
    nans: int = 0
    bounds: tuple[Any, Any] | None = None
    box: Box | None = None  # of a geometry or a geography


def leaves_of(columns: StoredColumns, options: FileOptions) -> list[Leaf]:
    """The leaves in Parquet's order."""
    leaves: list[Leaf] = []
    for path in columns.schema.paths.values():
        field, name = path[-1], dotted_name(path)
        if isinstance(field.type, Primitive):
            limit = options.default_metrics_columns
            inferred = limit is None or len(leaves) < limit
            default = options.default_metrics if inferred else MetricsMode(False, False)
            mode = options.column_metrics.get(name, default)
            leaves.append(Leaf(field.id, name, field.type, is_repeated(path), mode))
    return leaves


def measure(leaf: Leaf, columns: StoredColumns, rows: pa.Table, chunk: Any) -> ChunkMetrics:
    """`chunk` is what the Parquet writer recorded for the leaf, whose bounds come for free."""
    size = chunk.total_compressed_size
    if leaf.repeated or not leaf.mode.counts:
        return ChunkMetrics(size)
    column = columns.values(rows, leaf.id)
    nulls = column.null_count
    if nulls == len(column):
        return ChunkMetrics(size, nulls)
    if leaf.type.name in types.SPATIAL:
        from nunatak.write.shapes import box_round  # it imports Numba

        return ChunkMetrics(size, nulls, box=box_round(column, leaf.type))
    if leaf.type.name in types.FLOATING:
        numbers = column.to_numpy()  # a null becomes NaN
        missing = int(np.count_nonzero(np.isnan(numbers)))
        bounds = _float_bounds(numbers) if missing < len(numbers) else None
        return ChunkMetrics(size, nulls, missing - nulls, bounds)
    statistics = chunk.statistics
    if not statistics.has_min_max:  # they are left out when long
        extremes = pc.min_max(column.cast(pa.binary()))
        return ChunkMetrics(size, nulls, 0, (extremes["min"].as_py(), extremes["max"].as_py()))
    lower, upper = statistics.min_raw, statistics.max_raw
    if leaf.type.name == "decimal" and isinstance(lower, bytes):
        lower, upper = (int.from_bytes(raw, "big", signed=True) for raw in (lower, upper))
    return ChunkMetrics(size, nulls, 0, (lower, upper))


def _float_bounds(numbers: Any) -> tuple[float, float]:
    lower, upper = float(np.fmin.reduce(numbers)), float(np.fmax.reduce(numbers))
    if lower == 0 or upper == 0:
        negative = np.signbit(numbers[numbers == 0])
        lower = lower or (-0.0 if negative.any() else 0.0)
        upper = upper or (-0.0 if negative.all() else 0.0)
    return lower, upper


def file_metrics(
    leaves: Sequence[Leaf], groups: Sequence[Sequence[ChunkMetrics]], rows: int
) -> Mapping[str, dict[int, Any]]:
    """A manifest entry's statistics, each a map by field id."""
    maps: dict[str, dict[int, Any]] = {name: {} for name in _MAPS}
    for leaf, chunks in zip(leaves, zip(*groups, strict=True), strict=True):
        for name, value in zip(_MAPS, _leaf_metrics(leaf, chunks, rows), strict=False):
            if value is not None:
                maps[name][leaf.id] = value
    return maps


def _leaf_metrics(leaf: Leaf, chunks: Sequence[ChunkMetrics], rows: int) -> list[Any]:
    """As many of `_MAPS` as the leaf has, in that order."""
    if not leaf.mode.counts:
        return []
    size = sum(chunk.size for chunk in chunks)
    # Engines disagree on what counts and bounds mean inside a list or a map, and none uses them.
    if leaf.repeated:
        return [size]
    nans = sum(chunk.nans for chunk in chunks) if leaf.type.name in types.FLOATING else None
    counts = [size, rows, sum(chunk.nulls for chunk in chunks), nans]
    if leaf.mode.bounds and (parts := [chunk.box for chunk in chunks if chunk.box]):
        box = boxes.union(np.array(parts), leaf.type.name == "geography")
        return [*counts, *(boxes.to_bounds(box) if box else ())]
    bounds = [chunk.bounds for chunk in chunks if chunk.bounds is not None]
    if not bounds or not leaf.mode.bounds:
        return counts
    lower = min((low for low, _ in bounds), key=_in_order)
    upper = max((high for _, high in bounds), key=_in_order)
    return [*counts, *_serialise(leaf, lower, upper)]


def _in_order(value: Any) -> tuple[Any, bool]:
    return value, not (isinstance(value, float) and np.signbit(value))


def _serialise(leaf: Leaf, lower: Any, upper: Any) -> tuple[bytes, bytes | None, bool]:
    """The two bounds, and whether both are still the extremes that were given."""
    type, width = leaf.type, leaf.mode.width
    if type == types.STRING:
        raised = text_upper_bound(upper.decode(), width)
        cut = lower.decode()[:width].encode(), None if raised is None else raised.encode()
        return *cut, cut == (lower, upper)
    if type == types.BINARY:
        cut = lower[:width], binary_upper_bound(upper, width)
        return *cut, cut == (lower, upper)
    if type.name == "decimal":
        lower, upper = values.scaled(lower, type.scale), values.scaled(upper, type.scale)
    return values.to_bytes(type, lower), values.to_bytes(type, upper), True


def text_upper_bound(text: str, width: int | None) -> str | None:
    """Text of at most `width` code points that is not below `text`; None if there is none.

    >>> text_upper_bound("iceberg", 3)
    'icf'
    """
    if width is None or len(text) <= width:
        return text
    prefix = text[:width].rstrip(chr(_LAST_CODE_POINT))
    if not prefix:
        return None
    raised = ord(prefix[-1]) + 1
    return prefix[:-1] + chr(_SURROGATES.stop if raised in _SURROGATES else raised)


def binary_upper_bound(data: bytes, width: int | None) -> bytes | None:
    if width is None or len(data) <= width:
        return data
    prefix = data[:width].rstrip(b"\xff")
    return prefix[:-1] + bytes([prefix[-1] + 1]) if prefix else None
