"""A folder's catalog driven through SQL, with a rival connection and two other engines at hand."""

from collections import Counter
from pathlib import Path
from typing import Any

import pytest

import nunatak
from support import duck as oracle
from support.lake import Lake

Rows = list[tuple[Any, ...]]


def tuples(table: Any) -> Rows:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def bag(rows: Rows) -> Counter[str]:
    return Counter(map(repr, rows))


class House:
    def __init__(self, folder: Path) -> None:
        self.con = nunatak.connect(folder, allow_draft_v4=True)
        self.rival = nunatak.connect(folder, allow_draft_v4=True)
        self.lake = Lake(folder)

    def __call__(self, sql: str, parameters: Any = None) -> Rows:
        return tuples(self.con.sql(sql, parameters))

    def column(self, sql: str) -> list[Any]:
        return [row[0] for row in self(sql)]

    def ids(self, source: str = "t") -> list[int]:
        return self.column(f"SELECT id FROM {source} ORDER BY id")

    def head(self, ref: str = "main") -> int:
        ((snapshot_id,),) = self("SELECT snapshot_id FROM t.refs WHERE name = ?", [ref])
        return snapshot_id

    def refuses(self, sql: str, message: str, kind: type = nunatak.Error) -> None:
        """The statement fails, and leaves every file as it was."""
        before = self.lake.files()
        with pytest.raises(kind, match=message) as caught:
            self(sql)
        assert not isinstance(caught.value, nunatak.InternalError)
        assert self.lake.files() == before

    def check(self, expected: Rows, pyiceberg: bool = True, duckdb: bool = True) -> None:
        """Every engine reads these rows from t."""
        assert bag(self("FROM t")) == bag(expected)
        if pyiceberg:
            assert bag(tuples(self.lake.theirs().scan().to_arrow())) == bag(expected)
        if duckdb:
            with oracle.connect(iceberg=True) as duck:
                theirs = duck.execute(f"FROM {self.lake.duck_scan()}").to_arrow_table()
            assert bag(tuples(theirs)) == bag(expected)

    def race(self, ours: str, theirs: str) -> None:
        """Our statements are made first, and committed last."""
        self(f"BEGIN; {ours}")
        self.rival.sql(theirs)
        self("COMMIT")

    def close(self) -> None:
        self.con.close()
        self.rival.close()
        self.lake.close()
