"""Columns as Hive and Glue list them. They are for show: readers go by the metadata file."""

from nunatak.iceberg.types import Field, IcebergType, ListType, MapType, StructType

_LONGEST_COMMENT = 255
_LONGEST_TYPE = 2000
# Hive 2 knows no time zones, and its clients fail on a type that they do not know.
_NAMES = {
    "boolean": "boolean",
    "int": "int",
    "long": "bigint",
    "float": "float",
    "double": "double",
    "date": "date",
    "timestamp": "timestamp",
    "timestamptz": "timestamp",
    "timestamp_ns": "timestamp",
    "timestamptz_ns": "timestamp",
    "binary": "binary",
    "fixed": "binary",
    "geometry": "binary",
    "geography": "binary",
}


def column_type(field: Field) -> str:
    text = _type(field.type)
    return text if len(text) <= _LONGEST_TYPE else "string"


def column_comment(field: Field) -> str | None:
    return " ".join((field.doc or "").split())[:_LONGEST_COMMENT] or None


def _type(type: IcebergType) -> str:
    if isinstance(type, StructType):
        return f"struct<{','.join(f'{f.name}:{_type(f.type)}' for f in type.fields)}>"
    if isinstance(type, ListType):
        return f"array<{_type(type.element.type)}>"
    if isinstance(type, MapType):
        return f"map<{_type(type.key.type)},{_type(type.value.type)}>"
    if type.name == "decimal":
        return f"decimal({type.precision},{type.scale})"
    return _NAMES.get(type.name, "string")
