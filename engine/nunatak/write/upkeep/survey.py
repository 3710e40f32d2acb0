"""Describing a foreign data file for a manifest, by reading all of it.

A footer's statistics would be quicker, but they lack NaN counts and may be cut or wrong, and
queries answer MIN and MAX from ours.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg import arrays, types, values
from nunatak.iceberg.conversion import to_arrow_type, to_sql_type
from nunatak.iceberg.partitioning import PartitionField, PartitionSpec
from nunatak.iceberg.transforms import IDENTITY, VOID
from nunatak.scan.description import DataFile
from nunatak.scan.layouts import footer_of, opened
from nunatak.scan.table import IcebergTable
from nunatak.write.columns import StoredColumns
from nunatak.write.file_change import Entry
from nunatak.write.metrics import ChunkMetrics, Leaf, file_metrics, leaves_of, measure
from nunatak.write.options import FileOptions
from nunatak.write.ordering import comparable
from nunatak.write.upkeep.name_mapping import check_columns
from nunatak.write.upkeep.rows import stored_rows
from nunatak_sql.errors import DataError, IntegrityError

Folders = Mapping[str, str | None]  # what a path such as `day=2024-03-01/` says; None is NULL

_BYTES = ("string", "binary", "fixed", "uuid")


class Surveyor:
    """`table` has the name mapping that the files will be read with. Threads may share one."""

    def __init__(self, table: CatalogTable, format: str, check: Callable[[], None]) -> None:
        self._table = IcebergTable(str(table.name), table.metadata, table.storage)
        self._metadata = table.metadata
        self._format = format
        self._check_interrupt = check
        self._columns = StoredColumns(str(table.name), table.metadata.schema)
        self._leaves = leaves_of(self._columns, FileOptions.of_table(table.metadata))

    def entry(self, location: str, folders: Folders) -> Entry | None:
        """None for a file without rows."""
        stated = self._stated(location, folders)
        file = self._describe(location, folders, stated)
        if not file.record_count:
            return None
        spec, measured = self._metadata.spec, []
        found = {part: {repr(value): value} for part, value in stated.items()}
        for batch in stored_rows(self._table, file, self._metadata.schema.fields):
            self._check_interrupt()
            try:
                rows = pa.Table.from_batches([self._columns.conform(batch)])
                rows.validate(full=True)
            except (DataError, IntegrityError, pa.ArrowInvalid) as error:
                kind = IntegrityError if isinstance(error, IntegrityError) else DataError
                raise kind(f"Cannot add {location}: {error}") from error
            measured.append([self._measure(leaf, rows) for leaf in self._leaves])
            for part in spec.fields:
                seen = found.setdefault(part, {})
                seen.update((repr(value), value) for value in self._partitions(part, rows))
                if len(seen) > 1:
                    raise DataError(
                        f'Cannot add {location}: its rows are not all in one "{part.name}" '
                        "partition, or not in the one that its folder names."
                    )
        return {
            "file_path": location,
            "file_format": self._format.upper(),
            "partition": tuple(next(iter(found[part].values())) for part in spec.fields),
            "record_count": file.record_count,
            "file_size_in_bytes": file.size,
            **file_metrics(self._leaves, measured, file.record_count),
            "column_sizes": None,
        }

    def _stated(self, location: str, folders: Folders) -> dict[PartitionField, Any]:
        """The partition values that the folders give."""
        stated, schema = {}, self._metadata.schema
        for part in self._metadata.spec.fields:
            if part.transform == IDENTITY and (source := schema.find(part.source_id)):
                for key in folders.keys() & {part.name, source.name}:
                    try:
                        text = pa.array([folders[key]], pa.string())
                        [stated[part]] = arrays.to_values(text.cast(to_arrow_type(source.type)))
                    except pa.ArrowException:
                        raise DataError(
                            f"Cannot add {location}: its folder gives '{folders[key]}' for "
                            f'"{key}", which is no {to_sql_type(source.type)}.'
                        ) from None
        return stated

    def _describe(
        self, location: str, folders: Folders, stated: Mapping[PartitionField, Any]
    ) -> DataFile:
        """The file as it is read here: the folders supply just the columns that it lacks."""
        storage, metadata = self._table.storage, self._metadata
        path, size = storage.resolve(location), storage.size(location)
        file = DataFile(location, self._format, 0, size, PartitionSpec(), {}, 0, None)
        with opened(storage, file, path) as source:
            file = replace(file, record_count=_count_rows(source, self._format))
        stored, mapping = footer_of(storage, file, path).layout.fields, metadata.name_mapping or {}
        check_columns(location, stored, metadata.schema.fields, mapping)
        held = {mapping[column.name].field_id for column in stored}
        accounted = {column.name for column in stored} | {p.name for p in metadata.spec.fields}
        accounted.update(metadata.schema.paths[part.source_id][-1].name for part in stated)
        for key in sorted(folders.keys() - accounted):
            raise DataError(
                f'Cannot add {location}: only its folder gives "{key}", '
                f"and {self._table.name} is not partitioned by that column."
            )
        lacking = tuple(part for part in stated if part.source_id not in held)
        partition = {part.field_id: stated[part] for part in lacking}
        return replace(file, spec=PartitionSpec(lacking), partition=partition)

    def _partitions(self, part: PartitionField, rows: pa.Table) -> list[Any]:
        """The first row's value, and another if any differs."""
        if part.transform == VOID or part.source_id not in self._columns.schema.paths:
            return [None]
        found = part.transform.apply(self._columns.values(rows, part.source_id))
        codes = pc.dictionary_encode(comparable(found), null_encoding="encode").indices.to_numpy()
        return arrays.to_values(found.take([0, int(codes.argmax())]))

    def _measure(self, leaf: Leaf, rows: pa.Table) -> ChunkMetrics:
        """Supplies the bounds that, for our own files, the Parquet writer finds."""
        lower = upper = None
        if not leaf.repeated and leaf.type.name not in (*types.FLOATING, "geometry", "geography"):
            column = arrays.ticks(self._columns.values(rows, leaf.id))
            extremes = pc.min_max(column.cast(pa.binary()) if leaf.type.name in _BYTES else column)
            lower, upper = extremes["min"].as_py(), extremes["max"].as_py()
            if leaf.type.name == "decimal" and lower is not None:
                lower, upper = (values.unscaled(v, leaf.type.scale) for v in (lower, upper))
        statistics = SimpleNamespace(has_min_max=True, min_raw=lower, max_raw=upper)
        chunk = SimpleNamespace(total_compressed_size=0, statistics=statistics)
        return measure(leaf, self._columns, rows, chunk)


def _count_rows(source: Any, format: str) -> int:
    if format == "parquet":
        from pyarrow.parquet import read_metadata

        return int(read_metadata(source).num_rows)
    if format == "orc":
        from pyarrow.orc import ORCFile

        return int(ORCFile(source).nrows)
    from fastavro import block_reader

    return sum(block.num_records for block in block_reader(source))
