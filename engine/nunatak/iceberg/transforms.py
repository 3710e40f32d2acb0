"""Partition transforms, applied to whole Arrow arrays."""

from __future__ import annotations

import re

import numpy as np
import pyarrow as pa

from nunatak.iceberg import arrays, types, values
from nunatak.iceberg.arrays import Integers
from nunatak.iceberg.murmur import hash_array
from nunatak.iceberg.types import IcebergType, Primitive
from nunatak_sql.errors import DataError, NotSupportedError
from nunatak_sql.records import record

_DATED = frozenset(types.TICKS_PER_DAY)
_TRUNCATED = frozenset({"int", "long", "decimal", "string", "binary"})
_BUCKETED = _TRUNCATED | _DATED | {"time", "uuid", "fixed"}
_SOURCES = {
    "identity": _BUCKETED | types.FLOATING | {"boolean", "unknown"},
    "bucket": _BUCKETED,
    "truncate": _TRUNCATED,
    "year": _DATED,
    "month": _DATED,
    "day": _DATED,
    "hour": _DATED - {"date"},
}
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


@record(slots=True)
class Transform:
    """`width` is the N of `bucket[N]` or the W of `truncate[W]`. An unknown name is kept."""

    name: str
    width: int = 0

    @staticmethod
    def parse(text: str) -> Transform:
        if found := re.fullmatch(r"(?i)(bucket|truncate)\s*\[\s*(\d+)\s*\]", text):
            return Transform(found[1].lower(), int(found[2]))
        return Transform(text.lower() if text.lower() in (*_SOURCES, "void") else text)

    def __str__(self) -> str:
        return f"{self.name}[{self.width}]" if self.width else self.name

    @property
    def is_known(self) -> bool:
        if self.name in ("bucket", "truncate"):
            return 0 < self.width < 2**31
        return self.name in _SOURCES or self.name == "void"

    def accepts(self, source: IcebergType) -> bool:
        return self.is_known and (self.name == "void" or source.name in _SOURCES[self.name])

    def result_type(self, source: IcebergType) -> Primitive:
        if not self.is_known:
            return types.UNKNOWN
        if self.name in ("identity", "truncate", "void") and isinstance(source, Primitive):
            return source
        return types.DATE if self.name == "day" else types.INT

    def apply(self, column: pa.Array | pa.ChunkedArray) -> pa.Array:
        """The partition value of each source value."""
        if not self.is_known:
            raise NotSupportedError(f"The partition transform {self} is not supported.")
        array = arrays.whole(column)
        match self.name:
            case "identity":
                return array
            case "void":
                return pa.nulls(len(array), array.type)
            case "truncate":
                return _truncate(array, self.width)
            case "bucket":
                numbers = (hash_array(array) & 0x7FFFFFFF).astype(np.int64) % self.width
            case _:
                numbers = _time_units(array, self.name)
        result = pa.array(numbers.astype(np.int32), mask=~arrays.valid(array))
        return result.view(pa.date32()) if self.name == "day" else result


IDENTITY = Transform("identity")
VOID = Transform("void")


def first_tick(unit: str, numbers: Integers, ticks_per_day: int) -> Integers:
    """Where each numbered year, month, day or hour begins."""
    if unit == "hour":
        return numbers * (ticks_per_day // 24)
    days = numbers.astype(f"datetime64[{unit[0].upper()}]").astype("datetime64[D]")
    return days.astype(np.int64) * ticks_per_day


def _time_units(array: pa.Array, unit: str) -> Integers:
    is_date = pa.types.is_date32(array.type)
    ticks_per_day = 1 if is_date else 86_400 * _TICKS_PER_SECOND[array.type.unit]
    ticks = arrays.integers(array)
    if unit == "hour":
        return ticks // (ticks_per_day // 24)
    days = (ticks // ticks_per_day).astype("datetime64[D]")
    return days.astype(f"datetime64[{unit[0].upper()}]").astype(np.int64)


def _truncate(array: pa.Array, width: int) -> pa.Array:
    import pyarrow.compute as pc

    type = array.type
    if pa.types.is_integer(type):
        numbers = arrays.integers(array)
        # At the very bottom of the type's range this wraps round, as it does in Java.
        floored = (numbers - numbers % width).astype(f"int{max(type.bit_width, 32)}")
        return pa.array(floored, mask=~arrays.valid(array))
    if pa.types.is_decimal(type):
        return _truncate_decimals(array, width)
    if type in (pa.string(), pa.large_string(), pa.string_view()):
        return pc.utf8_slice_codeunits(array.cast(pa.string()), 0, width)
    return pc.binary_slice(array.cast(pa.binary()), 0, width)


def _truncate_decimals(array: pa.Array, width: int) -> pa.Array:
    import pyarrow.compute as pc

    wide = pa.decimal256(50, array.type.scale)
    step = pa.scalar(values.scaled(width, array.type.scale), wide)
    try:
        return pc.round_to_multiple(array.cast(wide), step, "down").cast(array.type)
    except pa.ArrowInvalid as error:
        raise DataError(
            f"truncate[{width}] gives a partition value of more than {array.type.precision} digits."
        ) from error
