"""From what a file stores to what the table's schema asks for, by field id at every depth."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from nunatak.iceberg import values
from nunatak.iceberg.conversion import to_sql_type
from nunatak.iceberg.schema import NameMapping
from nunatak.iceberg.types import Field, IcebergType, ListType, MapType, Primitive, StructType
from nunatak.iceberg.vectors import shape_fault
from nunatak.scan.layouts import Layout, child_fields, field_id
from nunatak.scan.variants.fields import PathField
from nunatak_sql.arrow import conform, list_parts, physical_type, to_array
from nunatak_sql.errors import DataError, NotSupportedError
from nunatak_sql.records import record

if TYPE_CHECKING:
    from nunatak.scan.variants.paths import StoredPath

DATE_TOO_FAR = "it has a date that is out of bounds for the timestamp type of its column"
_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())


class Rows(NamedTuple):
    """Where a batch's rows are from: the number of each one's file, and its position there."""

    length: int
    files: pa.Array = None
    positions: pa.Array = None


# Given the stored values (None if there are none), the values in their physical type.
Convert = Callable[[pa.Array, Rows], pa.Array]


@record(slots=True)
class Reading:
    """How to get one column. Every read path follows it."""

    type: pa.DataType
    convert: Convert
    stored: str | None = None  # the top-level column to read
    plain: bool = False  # `convert` is at most a cast that cannot fail, which any engine can do
    needs_positions: bool = False
    path: "StoredPath | None" = None  # into a variant, of which only a part need be read


def arrow_type(type: IcebergType) -> pa.DataType:
    return physical_type(to_sql_type(type))


def is_physical(type: pa.DataType, wanted: pa.DataType) -> bool:
    """Whether a column will do as it is. Text and bytes may be large, or views."""
    return bool(type == wanted) or any(type in same and wanted in same for same in (_TEXT, _BYTES))


def per_file(constants: pa.Array) -> Convert:
    """A column that has one value for each file."""
    return lambda _, rows: constants.take(rows.files)


class Projection:
    """Readings for files of one layout. A file that cannot hold the schema is a ValueError.

    `partition_values(field)` gives each file's value of a column that identity partitioning
    supplies in place of the files, and None for any other.
    """

    def __init__(
        self,
        layout: Layout,
        mapping: NameMapping | None,
        partition_values: Callable[[Field], pa.Array | None] = lambda _: None,
    ) -> None:
        if mapping is None and layout.fields and not layout.field_ids:
            raise NotSupportedError(
                "its columns have no field ids, and the table has no name mapping "
                "(the property schema.name-mapping.default)."
            )
        self._layout = layout
        self._partition_values = partition_values
        self._columns = _by_id(layout.fields, mapping) if mapping else _by_recorded_id(layout)

    def stores(self, path: Sequence[Field]) -> bool:
        """Whether the files hold the field at the end of a path of structs."""
        return self._stored_fields(path) is not None

    def _stored_fields(self, path: Sequence[Field]) -> list[pa.Field] | None:
        columns, found = self._columns, []
        for field in path:
            if field.id not in columns:
                return None
            stored, mapping = columns[field.id]
            columns = _by_id(child_fields(stored.type), mapping)
            found.append(stored)
        return found

    def _path_reading(self, field: PathField) -> Reading:
        from nunatak.scan.variants.paths import StoredPath  # it imports Numba

        whole = self.leaf_reading(field.source)  # which checks the stored types
        stored = self._stored_fields(field.source)
        if stored is None or pa.types.is_null(stored[-1].type):
            return Reading(
                whole.type, lambda _, rows: pa.nulls(rows.length, whole.type), whole.stored
            )
        path = StoredPath(field, self._layout.schema, tuple(each.name for each in stored))
        return Reading(whole.type, lambda array, _: path.read(array, {}), whole.stored, path=path)

    def reading(self, field: Field) -> Reading:
        if isinstance(field, PathField):
            return self._path_reading(field)
        name, convert = self._member(field, self._columns)
        type = arrow_type(field.type)
        plain = name is not None and _is_plain(self._columns[field.id].field.type, field.type)
        return Reading(type, convert, name, plain)

    def leaf_reading(self, path: Sequence[Field]) -> Reading:
        """The field at the end of a path of structs, which is null where one of them is."""
        if len(path) == 1:
            return self.reading(path[0])
        field = path[-1]
        for parent in reversed(path[:-1]):
            default: object = None if parent.initial_default is None else {}
            field = Field(parent.id, parent.name, StructType((field,)), initial_default=default)
        whole = self.reading(field)

        def convert(stored: pa.Array, rows: Rows) -> pa.Array:
            array = whole.convert(stored, rows)
            for _ in path[1:]:
                (array,) = array.flatten()
            return array

        return Reading(arrow_type(path[-1].type), convert, whole.stored)

    def _member(self, field: Field, siblings: "dict[int, _Stored]") -> tuple[str | None, Convert]:
        """The stored name of a table's column or a struct's field, and its conversion."""
        if (constants := self._partition_values(field)) is not None:
            return None, per_file(constants)
        if field.id in siblings and field.type.name != "unknown":
            stored, mapping = siblings[field.id]
            return stored.name, self._converter(field, stored.type, mapping)
        if isinstance(field.type, StructType) and self._is_partly_partition(field):
            return None, self._struct(field.type, {})
        default = cache(lambda: to_array([values.initial_default(field)], to_sql_type(field.type)))
        return None, lambda _, rows: _repeat(default(), rows.length)

    def _is_partly_partition(self, field: Field) -> bool:
        return self._partition_values(field) is not None or any(
            map(self._is_partly_partition, field.type.fields)
        )

    def _converter(self, field: Field, stored: pa.DataType, mapping: NameMapping) -> Convert:
        stored = bare_type(stored)
        target = field.type
        if pa.types.is_null(stored):
            return lambda _, rows: pa.nulls(rows.length, arrow_type(target))
        if isinstance(target, StructType) and pa.types.is_struct(stored):
            return self._struct(target, _by_id(child_fields(stored), mapping))
        if isinstance(target, ListType | MapType) and _collection_name(stored) == target.name:
            if isinstance(target, ListType) and target.length:
                return self._vector(field.name, target, stored, mapping)
            return self._collection(field.name, target, stored, mapping)
        if target.name == "variant" and pa.types.is_struct(stored):
            from nunatak.scan.variants.assembly import read_variants  # it imports Numba

            return lambda array, _: read_variants(array, field.name)
        if not (isinstance(target, Primitive) and _can_hold(stored, target)):
            raise ValueError(f'it holds "{field.name}" as {stored}, not as {to_sql_type(target)}')
        if self._layout.has_int96 and target.name.endswith("_ns") and stored == pa.timestamp("us"):
            raise NotSupportedError(f'"{field.name}" is in nanoseconds, but is stored as INT96.')
        return lambda array, _: _cast(array, arrow_type(target))

    def _struct(self, target: StructType, stored: "dict[int, _Stored]") -> Convert:
        members = [self._member(field, stored) for field in target.fields]
        type = arrow_type(target)

        def convert(array: pa.Array, rows: Rows) -> pa.Array:
            array = _storage(array)
            # `flatten` nulls the fields of a null struct, whose slots may hold anything.
            held = (
                {} if array is None else dict(zip(array.type.names, array.flatten(), strict=True))
            )
            children = [read(None if name is None else held[name], rows) for name, read in members]
            validity = None if array is None or not array.null_count else array.is_valid()
            buffers = [validity and validity.buffers()[1]]
            return pa.Array.from_buffers(type, rows.length, buffers, children=children)

        return convert

    def _vector(
        self, name: str, target: ListType, stored: pa.DataType, mapping: NameMapping
    ) -> Convert:
        as_lists = self._collection(name, ListType(target.element), stored, mapping)
        type, element = arrow_type(target), to_sql_type(target.element.type)

        def convert(array: pa.Array, rows: Rows) -> pa.Array:
            lists = as_lists(array, rows)
            if fault := shape_fault(lists, target.length):
                raise DataError(
                    f'Column "{name}" is {to_sql_type(target)}, but a data file holds {fault}. '
                    f"To read such rows, ALTER the column's TYPE to {element}[]."
                )
            return conform(lists, type)

        return convert

    def _collection(
        self, name: str, target: ListType | MapType, stored: pa.DataType, mapping: NameMapping
    ) -> Convert:
        # Evolution never replaces an element, a key or a value, so these go by their place.
        parts = [
            self._converter(_within(name, part), held.type, _below(mapping, part.name))
            for part, held in zip(target.fields, child_fields(stored), strict=True)
        ]
        type = arrow_type(target)

        def convert(array: pa.Array, _: Rows) -> pa.Array:
            array = _storage(array)
            offsets, elements = list_parts(array)
            held = elements.flatten() if isinstance(target, MapType) else [elements]
            children = [read(h, Rows(len(h))) for read, h in zip(parts, held, strict=True)]
            kind = pa.MapArray if isinstance(target, MapType) else pa.ListArray
            mask = array.is_null() if array.null_count else None
            return kind.from_arrays(offsets, *children, type=type, mask=mask)

        return convert


class _Stored(NamedTuple):
    field: pa.Field
    mapping: NameMapping  # of its children


def _by_id(fields: Sequence[pa.Field], mapping: NameMapping) -> dict[int, _Stored]:
    """A name counts only through the mapping: a column added again must not show old data."""
    mapped, recorded = {}, {}
    for field in fields:
        stored = _Stored(field, _below(mapping, field.name))
        if (id := field_id(field)) is not None:
            recorded[id] = stored
        elif field.name in mapping and (id := mapping[field.name].field_id) is not None:
            mapped[id] = stored
    return mapped | recorded


@lru_cache(maxsize=512)
def _by_recorded_id(layout: Layout) -> dict[int, _Stored]:
    return _by_id(layout.fields, {})


def _within(name: str, part: Field) -> Field:
    """An element, a key or a value, under a name that tells errors whose it is."""
    return replace(part, name=f"{name}.{part.name}")


def _below(mapping: NameMapping, name: str) -> NameMapping:
    return mapping[name].children if name in mapping else {}


def _collection_name(type: pa.DataType) -> str | None:
    return "map" if pa.types.is_map(type) else "list" if hasattr(type, "value_field") else None


def bare_type(type: pa.DataType) -> pa.DataType:
    """The type without what a stored Arrow schema adds to Parquet's own."""
    if isinstance(type, pa.BaseExtensionType):
        return bare_type(type.storage_type)
    return type.value_type if pa.types.is_dictionary(type) else type


def _storage(array: pa.Array) -> pa.Array:
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def _can_hold(stored: pa.DataType, target: Primitive) -> bool:
    """A narrower type is accepted in any file, whether or not the field was ever promoted."""
    is_bytes = stored in _BYTES or pa.types.is_fixed_size_binary(stored)
    match target.name:
        case "boolean":
            fits = pa.types.is_boolean(stored)
        case "int" | "long":
            fits = pa.types.is_integer(stored)
        case "float" | "double":
            fits = pa.types.is_floating(stored) and (target.name, stored.bit_width) != ("float", 64)
        case "decimal":
            fits = pa.types.is_decimal(stored) and stored.scale == target.scale
        case "date":
            fits = pa.types.is_date(stored)
        case "time":
            fits = pa.types.is_time(stored) or stored == pa.int64()  # as ORC has it
        case "timestamp" | "timestamp_ns":
            fits = pa.types.is_timestamp(stored) or pa.types.is_date(stored)
        case "timestamptz" | "timestamptz_ns":
            fits = pa.types.is_timestamp(stored)
        case "string" | "binary":
            fits = is_bytes or stored in _TEXT
        case "uuid" | "fixed" | "geometry" | "geography":
            fits = is_bytes
        case _:
            fits = False
    return bool(fits)


def _is_plain(stored: pa.DataType, target: IcebergType) -> bool:
    if not isinstance(target, Primitive) or target.name == "variant":
        return False
    stored, type = bare_type(stored), arrow_type(target)
    if pa.types.is_signed_integer(stored) and pa.types.is_integer(type):
        return bool(stored.bit_width <= type.bit_width)
    if pa.types.is_decimal(stored):
        return bool(stored.precision <= type.precision)
    if pa.types.is_timestamp(stored):
        return bool(stored.unit == type.unit)
    return is_physical(stored, type) or bool(stored == pa.float32())


def _cast(array: pa.Array, type: pa.DataType) -> pa.Array:
    array = _storage(array)
    source = array.type
    if source == type:
        return array
    if getattr(source, "unit", None) == "ns" and type.unit == "us":
        # Downwards, as other readers do, where a cast would refuse or round toward zero.
        ticks = array.view(pa.int64()).fill_null(0).to_numpy() // 1000
        nulls = array.is_null().to_numpy(zero_copy_only=False)
        return pa.array(ticks, mask=nulls).view(type)
    if pa.types.is_date32(source) and pa.types.is_timestamp(type):
        try:  # in two steps, since the direct cast does not notice an overflow
            return array.cast(pa.timestamp("s")).cast(type)
        except pa.ArrowInvalid as error:
            raise ValueError(DATE_TOO_FAR) from error
    return conform(array, type)


def _repeat(value: pa.Array, count: int) -> pa.Array:
    if value.null_count:
        return pa.nulls(count, value.type)
    return value.take(np.zeros(count, np.int32))
