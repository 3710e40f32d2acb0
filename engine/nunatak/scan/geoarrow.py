"""GeoPandas columns, and GeoArrow's other encodings, as `geoarrow.wkb`."""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from nunatak.extras import require
from nunatak_sql.arrow import WkbType, extension_of, list_parts
from nunatak_sql.errors import DataError, NotSupportedError

_NESTING = {"point": 0, "linestring": 1, "multipoint": 1, "polygon": 2, "multilinestring": 2}
_NESTING["multipolygon"] = 3
_MISSHAPEN = (ValueError, TypeError, AttributeError, IndexError, RuntimeError)


def from_geopandas(series: Any) -> pa.Array:
    shapely = require("shapely", "spatial")
    shapes = series.array  # a frame gives a plain Series for a name that it repeats
    metadata = {} if shapes.crs is None else {"crs": shapes.crs.to_json_dict()}
    wkb = pa.array(shapely.to_wkb(np.asarray(shapes), flavor="iso"), pa.binary())
    return pa.ExtensionArray.from_storage(WkbType(json.dumps(metadata).encode()), wkb)


def with_wkb(source: pa.Table | pa.RecordBatchReader) -> pa.Table | pa.RecordBatchReader:
    schema = pa.schema(list(map(_wkb_field, source.schema)))

    def convert(batch: pa.RecordBatch) -> pa.RecordBatch:
        return pa.RecordBatch.from_arrays(
            list(map(_wkb, batch.columns, source.schema)), schema=schema
        )

    if isinstance(source, pa.Table):
        return pa.Table.from_batches(map(convert, source.to_batches()), schema)
    return pa.RecordBatchReader.from_batches(schema, map(convert, source))


def encoding_of(field: pa.Field) -> str | None:
    """The GeoArrow encoding, if it is one to convert."""
    family, _, encoding = extension_of(field)[0].partition(".")
    return encoding if family == "geoarrow" and encoding not in ("wkb", "box") else None


def _wkb_field(field: pa.Field) -> pa.Field:
    encoding = encoding_of(field)
    if encoding is None:
        return field
    if encoding != "wkt" and encoding not in _NESTING:
        raise NotSupportedError(f'Column "{field.name}" is geoarrow.{encoding}. Give it as WKB.')
    return pa.field(field.name, WkbType(extension_of(field)[1]))


def _wkb(array: pa.Array, field: pa.Field) -> pa.Array:
    if (encoding := encoding_of(field)) is None:
        return array
    shapely = require("shapely", "spatial")
    array = array.storage if isinstance(array, pa.ExtensionArray) else array
    shapes = np.full(len(array), None, object)
    try:
        if len(present := array.drop_null()):
            shapes[np.asarray(array.is_valid())] = _shapes(shapely, encoding, present)
    except (*_MISSHAPEN, shapely.errors.ShapelyError) as error:
        raise DataError(f'Column "{field.name}" is not geoarrow.{encoding}: {error}') from error
    wkb = pa.array(shapely.to_wkb(shapes, flavor="iso"), pa.binary())
    return pa.ExtensionArray.from_storage(_wkb_field(field).type, wkb)


def _shapes(shapely: Any, encoding: str, array: pa.Array) -> Any:
    if encoding == "wkt":
        return shapely.from_wkt(array.to_numpy(zero_copy_only=False))
    levels = []
    for _ in range(_NESTING[encoding]):
        offsets, array = list_parts(array)
        levels.append(offsets.to_numpy().astype(np.int64))
    if pa.types.is_struct(array.type):
        axes = "".join(array.type.names)
        coordinates = np.column_stack([axis.to_numpy() for axis in array.flatten()])
    else:
        axes = array.type.value_field.name
        coordinates = array.flatten().to_numpy().reshape(len(array), array.type.list_size)
    if axes in ("xym", "xyzm") or coordinates.shape[1] > 3:
        raise ValueError("measures can be given only as WKB or WKT.")
    if not len(coordinates):  # which shapely cannot take
        return np.full(len(levels[0]) - 1, shapely.from_wkt(f"{encoding} EMPTY"))
    kind = shapely.GeometryType[encoding.upper()]
    return shapely.from_ragged_array(kind, coordinates.astype(float), tuple(levels[::-1]) or None)
