"""The bounds of a path into a variant, as manifests and Parquet footers record them."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import pyarrow as pa

from nunatak.iceberg import values
from nunatak.scan.pruning.witnesses import FileGroup
from nunatak.scan.variants.fields import PathField
from nunatak.variants.arrays import extract, validate
from nunatak_sql import types
from nunatak_sql.functions.variant_values import IDS, Scalar, VariantError, decode
from nunatak_sql.types import SqlType

_ESCAPES = {"\b": "b", "\t": "t", "\n": "n", "\f": "f", "\r": "r", "'": "'", "\\": "\\"}
_SQL_TYPES = {
    pa.bool_(): types.BOOLEAN,
    pa.int8(): types.TINYINT,
    pa.int16(): types.SMALLINT,
    pa.int32(): types.INTEGER,
    pa.int64(): types.BIGINT,
    pa.float32(): types.FLOAT,
    pa.float64(): types.DOUBLE,
    pa.string(): types.VARCHAR,
    pa.large_string(): types.VARCHAR,
    pa.date32(): types.DATE,
    pa.time64("us"): types.TIME,
    pa.timestamp("us"): types.TIMESTAMP,
    pa.timestamp("ns"): types.TIMESTAMP_NS,
    pa.timestamp("us", "UTC"): types.TIMESTAMPTZ,
    pa.timestamp("ns", "UTC"): types.TIMESTAMPTZ_NS,
}


class Bounds(NamedTuple):
    """Of values that all have this type, spelt as a Literal's. Text may be UTF-8 that is cut."""

    type: SqlType
    lower: Any
    upper: Any


EMPTY = Bounds(types.NULL, None, None)  # there is no value but null


def bounds_key(keys: Iterable[str]) -> str:
    """A normalised JSON path.

    >>> print(bounds_key(["user.name", "it's"]))
    $['user.name']['it\\'s']
    """

    def escape(match: re.Match[str]) -> str:
        return "\\" + _ESCAPES.get(match[0], f"u{ord(match[0]):04x}")

    return "$" + "".join("['" + re.sub(r"[\x00-\x1f'\\]", escape, key) + "']" for key in keys)


def bounded_type(type: pa.DataType) -> SqlType | None:
    """That of a typed column's values; None if its bounds are not used."""
    if pa.types.is_decimal(type):
        return types.decimal(type.precision, type.scale) if type.precision <= 38 else None
    return _SQL_TYPES.get(type)


def of_chunk(chunk: Any, stored: pa.DataType) -> Bounds | None:
    """From the footer's record of a column chunk that holds all of a path's values."""
    known, type = chunk.statistics, bounded_type(stored)
    if known is None or type is None or chunk.physical_type == "INT96":
        return None
    if not known.has_min_max:
        return EMPTY if known.has_null_count and known.null_count == chunk.num_values else None
    pair = [known.min_raw, known.max_raw]
    if pa.types.is_decimal(stored):
        digits = (n if isinstance(n, int) else int.from_bytes(n, "big", signed=True) for n in pair)
        pair = [values.scaled(number, type.scale) for number in digits]
    return Bounds(type, *pair)


def of_manifests(group: FileGroup, path: PathField) -> list[Bounds | None]:
    """For each file. Those of an array's elements are not used."""
    keys = [step for step in path.steps if isinstance(step, str)]
    if len(keys) < len(path.steps):
        return [None] * len(group)
    found: list[Bounds | None] = []
    for manifest in group.manifests:
        sides = (
            manifest.metric(f"{side}_bounds", path.source[-1].id) for side in ("lower", "upper")
        )
        found += map(_paired, *(_scalars(side, bounds_key(keys)) for side in sides))
    return found


def _scalars(bounds: pa.Array, key: str) -> list[Any]:
    try:
        validate(bounds)
        return [each and decode(each) for each in extract(bounds, (key,)).to_pylist()]
    except VariantError:  # bounds that make no sense prove nothing
        return [None] * len(bounds)


def _paired(lower: Any, upper: Any) -> Bounds | None:
    if not (isinstance(lower, Scalar) and isinstance(upper, Scalar)):
        return None
    if lower.type.is_integer and upper.type.is_integer:
        return Bounds(types.BIGINT, lower.value, upper.value)
    # Decimals of any scale count as one type, so values between the bounds may have more digits.
    if lower.type not in IDS and upper.type not in IDS:
        return Bounds(types.decimal(38, 38), lower.value, upper.value)
    return Bounds(lower.type, lower.value, upper.value) if lower.type == upper.type else None
