"""A table that is written to a folder, and then served by a catalog that plans its scans."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nunatak
from support.house import Rows, bag, tuples
from support.rest_server import RestServer
from support.rest_server.planning import Planning

NAME = ("default",), "t"


class Planned:
    """`own` plans from the manifests, and `con` through the server."""

    def __init__(self, server: RestServer, planning: Planning, own: Any, con: Any) -> None:
        self.server, self.planning, self.own, self.con = server, planning, own, con

    def make(self, *statements: str) -> None:
        for statement in statements:
            self.own.sql(statement)
        [*_, newest] = self.own.sql("SELECT file FROM t.metadata_log_entries")["file"].to_pylist()
        self.server.store.tables[NAME] = self.server.store.read(newest)

    def adopt(self, metadata_file: str) -> None:
        self.own.register_iceberg("t", metadata_file)
        self.server.store.tables[NAME] = self.server.store.read(metadata_file)

    def rows(self, sql: str) -> Rows:
        return tuples(self.con.sql(sql))

    def check(self, sql: str) -> Rows:
        rows = self.rows(sql)
        assert bag(rows) == bag(tuples(self.own.sql(sql))), (sql, self.planning.submitted[-1:])
        return rows

    def sent(self, endpoint: str) -> list[Any]:
        return [each for each in self.server.requests if each.endpoint.endswith(endpoint)]


@contextmanager
def planned_in(folder: Path, **features: Any) -> Iterator[Planned]:
    with RestServer(folder / "served", **features) as server:
        planning = Planning(server)
        server.store.namespaces[NAME[0]] = {}
        with nunatak.connect(folder / "own") as own, nunatak.connect(server.url) as con:
            yield Planned(server, planning, own, con)
