"""A connection to a folder, with other readers' views of its tables."""

import os
import time
from pathlib import Path
from typing import Any

import nunatak
from nunatak.catalog.protocol import CatalogTable, TableName
from nunatak.write.upkeep.inventory import Inventory
from support import duck
from support.handmade import tuples
from support.lake import Lake

MERGE_ON_READ = ", ".join(
    f"'write.{c}.mode' = 'merge-on-read'" for c in ("delete", "update", "merge")
)


def age_files(folder: Path, days: float = 10) -> None:
    then = time.time() - days * 86_400
    for path in folder.rglob("*"):
        os.utime(path, (then, then), follow_symlinks=False)


class Warehouse:
    def __init__(self, folder: Path, **options: Any) -> None:
        self.folder = folder
        self.con = nunatak.connect(folder, threads=2, **options)
        self.lake = Lake(folder)

    def rows(self, sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
        return tuples(self.con.sql(sql, parameters))

    def call(self, procedure: str, arguments: str = "", table: str = "t") -> list[tuple[Any, ...]]:
        return self.rows(f"CALL system.{procedure}('{table}'{arguments and ', '}{arguments})")

    def create(self, version: int = 2, clauses: str = "", inserts: int = 0) -> None:
        """The table t, with ten rows for each insert, in both of the parts 0 and 1."""
        modes = MERGE_ON_READ if version > 1 else ""
        self.con.sql(
            f"CREATE TABLE t (id BIGINT, part INT, note VARCHAR) {clauses} "
            f"TBLPROPERTIES ('format-version' = '{version}', {modes})"
        )
        for number in range(inserts):
            self.insert(10 * number, 10 * number + 10)

    def insert(self, start: int, end: int) -> None:
        self.con.sql(f"INSERT INTO t SELECT i, i % 2, 'n' || i FROM range({start}, {end}) r(i)")

    def table(self, name: str = "t") -> CatalogTable:
        return self.lake.catalog.load_table(TableName(("default",), name))

    def inventory(self, name: str = "t") -> Inventory:
        return Inventory(self.table(name))

    def home(self, name: str = "t") -> Path:
        return Path(self.table(name).metadata.location.removeprefix("file://"))

    def ids(self, source: str = "t") -> list[int]:
        return [id for (id,) in self.rows(f"SELECT id FROM {source} ORDER BY id")]

    def check_peers(self, expected: list[int], name: str = "t") -> None:
        """Nunatak, PyIceberg and DuckDB all find these ids."""
        table = self.table(name)
        assert self.ids(name) == expected
        assert self.lake.read_ids(table.name) == expected
        with duck.connect(iceberg=True) as other:
            found = other.execute(f"SELECT id FROM {self.lake.duck_scan(table.name)} ORDER BY id")
            assert [id for (id,) in found.fetchall()] == expected

    def age_files(self, days: float = 10) -> None:
        age_files(self.folder, days)

    def close(self) -> None:
        self.con.close()
        self.lake.close()
