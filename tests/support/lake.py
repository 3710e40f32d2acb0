"""An embedded catalog driven below SQL, with PyIceberg and DuckDB looking at the same folder."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import Table

from nunatak.catalog.embedded import EmbeddedCatalog
from nunatak.catalog.protocol import DEFAULT_NAMESPACE, TableName
from nunatak.iceberg.metadata import TableMetadata
from nunatak.storage import Storage
from nunatak.write.definition import TableDefinition
from nunatak.write.options import Resources
from nunatak.write.transaction import Transaction
from nunatak_sql.arrow import sql_type
from nunatak_sql.plan.statements import ColumnDefinition

T = TableName(DEFAULT_NAMESPACE, "t")
U = TableName(DEFAULT_NAMESPACE, "u")


def definition_of(data: pa.Table, **clauses: Any) -> TableDefinition:
    columns = [ColumnDefinition(f.name, sql_type(f), f.nullable) for f in data.schema]
    return TableDefinition(columns, **clauses)


def ids(*values: int) -> pa.Table:
    return pa.table({"id": pa.array(values, pa.int64())})


class Lake:
    def __init__(self, folder: Path, storage: Storage | None = None) -> None:
        self.folder = folder
        self.catalog = EmbeddedCatalog(folder, storage)

    def begin(self, **resources: Any) -> Transaction:
        return Transaction(self.catalog, Resources(**resources))

    def create(self, data: pa.Table, name: TableName = T, **clauses: Any) -> None:
        with self.begin() as transaction:
            transaction.create_table(name, definition_of(data, **clauses), data.to_batches())

    def append(self, data: pa.Table, name: TableName = T) -> None:
        with self.begin() as transaction:
            transaction.append(name, data.to_batches())

    def metadata(self, name: TableName = T) -> TableMetadata:
        return self.catalog.load_table(name).metadata

    @cached_property
    def pyiceberg(self) -> SqlCatalog:
        self.folder.mkdir(exist_ok=True)
        uri = f"sqlite:///{self.folder}/catalog.db"
        return SqlCatalog("default", uri=uri, warehouse=f"file://{self.folder}")

    def theirs(self, name: TableName = T) -> Table:
        return self.pyiceberg.load_table((*name.namespace, name.name))

    def read_ids(self, name: TableName = T) -> list[int]:
        return sorted(self.theirs(name).scan().to_arrow()["id"].to_pylist())

    def data_files(self, name: TableName = T) -> list[Any]:
        """The table's files as PyIceberg decodes them, in the manifests' order."""
        return [task.file for task in self.theirs(name).scan().plan_files()]

    def duck_scan(self, name: TableName = T) -> str:
        return f"iceberg_scan('{self.catalog.load_table(name).metadata_location}')"

    def files(self) -> set[Path]:
        return {p for p in self.folder.rglob("*") if p.is_file() and p.name != "catalog.db"}

    def close(self) -> None:
        self.catalog.close()
        if "pyiceberg" in vars(self):
            self.pyiceberg.close()


def parquet_of(data_file: Any) -> pq.ParquetFile:
    return pq.ParquetFile(data_file.file_path.removeprefix("file://"))


def failing_after(batches: Iterable[pa.RecordBatch], error: BaseException) -> Iterable[Any]:
    yield from batches
    raise error
