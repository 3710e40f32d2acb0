"""table_changes, against the differences between the versions themselves."""

import json
import random
from collections import Counter

import pytest

import nunatak

SHOWN = "SELECT id, v, _change_type, _change_ordinal FROM table_changes({}) ORDER BY 4, 1, 3"


def create(db, version, mode, columns="id INT NOT NULL, v TEXT"):
    modes = ", ".join(f"'write.{verb}.mode' = '{mode}'" for verb in ("delete", "update", "merge"))
    db(f"CREATE TABLE t ({columns}) TBLPROPERTIES ('format-version' = '{version}', {modes})")


@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
@pytest.mark.parametrize(("version", "keyed"), [(2, False), (2, True), (3, False), (4, False)])
def test_inserts_deletes_and_updates(db, version, keyed, mode):
    create(db, version, mode)
    if keyed:
        db("ALTER TABLE t SET IDENTIFIER FIELDS id")
    db("INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, NULL); ALTER TABLE t CREATE TAG start")
    db("""UPDATE t SET v = 'z' WHERE id = 1; DELETE FROM t WHERE id = 2;
        CALL system.rewrite_data_files('t', options => map('rewrite-all', 'true'));
        INSERT INTO t VALUES (4, 'd')""")
    update = [(1, "z", "UPDATE_AFTER", 0), (1, "a", "UPDATE_BEFORE", 0)]
    if version == 2 and not keyed:
        update = [(1, "a", "DELETE", 0), (1, "z", "INSERT", 0)]
    expected = [*update, (2, "b", "DELETE", 1), (4, "d", "INSERT", 2)]
    assert db(SHOWN.format(f"'t', 'start', {db.head()}")) == expected
    assert db(SHOWN.format("'t', 'start'")) == expected
    assert db(SHOWN.format("'t', 'main', 'main'")) == []
    ids = db.column("SELECT DISTINCT _row_id FROM table_changes('t') WHERE id = 1")
    assert ids == [0 if version >= 3 else None]


@pytest.mark.parametrize("seed", range(4))
def test_replaying_the_changes_gives_each_version(db, seed):
    rng = random.Random(seed)
    create(db, 2, ("copy-on-write", "merge-on-read")[seed % 2], "id INT, v TEXT")
    versions = {}
    for step in range(8):
        if step == 3 and seed >= 2:
            db("ALTER TABLE t SET TBLPROPERTIES ('format-version' = '3')")
        key = rng.randrange(3)
        insert = f"INSERT INTO t SELECT i % 3, NULL FROM range({key + 4}) r(i)"
        others = [f"DELETE FROM t WHERE id = {key}", f"UPDATE t SET v = '{step}' WHERE id = {key}"]
        db(rng.choice([insert, *others]) if step else insert)
        versions[db.head()] = Counter(db("FROM t"))
    state, changes = Counter(), db("FROM table_changes('t', NULL, NULL)")
    for snapshot, rows in versions.items():
        delta = Counter()
        for id, v, kind, _, commit in changes:
            if commit == snapshot:
                delta[id, v] += 1 if kind in ("INSERT", "UPDATE_AFTER") else -1
        assert sum(change[-1] == snapshot for change in changes) == sum(map(abs, delta.values()))
        state.update(delta)
        assert state == rows


def test_every_type_and_a_changed_schema(db):
    columns = "k STRUCT(id INT) NOT NULL, v INT, m MAP(TEXT, INT), l DOUBLE[], u UUID, x DOUBLE"
    create(db, 2, "copy-on-write", columns)
    db("""ALTER TABLE t ALTER k.id SET NOT NULL; ALTER TABLE t SET IDENTIFIER FIELDS k.id;
        INSERT INTO t SELECT {id: i}, i, MAP {'a': i}, ['nan'::DOUBLE], uuid(), 'nan'
            FROM range(3) r(i);
        ALTER TABLE t CREATE TAG start; ALTER TABLE t RENAME v TO "sign"; ALTER TABLE t ADD n INT;
        BEGIN; UPDATE t SET n = 5 WHERE k.id = 1""")
    found = db("SELECT sign, m, n, _change_type FROM table_changes('t', 'start') ORDER BY n")
    assert found == [(1, [("a", 1)], 5, "UPDATE_AFTER"), (1, [("a", 1)], None, "UPDATE_BEFORE")]


def test_changes_feed_writes_joins_and_views(db):
    db("""CREATE TABLE t AS SELECT 1 AS id; CREATE VIEW v AS FROM table_changes('t');
        INSERT INTO t SELECT id + 1 FROM table_changes('t')""")
    assert db(
        "SELECT count(*) FROM v a, v b, table_changes('t', NULL, now() + INTERVAL 1 DAY)"
    ) == [(8,)]


def test_a_range_that_is_not_one_is_refused(db):
    db("CREATE TABLE t AS SELECT 1 AS id; ALTER TABLE t CREATE TAG v; INSERT INTO t VALUES (2)")
    db.refuses("FROM table_changes('t', 'main', 'v')", "not an ancestor")
    db.refuses("FROM table_changes('t', 12)", "no snapshot", nunatak.SnapshotNotFoundError)
    db.refuses("FROM table_changes('t.files')", "not an Iceberg table")
    db.refuses("FROM table_changes(1)", "takes a table's name")
    db("ALTER TABLE t DROP TAG v")
    db.lake.theirs().maintenance.expire_snapshots().by_id(
        db.lake.theirs().current_snapshot().parent_snapshot_id
    ).commit()
    db.refuses("FROM table_changes('t')", "expired")


def test_a_snapshot_id_that_no_bigint_holds(db, tmp_path):
    db("CREATE TABLE t AS SELECT 1 AS id")
    copy = tmp_path / "v1.metadata.json"
    copy.write_text(json.dumps(db.lake.metadata().json).replace(f": {db.head()}", f": {2**63}"))
    db.con.register_iceberg("huge", copy)
    db.refuses("FROM table_changes('huge')", f"{2**63} .* out of range", nunatak.DataError)
