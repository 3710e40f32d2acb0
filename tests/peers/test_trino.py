"""Trino reads what we change, and we go on changing what it has written.

A plain DuckDB table takes every change too, and says what the rows should be.
"""

from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.duck import assert_rows
from support.warehouse import MERGE_ON_READ, Warehouse

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("trino")]

COLUMNS = "(id BIGINT, part INTEGER, note VARCHAR)"
SOON = "older_than => now() + INTERVAL 1 MINUTE"
ALL = "options => map('rewrite-all', 'true')"
MERGE = """
    MERGE INTO t USING (VALUES (2, 'drop'), (4, 'set'), (100, 'add')) AS s(id, note) ON t.id = s.id
    WHEN MATCHED AND s.note = 'drop' THEN DELETE
    WHEN MATCHED THEN UPDATE SET note = s.note, part = 7
    WHEN NOT MATCHED THEN INSERT (id, part, note) VALUES (s.id, NULL, s.note)"""


def insert(start, end):
    values = ", ".join(f"({id}, {id % 2}, 'n{id}')" for id in range(start, end))
    return f"INSERT INTO t (id, part, note) VALUES {values}"


class Relay:
    """The table t, which passes between the engines."""

    def __init__(self, house, trino, model):
        self.house, self.trino, self.model = house, trino, model
        self._with_trino = None

    def ours(self, *statements, modelled=True):
        for sql in statements:
            self.house.con.sql(sql)
            if modelled:
                self.model.execute(sql)

    def theirs(self, *statements, modelled=True):
        self._hand_over()
        for sql in statements:
            self.trino.rows(sql)
            if modelled:
                self.model.execute(sql)
        self.take_back()

    def take_back(self):
        self._with_trino = self.trino.metadata_file("t")
        self.house.con.sql("DROP TABLE IF EXISTS t")
        self.house.rows("CALL system.register_table('t', ?)", self._with_trino)

    def check(self, query="SELECT * FROM t"):
        expected = self.model.execute(query).fetchall()
        assert expected
        assert_rows(self.house.rows(query), expected)
        assert_rows(self.ask(query), expected)

    def ask(self, query):
        self._hand_over()
        return self.trino.rows(query)

    def _hand_over(self):
        if (current := self.house.table().metadata_location) != self._with_trino:
            self.trino.take("t", current)
            self._with_trino = current


@pytest.fixture
def relay(trino, duck, tmp_path):
    with closing(Warehouse(tmp_path / "lake")) as house:
        yield Relay(house, trino, duck)
    trino.rows("CALL system.unregister_table('s', 't')")


@pytest.mark.parametrize("modes", ["'write.delete.mode' = 'copy-on-write'", MERGE_ON_READ])
def test_row_changes_and_upkeep(relay, modes):
    house = relay.house
    house.con.sql(f"CREATE TABLE t {COLUMNS} PARTITIONED BY (part) TBLPROPERTIES ({modes})")
    relay.model.execute(f"CREATE TABLE t {COLUMNS}")
    relay.ours(insert(0, 10), insert(10, 20))
    for sql in ("DELETE FROM t WHERE id % 5 = 0", "UPDATE t SET note = 'u' WHERE id > 16", MERGE):
        relay.ours(sql)
        relay.check()
    assert bool(house.inventory().deletes) == (modes == MERGE_ON_READ)
    relay.theirs("DELETE FROM t WHERE id IN (1, 6, 11)", insert(20, 24))
    relay.ours("DELETE FROM t WHERE id IN (3, 21)", "UPDATE t SET part = 0 WHERE id = 13")
    relay.check()
    assert house.call("rewrite_position_delete_files", ALL)[0][0] > 0 or modes != MERGE_ON_READ
    assert house.call("rewrite_manifests")[0][0] > 0
    relay.check()
    house.call("rewrite_data_files", f"sort_order => 'zorder(id, note)', {ALL}")
    assert house.call("expire_snapshots", SOON)[0][0] > 0
    house.age_files()
    house.call("remove_orphan_files")
    relay.check()
    relay.check("SELECT note FROM t WHERE part = 7 AND id = 4")
    assert relay.ask('SELECT operation FROM "t$snapshots"') == [("replace",)]
    assert relay.ask('SELECT DISTINCT content FROM "t$files"') == [(0,)]


def test_evolution_and_history(relay):
    house = relay.house
    columns = "(id INTEGER, part INTEGER, note VARCHAR, price DECIMAL(6, 2), gone BOOLEAN)"
    house.con.sql(f"CREATE TABLE t {columns} TBLPROPERTIES ({MERGE_ON_READ})")
    relay.model.execute(f"CREATE TABLE t {columns}")
    relay.ours(insert(0, 10), "UPDATE t SET price = id * 1.25, gone = true WHERE id < 8")
    tagged = house.rows("SELECT id, note FROM t")
    relay.ours(
        "ALTER TABLE t CREATE TAG early",
        "ALTER TABLE t ADD PARTITION FIELD bucket(4, id)",
        "ALTER TABLE t WRITE ORDERED BY id DESC",
        modelled=False,
    )
    relay.ours(
        "ALTER TABLE t ALTER COLUMN id TYPE BIGINT",
        "ALTER TABLE t ALTER COLUMN price TYPE DECIMAL(12, 2)",
        "ALTER TABLE t DROP COLUMN gone",
        "ALTER TABLE t ADD COLUMN gone DATE",
        insert(10, 20),
        "ALTER TABLE t RENAME COLUMN note TO label",
        "UPDATE t SET gone = DATE '1969-12-31' WHERE id % 4 = 1",
    )
    relay.check()
    relay.check("SELECT label FROM t WHERE id IN (5, 12)")
    relay.theirs("ALTER TABLE t ADD COLUMN extra DOUBLE", "UPDATE t SET extra = 1.5 WHERE id < 12")
    relay.ours("DELETE FROM t WHERE id % 3 = 0")
    relay.ours("OPTIMIZE t", f"CALL system.expire_snapshots('t', {SOON})", modelled=False)
    relay.check()
    assert_rows(relay.ask("SELECT id, note FROM t FOR VERSION AS OF 'early'"), tagged)


@pytest.mark.parametrize("format", ["PARQUET", "ORC"])
def test_a_table_that_trino_made(relay, format):
    house, trino = relay.house, relay.trino
    place = f"file://{house.folder}/theirs"
    trino.rows(
        f"CREATE TABLE t {COLUMNS} WITH (format = '{format}', location = '{place}', "
        "partitioning = ARRAY['part', 'truncate(note, 1)'])"
    )
    relay.model.execute(f"CREATE TABLE t {COLUMNS}")
    relay.take_back()
    relay.theirs(insert(0, 20), "DELETE FROM t WHERE id % 5 = 0", MERGE)
    relay.theirs("ANALYZE t", modelled=False)
    house.con.sql(
        f"ALTER TABLE t SET TBLPROPERTIES ('write.format.default' = 'parquet', {MERGE_ON_READ})"
    )
    relay.ours("DELETE FROM t WHERE id IN (1, 6)", "UPDATE t SET id = id + 50 WHERE id > 17")
    relay.check()
    house.age_files()
    assert house.call("remove_orphan_files") == []
    relay.ours("OPTIMIZE t", modelled=False)
    relay.ours(insert(30, 33), "DELETE FROM t WHERE id = 8")
    relay.check()
    relay.theirs(
        "ALTER TABLE t EXECUTE optimize",
        "ALTER TABLE t EXECUTE expire_snapshots(retention_threshold => '0s')",
        "ALTER TABLE t EXECUTE remove_orphan_files(retention_threshold => '0s')",
        modelled=False,
    )
    relay.ours("DELETE FROM t WHERE id = 9")
    house.call("expire_snapshots", SOON)
    relay.check()


def test_added_files(relay, tmp_path):
    relay.house.con.sql(f"CREATE TABLE t {COLUMNS} PARTITIONED BY (part)")
    (folder := tmp_path / "hive" / "part=3").mkdir(parents=True)
    pq.write_table(pa.table({"note": ["a", None], "id": [1, 2]}), folder / "0.parquet")
    relay.house.call("add_files", f"'`parquet`.`{folder.parent}`'")
    relay.model.execute(
        "CREATE TABLE t AS FROM (VALUES (1, 3, 'a'), (2, 3, NULL)) v(id, part, note)"
    )
    relay.check()
    relay.check("SELECT id FROM t WHERE note IS NULL AND part = 3")
