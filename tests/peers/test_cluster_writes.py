"""Writes from Ray's workers to S3, with keys that the catalog vends."""

import threading

import pytest

from support.changes import MERGE, properties
from support.house import bag, tuples
from support.lakehouse import lakehouse
from support.servers.ray_nodes import force

pytestmark = pytest.mark.xdist_group("ray")

ROWS = "SELECT i AS id, i % 8 AS part, md5(i::VARCHAR) AS note FROM range({}, {}) AS r(i)"


class Killer:
    """Holds every upload of a data file from the second on, until a worker's node is dead."""

    def __init__(self, nodes, guard):
        self.nodes, self.guard = nodes, guard
        self.uploads, self.lock = 0, threading.Lock()

    def __call__(self, request):
        if request.method == "PUT" and request.path.endswith(".parquet"):
            with self.lock:
                self.uploads += 1
                if self.uploads == 2:
                    self.nodes.kill(next(name for name in self.nodes.running if name != "head"))
        return self.guard(request)


def test_a_killed_worker_changes_no_row(ray_cluster, seaweed_with_iam, duck):
    statements = (
        f"INSERT INTO t {ROWS.format(4000, 8000)}",
        "DELETE FROM t WHERE id % 7 = 0",
        f"MERGE INTO t USING ({ROWS.format(6000, 9000)}) AS s ON t.id = s.id "
        "WHEN MATCHED THEN UPDATE SET part = (s.part + 1) % 8 WHEN NOT MATCHED THEN INSERT *",
    )
    with lakehouse(seaweed_with_iam, vending=True) as house, house.connect(cluster="ray") as con:
        force(con, ways=4)
        layout, first = f"PARTITIONED BY (part) {properties(3, MERGE)}", ROWS.format(0, 4000)
        con.sql(f"CREATE TABLE t {layout} AS {first}")
        duck.execute(f"CREATE TABLE t AS {first}")
        killer = Killer(ray_cluster, house.store.choose)
        try:
            for sql in statements:
                house.store.choose = killer if sql.startswith("MERGE") else killer.guard
                assert tuples(con.sql(sql)) == duck.execute(sql).fetchall()
                assert con.last_metrics.tasks >= 2
        finally:
            house.store.choose = killer.guard
            if killer.uploads >= 2:
                ray_cluster.add()
        assert killer.uploads >= 8
        con.sql("CALL system.rewrite_data_files('t', options => map('rewrite-all', true))")
        assert bag(house.rows("FROM t")) == bag(duck.execute("FROM t").fetchall())
        assert len(house.rows("FROM t.snapshots")) == 5
        assert len(house.rows("FROM t.files")) == 8
        house.check_files()
        known = {path for (path,) in house.rows("SELECT file_path FROM t.all_files")}
        assert {path for path in house.files() if "/data/" in path} == known
