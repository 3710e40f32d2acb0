"""The types of Parquet that pyarrow takes for plain bytes or structs."""

import json
import re
from collections.abc import Mapping, Set
from typing import Any

import numpy as np
import pyarrow as pa

from nunatak_sql.arrow import WkbType, extension_of

_USUAL_CRS = "OGC:CRS84"
_VARIANT_TAGS = {"ARROW:extension:name": "arrow.parquet.variant"}
# Only the printed schema tells how a group is annotated.
_VARIANT_GROUP = re.compile(r"group field_id=-?\d+ (.*) \(Variant\(\d+\)\) \{$", re.MULTILINE)


def annotated(schema: pa.Schema, metadata: Any, leaves: Mapping[str, Any]) -> pa.Schema:
    """`leaves` are the columns that are not nested, by name."""
    variants = set(_VARIANT_GROUP.findall(str(metadata.schema)))
    shapes = json.loads((metadata.metadata or {}).get(b"geo", b"{}")).get("columns", {})
    return pa.schema(
        _flat(field, leaves[field.name], shapes.get(field.name, {}))
        if field.name in leaves
        else _with_variants(field, variants)
        for field in schema
    )


def _flat(field: pa.Field, leaf: Any, geoparquet: Mapping[str, Any]) -> pa.Field:
    logical = json.loads(leaf.logical_type.to_json())
    if logical["Type"] == "Interval":
        return field.with_type(pa.month_day_nano_interval())
    if extension_of(field)[0]:
        return field
    if geoparquet.get("encoding") == "WKB":
        crs, edges = geoparquet.get("crs", _USUAL_CRS), geoparquet.get("edges")
    elif logical["Type"] in ("Geometry", "Geography"):
        crs = logical.get("crs") or _USUAL_CRS
        edges = logical.get("algorithm", "spherical") if logical["Type"] == "Geography" else None
    else:
        return field
    return field.with_type(WkbType(json.dumps({"crs": crs, "edges": edges}).encode()))


def _with_variants(field: pa.Field, names: Set[str]) -> pa.Field:
    type = field.type
    if not names:
        return field
    if pa.types.is_struct(type):
        if field.name in names and "metadata" in type.names:
            return field.with_metadata(_VARIANT_TAGS)
        return field.with_type(pa.struct([_with_variants(child, names) for child in type]))
    if pa.types.is_map(type):
        return field.with_type(pa.map_(type.key_field, _with_variants(type.item_field, names)))
    if pa.types.is_list(type):
        return field.with_type(pa.list_(_with_variants(type.value_field, names)))
    return field


def intervals(stored: pa.Array) -> pa.Array:
    """Parquet's are months, days and milliseconds."""
    given = np.frombuffer(stored.buffers()[1], "<u4", 3 * len(stored), 12 * stored.offset)
    parts = np.zeros(len(stored), [("months", "i4"), ("days", "i4"), ("nanos", "i8")])
    parts["months"], parts["days"] = given[0::3], given[1::3]
    parts["nanos"] = given[2::3].astype(np.int64) * 10**6
    buffers = [stored.is_valid().buffers()[1], pa.py_buffer(parts.tobytes())]
    return pa.Array.from_buffers(pa.month_day_nano_interval(), len(stored), buffers)
