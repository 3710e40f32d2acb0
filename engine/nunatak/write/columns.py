"""Give incoming rows exactly the Arrow types that a table's Parquet files are written from."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from nunatak.iceberg import types
from nunatak.iceberg.conversion import to_arrow_field, to_arrow_type, to_sql_type
from nunatak.iceberg.schema import Schema
from nunatak.iceberg.types import Field, IcebergType, ListType, MapType, Primitive, StructType
from nunatak.iceberg.vectors import shape_fault, value_fault
from nunatak_sql.arrow import conform, list_parts, physical_type, result_type
from nunatak_sql.errors import BindError, DataError, IntegrityError, NotSupportedError

# The Parquet writer annotates these only if they come as Arrow extension types.
_ANNOTATED = ("uuid", "geometry", "geography")


class StoredColumns:
    """The fields that are stored: all but those of type `unknown`, which hold only nulls."""

    def __init__(self, table: str, schema: Schema) -> None:
        self._table = table
        self._fields = schema.fields
        for path in schema.paths.values():
            self._check_writable(path)
        self.schema = Schema(_stored_fields(schema.fields))
        self.arrow_schema = pa.schema(map(_arrow_field, self.schema.fields))
        siblings = [self.schema.fields, *(p[-1].type.fields for p in self.schema.paths.values())]
        self._positions = {f.id: at for fields in siblings for at, f in enumerate(fields)}

    def _check_writable(self, path: Sequence[Field]) -> None:
        type = path[-1].type
        stored = _stored_fields(type.fields)
        if isinstance(type, StructType) and stored:
            return
        if isinstance(type, StructType) or len(stored) < len(type.fields):
            raise NotSupportedError(
                f"Parquet cannot store a {type.name} of unknown values ({self._describe(path)})."
            )

    def conform(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The batch's columns, taken by position. Raises if a value does not fit its column."""
        if batch.num_columns != len(self._fields):
            raise BindError(
                f"Table {self._table} has {len(self._fields)} columns, "
                f"but {batch.num_columns} were supplied."
            )
        columns = self._children(batch.columns, self._fields, (), 0)
        return pa.RecordBatch.from_arrays(columns, schema=self.arrow_schema)

    def _children(
        self,
        columns: Sequence[pa.Array],
        fields: Sequence[Field],
        above: tuple[Field, ...],
        absent: int,
    ) -> list[pa.Array]:
        """`absent` counts the rows that are null only because a struct above them is."""
        stored = []
        for column, field in zip(columns, fields, strict=True):
            path = (*above, field)
            if field.type == types.UNKNOWN:
                if column.null_count < len(column):
                    raise DataError(f"Only NULL fits {self._describe(path)}, of type unknown.")
                continue
            try:
                stored.append(self._column(column, path, absent))
            except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
                raise DataError(f"A value does not fit {self._describe(path)}: {error}") from error
        return stored

    def _column(self, column: pa.Array, path: tuple[Field, ...], absent: int) -> pa.Array:
        field = path[-1]
        type, target = field.type, _arrow_type(_stored_type(field.type))
        if isinstance(type, Primitive):
            column = conform(column, to_arrow_type(type))
        elif not pa.types.is_nested(column.type):
            column = conform(column, physical_type(to_sql_type(type)))
        if field.required and column.null_count > absent:
            raise IntegrityError(f"NOT NULL constraint failed for {self._describe(path)}.")
        # The Parquet writer refuses nulls in a required field even below a null struct.
        masked = column.null_count and not field.required
        if isinstance(type, Primitive):
            if type.name in types.SPATIAL:
                from nunatak.write.shapes import check_shapes  # it imports Numba

                check_shapes(column, self._describe(path), type)
            elif type == types.VARIANT:
                self._check_variants(column, path)
            if column.null_count and not masked:
                buffers = [None, *column.buffers()[1:]]
                column = pa.Array.from_buffers(column.type, len(column), buffers, 0, column.offset)
            return conform(column, target)
        mask = column.is_null() if masked else None
        if isinstance(type, StructType):
            children = self._children(column.flatten(), type.fields, path, column.null_count)
            if type.is_file:
                self._check_files(column, children, path)
            return pa.StructArray.from_arrays(children, fields=list(target), mask=mask)
        offsets, elements = list_parts(column)
        if isinstance(type, ListType):
            if type.length and (fault := shape_fault(column, type.length) or value_fault(elements)):
                raise DataError(f"Cannot write to {self._describe(path)}: it is given {fault}.")
            children = self._children([elements], type.fields, path, 0)
            return pa.ListArray.from_arrays(offsets, *children, type=target, mask=mask)
        children = self._children(elements.flatten(), type.fields, path, 0)
        return pa.MapArray.from_arrays(offsets, *children, type=target, mask=mask)

    def _check_files(self, column: pa.Array, fields: list[pa.Array], path: Sequence[Field]) -> None:
        from nunatak.iceberg.v4.file_values import file_fault  # it imports pyarrow.compute

        files = pa.StructArray.from_arrays(fields, column.type.names, mask=column.is_null())
        if fault := file_fault(files):
            raise DataError(f"Cannot write to {self._describe(path)}: it is given {fault}.")

    def _check_variants(self, column: pa.Array, path: Sequence[Field]) -> None:
        from nunatak.variants.arrays import validate  # it imports Numba

        try:
            validate(column)
        except DataError as error:
            raise DataError(f"Cannot write to {self._describe(path)}: {error}") from error

    def _describe(self, path: Sequence[Field]) -> str:
        return f'column "{dotted_name(path)}" of {self._table}'

    def values(self, rows: pa.RecordBatch | pa.Table, field_id: int) -> pa.Array:
        """A field of conformed rows that no list or map encloses, null where a struct above is."""
        top, *steps = (self._positions[step.id] for step in self.schema.paths[field_id])
        column = rows.column(top)
        for position in steps:
            column = column.flatten()[position]
        return column


def dotted_name(path: Sequence[Field]) -> str:
    return ".".join(step.name for step in path)


def is_repeated(path: Sequence[Field]) -> bool:
    return any(isinstance(step.type, ListType | MapType) for step in path)


def _stored_fields(fields: Sequence[Field]) -> tuple[Field, ...]:
    return tuple(replace(f, type=_stored_type(f.type)) for f in fields if f.type != types.UNKNOWN)


def _stored_type(type: IcebergType) -> IcebergType:
    if isinstance(type, Primitive):
        return type
    if isinstance(type, StructType):
        return replace(type, fields=_stored_fields(type.fields))
    parts = [replace(f, type=_stored_type(f.type)) for f in type.fields]
    return replace(type, element=parts[0]) if isinstance(type, ListType) else MapType(*parts)


def _arrow_field(field: Field) -> pa.Field:
    return to_arrow_field(field).with_type(_arrow_type(field.type))


def _arrow_type(type: IcebergType) -> pa.DataType:
    if isinstance(type, Primitive):
        return result_type(to_sql_type(type)) if type.name in _ANNOTATED else to_arrow_type(type)
    parts = list(map(_arrow_field, type.fields))
    if isinstance(type, StructType):
        return pa.struct(parts)
    return pa.list_(*parts) if isinstance(type, ListType) else pa.map_(*parts)
