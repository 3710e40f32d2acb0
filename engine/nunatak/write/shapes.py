"""Geometry and geography on their way into files: checks, boxes and a sort key."""

import numpy as np
import pyarrow as pa

from nunatak.iceberg import arrays, boxes
from nunatak.iceberg.boxes import Box
from nunatak.iceberg.extents import extents
from nunatak.iceberg.types import IcebergType, Primitive
from nunatak.kernels import hilbert, wkb
from nunatak_sql.errors import DataError

_SHOWN_BYTES = 24


def check_shapes(shapes: pa.Array, column: str, type: Primitive) -> None:
    """Raise unless every value is WKB that any reader takes."""
    kinds, flags, corners = wkb.survey(shapes)
    faults = {
        "is not valid WKB": kinds == wkb.BROKEN,
        "is WKB with a line of one point, or a ring that is open": flags & wkb.DEGENERATE,
        "is extended WKB, where Iceberg takes only ISO WKB": flags & wkb.EXTENDED,
    }
    if type.name == "geography":
        fault = "has a longitude past 180 or a latitude past 90, or NaN"
        faults[fault] = wkb.off_the_globe(flags, corners)
    for fault, rows in faults.items():
        if rows.any():
            value = arrays.whole(shapes)[int(np.flatnonzero(rows)[0])].as_py()
            shown = value[:_SHOWN_BYTES].hex() + "..." * (len(value) > _SHOWN_BYTES)
            raise DataError(f"A value for {column} {fault}: x'{shown}'.")


def box_round(shapes: pa.Array | pa.ChunkedArray, type: Primitive) -> Box | None:
    return boxes.union(extents(arrays.whole(shapes), type), type.name == "geography")


def hilbert_key(shapes: pa.Array, type: IcebergType) -> pa.Array:
    """Where each box's centre lies on the curve. An empty shape, like NULL, has no place."""
    assert isinstance(type, Primitive)
    west, south, east, north = extents(shapes, type)[:, :4].T
    with np.errstate(invalid="ignore"):  # a box may be infinite
        x, y = west / 2 + east / 2, south / 2 + north / 2
    x = np.where(west > east, x - np.copysign(180, x), x)
    validity = np.packbits(~np.isnan(x + y), bitorder="little")
    buffers = [pa.py_buffer(validity), pa.py_buffer(hilbert.positions(x, y).view(np.uint8))]
    return pa.Array.from_buffers(pa.binary(16), len(shapes), buffers)
