"""An Iceberg table at one snapshot."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from nunatak.catalog.protocol import CatalogTable, Labels, ScanPlanner
from nunatak.iceberg import schema as reserved
from nunatak.iceberg import types
from nunatak.iceberg.contents import list_manifests
from nunatak.iceberg.conversion import to_sql_type
from nunatak.iceberg.discovery import find_metadata_file
from nunatak.iceberg.faults import corrupt
from nunatak.iceberg.metadata import MAIN, Snapshot, TableMetadata, read_metadata
from nunatak.iceberg.schema import Schema
from nunatak.iceberg.types import Field, StructType
from nunatak.iceberg.v4.paths import with_scheme
from nunatak.scan import statistics
from nunatak.scan.description import ScanPlan
from nunatak.scan.snapshot_files import SnapshotFiles
from nunatak.scan.variants.fields import path_field
from nunatak.storage import Storage
from nunatak_sql.errors import SnapshotNotFoundError, StorageError, suggestion
from nunatak_sql.tables import ColumnStatistics, EstimatedTable, PathTable, TableColumn, VariantPath
from nunatak_sql.types import FILE


class IcebergTable(EstimatedTable, PathTable):
    """The current snapshot and schema, unless `pinned` names others. Building one reads nothing."""

    def __init__(
        self,
        name: str,
        metadata: TableMetadata,
        storage: Storage,
        pinned: tuple[Snapshot | None, Schema] | None = None,
    ) -> None:
        self.name = name
        self.metadata = metadata
        self.storage = storage
        self.snapshot, self.schema = pinned or (metadata.current_snapshot, metadata.schema)
        self.metadata_location: str | None = None  # where known, and committed
        self.is_pinned = pinned is not None
        self.only_files: Sequence[str] | None = None
        self.labels: Labels | None = None
        self.planner: ScanPlanner | None = None  # which scans ask, in place of reading manifests
        self.planned: ScanPlan | None = None  # what every scan reads, if another process chose it
        self._statistics: dict[int, ColumnStatistics] = {}

    @staticmethod
    def from_catalog(loaded: CatalogTable) -> IcebergTable:
        table = IcebergTable(str(loaded.name), loaded.metadata, loaded.storage)
        table.metadata_location = loaded.metadata_location
        table.labels, table.planner = loaded.labels, loaded.planner
        return table

    @staticmethod
    def open(
        name: str, location: str, storage: Storage, moved_to: str | None = None
    ) -> IcebergTable:
        """From a metadata file or a table's folder. With `moved_to`, its files are found there."""
        file = find_metadata_file(storage, location)
        metadata = read_metadata(storage, file)
        if moved_to is not None:
            storage = storage.rerooted(metadata.location, storage.resolve(moved_to))
        table = IcebergTable(name, metadata, storage)
        table.metadata_location = file
        return table

    def at_version(self, version: int | str) -> IcebergTable:
        """A snapshot by id, or a tag, with the schema of its time; a branch, with today's."""
        refs = self.metadata.refs
        if isinstance(version, str) and version in refs:
            return self._at(refs[version].snapshot_id, refs[version].is_branch)
        if version == MAIN:
            return self._version(None)
        if isinstance(version, int) or (version.isdecimal() and len(version) <= 20):
            return self._at(int(version))
        raise SnapshotNotFoundError(
            f'Table {self.name} has no branch or tag "{version}".{suggestion(version, refs)}'
        )

    def at_time(self, microseconds: int) -> IcebergTable:
        """The snapshot that was current at a time, given since 1970 in UTC."""
        # Only the log knows: after a rollback, snapshots' own times and parents say otherwise.
        log = sorted(self.metadata.snapshot_log, key=lambda entry: entry[0])
        earlier = [id for milliseconds, id in log if milliseconds * 1000 <= microseconds]
        if earlier:
            return self._at(earlier[-1])
        history = f"its history begins at {_moment(log[0][0])}" if log else "it has no history"
        raise SnapshotNotFoundError(
            f"Table {self.name} has no snapshot as of {_moment(microseconds // 1000)}: {history}."
        )

    def restricted_to(self, paths: Sequence[str]) -> IcebergTable:
        """Just the rows of some data files. Statistics stay those of the whole, so they hold."""
        assert self.planner is None
        part = copy.copy(self)
        part.only_files = paths
        return part

    def through(self, storage: Storage) -> IcebergTable:
        """The same version, with another way to its files."""
        other = copy.copy(self)
        other.storage = storage
        return other

    def by_manifests(self, purpose: str) -> IcebergTable:
        """The same version, planned by us. A catalog that plans scans need not allow that."""
        if self.planner is None:
            return self
        try:
            if self.snapshot:
                list_manifests(self.storage, self.metadata, self.snapshot)
        except StorageError as error:
            raise type(error)(
                f"{purpose} needs the manifests of {self.name}, whose catalog plans scans itself "
                f"and may withhold them. {error}"
            ) from error
        other = copy.copy(self)
        other.planner, other._statistics = None, {}
        return other

    @property
    def gives_paths(self) -> bool:
        return self.planner is None

    def with_paths(self, paths: Sequence[VariantPath]) -> IcebergTable:
        fields, columns = list(self.fields), list(self.columns)
        for path in paths:
            source = fields[path.position]
            name = path.name(source.name)
            fields.append(path_field(len(fields), name, source, path.fields, path.steps))
            columns.append(TableColumn(name, to_sql_type(types.VARIANT), hidden=True))
        other = copy.copy(self)
        other._layout, other._statistics = (fields, columns), {}
        return other

    def summary_count(self, name: str) -> int | None:
        """A total that the snapshot's writer claims, which nothing may rely on."""
        text = str(self.snapshot.summary.get(name)) if self.snapshot else "0"
        return int(text) if text.isdecimal() and len(text) < 20 else None

    @property
    def columns(self) -> Sequence[TableColumn]:
        return self._layout[1]

    @property
    def fields(self) -> Sequence[Field]:
        """The field behind each of `columns`."""
        return self._layout[0]

    @cached_property
    def files(self) -> SnapshotFiles:
        return SnapshotFiles.of(self.storage, self.metadata, self.snapshot, self.schema)

    def max_rows(self) -> int | None:
        return None if self.planner else statistics.max_rows(self.files)

    def estimated_rows(self) -> int | None:
        return self.summary_count("total-records")

    def column_statistics(self, position: int) -> ColumnStatistics:
        if position not in self._statistics:
            field = self.fields[position]
            if self.planner:
                found = ColumnStatistics(may_be_null=not field.required)
            else:
                found = statistics.column_statistics(self.files, field)
            if field.id in self._distinct_counts:
                found = replace(found, distinct=self._distinct_counts[field.id])
            self._statistics[position] = found
        return self._statistics[position]

    @cached_property
    def _distinct_counts(self) -> dict[int, float]:
        return statistics.distinct_counts(self.metadata, self.snapshot)

    @cached_property
    def _layout(self) -> tuple[Sequence[Field], Sequence[TableColumn]]:
        fields, columns = _lay_out(self.schema, self.metadata.unified_partition_type(self.schema))
        if self.file_origin is None:
            return fields, columns
        file = replace(FILE, origin=self.file_origin)
        return fields, [replace(column, type=column.type.with_files(file)) for column in columns]

    @cached_property
    def file_origin(self) -> str | None:
        """What the URIs in its FILE columns are relative to; None if it has no such column."""
        if not any(path[-1].type.name == "file" for path in self.schema.paths.values()):
            return None
        location = self.metadata.location
        return with_scheme(self.storage.resolve(location) if self.storage.move else location)

    def _at(self, snapshot_id: int, current_schema: bool = False) -> IcebergTable:
        metadata = self.metadata
        snapshot = metadata.snapshots.get(snapshot_id)
        if snapshot is None:
            raise SnapshotNotFoundError(
                f"Table {self.name} has no snapshot {snapshot_id}; it may have expired."
            )
        if current_schema or snapshot.schema_id is None:
            schema = metadata.schema
        elif snapshot.schema_id in metadata.schemas:
            schema = metadata.schemas[snapshot.schema_id]
        else:
            cause = f"it lacks schema {snapshot.schema_id}, which snapshot {snapshot_id} uses"
            raise corrupt("metadata file", metadata.file, cause)
        return self._version((snapshot, schema))

    def _version(self, pinned: tuple[Snapshot, Schema] | None) -> IcebergTable:
        table = IcebergTable(self.name, self.metadata, self.storage, pinned)
        table.labels, table.planner = self.labels, self.planner
        return table


@lru_cache(maxsize=1024)
def _lay_out(
    schema: Schema, partition: StructType
) -> tuple[Sequence[Field], Sequence[TableColumn]]:
    hidden = (
        reserved.FILE,
        reserved.POS,
        reserved.SPEC_ID,
        Field(
            reserved.PARTITION_ID, "_partition", partition if partition.fields else types.UNKNOWN
        ),
        reserved.ROW_ID,
        reserved.LAST_UPDATED_SEQUENCE_NUMBER,
    )
    taken = {field.name.lower() for field in schema.fields}
    fields = (*schema.fields, *(field for field in hidden if field.name not in taken))
    columns = tuple(
        TableColumn(f.name, to_sql_type(f.type), not f.required, position >= len(schema.fields))
        for position, f in enumerate(fields)
    )
    return fields, columns


def _moment(milliseconds: int) -> str:
    return f"{np.datetime64(min(milliseconds, 2**63 - 1), 'ms')}Z"
