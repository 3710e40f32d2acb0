"""Branches, tags, and the procedures that move them."""

import pytest

import nunatak

DAY = 86_400_000


@pytest.fixture
def first(db):
    """The first of t's two snapshots."""
    db("CREATE TABLE t (id INT); INSERT INTO t VALUES (1)")
    snapshot = db.head()
    db("INSERT INTO t VALUES (2)")
    return snapshot


def test_refs_and_their_retention(db, first):
    def refs():
        return {
            name: (r.snapshot_id, r.max_ref_age_ms, r.min_snapshots_to_keep, r.max_snapshot_age_ms)
            for name, r in db.lake.theirs().refs().items()
            if name != "main"
        }

    db(f"""ALTER TABLE t CREATE TAG v1 AS OF VERSION {first} RETAIN 7 DAYS;
        ALTER TABLE t CREATE BRANCH b RETAIN 24 HOURS WITH SNAPSHOT RETENTION 3 SNAPSHOTS 2 DAYS;
        ALTER TABLE t CREATE BRANCH IF NOT EXISTS b AS OF VERSION {first}""")
    assert refs() == {"v1": (first, 7 * DAY, None, None), "b": (db.head(), DAY, 3, 2 * DAY)}
    db("""ALTER TABLE t REPLACE BRANCH b AS OF VERSION 'v1' WITH SNAPSHOT RETENTION 1 MINUTES;
        ALTER TABLE t DROP TAG v1; ALTER TABLE t CREATE OR REPLACE TAG v2""")
    assert refs() == {"b": (first, DAY, 3, 60_000), "v2": (db.head(), None, None, None)}
    db("INSERT INTO t.branch_b VALUES (3)")
    assert refs()["b"][1:] == (DAY, 3, 60_000)
    db.check([(1,), (2,)])


def test_a_branch_has_todays_schema_and_a_tag_its_own(db, first):
    db("ALTER TABLE t CREATE TAG v; ALTER TABLE t CREATE BRANCH b; ALTER TABLE t ADD x INT")
    assert db("FROM t.tag_v WHERE id = 1") == [(1,)]
    assert db("FROM default.t.branch_b WHERE id = 1") == [(1, None)]
    assert db.ids(f"t.snapshot_id_{first}") == [1]
    db.con.register_iceberg("outside", db.lake.theirs().metadata_location)
    assert db.ids("outside.tag_v") == [1, 2]
    assert db("SELECT count(*) FROM outside.snapshots") == [(2,)]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("ALTER TABLE t CREATE TAG b", "already has a branch"),
        ("ALTER TABLE t CREATE TAG main", "already has a branch"),
        ("ALTER TABLE t CREATE OR REPLACE TAG b", "is a branch"),
        ("ALTER TABLE t REPLACE BRANCH x", "no branch"),
        ("ALTER TABLE t CREATE TAG x AS OF VERSION 5", "no snapshot 5"),
        ("ALTER TABLE t CREATE TAG x RETAIN 0 DAYS", "whole number"),
        ("ALTER TABLE t CREATE TAG x WITH SNAPSHOT RETENTION 1 DAYS", "end of the statement"),
        ("ALTER TABLE t DROP BRANCH main", "Cannot drop"),
        ("ALTER TABLE t DROP BRANCH IF EXISTS v", "is a tag"),
        ("FROM t.branch_v", "no branch"),
        ("FROM t.tag_v FOR VERSION AS OF 'b'", "names a version"),
        ("FROM u.tag_v", "does not exist"),
        ("CALL system.fast_forward('t', 'v', 'b')", "is a tag"),
        ("CALL system.fast_forward('t', 'main', 'b')", "not an ancestor"),
        ("CALL system.fast_forward('t', 'main')", 'needs a value for "to"'),
        ("CALL system.fast_forward('t', 'a', 'b', 'c')", "at most 3"),
        ("CALL system.fast_forward('t', table => 't')", "by position and by name"),
        ("CALL system.fast_forward(tabel => 't')", 'Did you mean "table"'),
        ("CALL system.fast_froward('t')", "Did you mean"),
        ("CALL system.rollback_to_snapshot('t', 1.5)", "is a BIGINT"),
        ("CALL system.rollback_to_snapshot('t; DROP TABLE t', 1)", "Syntax"),
        ("CALL system.rollback_to_timestamp('t', '2001-01-01')", "older"),
        ("CALL system.set_current_snapshot('t')", "either"),
    ],
)
def test_refusals(db, first, sql, message):
    db("ALTER TABLE t CREATE TAG v; ALTER TABLE t CREATE BRANCH b; INSERT INTO t VALUES (3)")
    db.refuses(sql, message)


def test_write_audit_publish_from_an_empty_table(db):
    db("CREATE TABLE t (id INT)")
    db.refuses("ALTER TABLE t CREATE TAG v", "no snapshot")
    db("ALTER TABLE t CREATE BRANCH b RETAIN 1 DAYS; INSERT INTO t.branch_b VALUES (1)")
    assert (db.ids(), db.ids("t.branch_main"), db.ids("t.branch_b")) == ([], [], [1])
    assert db("CALL system.fast_forward('default.t', 'main', 'b')") == [
        ("main", None, db.head("b"))
    ]
    db.check([(1,)])


def test_rolling_back_and_forth(db, first):
    second = db.head()
    (when,) = db.column(f"SELECT committed_at FROM t.snapshots WHERE snapshot_id = {second}")
    assert db("CALL system.rollback_to_timestamp('t', ?)", [when]) == [(second, first)]
    db.check([(1,)])
    assert db("SELECT count(*) FROM t FOR SYSTEM_TIME AS OF ?", [when]) == [(2,)]
    db.refuses(f"CALL system.rollback_to_snapshot('t', {second})", "not an ancestor")
    db(f"CALL system.set_current_snapshot(table => 't', snapshot_id => {second})")
    assert db(f"CALL system.rollback_to_snapshot('t', {first})") == [(second, first)]
    history = db("SELECT snapshot_id, is_current_ancestor FROM t.history ORDER BY made_current_at")
    assert history == [(first, True), (second, False)] * 2 + [(first, True)]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_cherry_picking_an_append(db, version):
    db(f"""CREATE TABLE t (id INT, p TEXT) PARTITIONED BY (p)
        TBLPROPERTIES ('format-version' = '{version}'); INSERT INTO t VALUES (1, 'a');
        ALTER TABLE t CREATE BRANCH b; INSERT INTO t.branch_b VALUES (2, 'b')""")
    picked = db.head("b")
    assert db(f"CALL system.cherrypick_snapshot('t', {picked})") == [(picked, picked)]
    db("INSERT INTO t.branch_b VALUES (3, 'c'); INSERT INTO t.branch_b VALUES (4, NULL)")
    db("ALTER TABLE t DROP PARTITION FIELD p")
    call = f"CALL system.cherrypick_snapshot('t', {db.head('b')})"
    assert db(call) == [(db.head("b"), db.head())]
    db.check([(1, "a"), (2, "b"), (4, None)])
    assert db.lake.theirs().current_snapshot().summary["source-snapshot-id"] == str(db.head("b"))
    assert db("SELECT count(DISTINCT _row_id) FROM t") == [(3 if version == 3 else 0,)]
    db.refuses(call, "has its change already")
    db("DELETE FROM t.branch_b WHERE id = 1")
    db.refuses(f"CALL system.cherrypick_snapshot('t', {db.head('b')})", "not an append")


@pytest.mark.parametrize("partition", ["a", "b"])
def test_cherry_picking_an_overwrite_of_partitions(db, partition):
    db(f"""CREATE TABLE t (id INT, p TEXT) PARTITIONED BY (p); INSERT INTO t VALUES (1, 'a');
        SET partition_overwrite_mode = 'dynamic';
        ALTER TABLE t CREATE BRANCH b; INSERT OVERWRITE t.branch_b VALUES (2, 'a');
        INSERT INTO t VALUES (3, '{partition}')""")
    call = f"CALL system.cherrypick_snapshot('t', {db.head('b')})"
    if partition == "a":
        db.refuses(call, "has changed since")
    else:
        db(call)
        db.check([(2, "a"), (3, "b")])


def test_history_moves_inside_a_transaction(db, first):
    db.race(
        """INSERT INTO t VALUES (3); ALTER TABLE t CREATE TAG v; ALTER TABLE t CREATE BRANCH b;
        INSERT INTO t.branch_b VALUES (4); CALL system.fast_forward('t', 'main', 'b');
        INSERT INTO t VALUES (5); CALL system.set_current_snapshot('t', ref => 'b')""",
        "INSERT INTO t VALUES (6)",
    )
    assert (db.ids("t.tag_v"), db.lake.read_ids()) == ([1, 2, 3, 6], [1, 2, 3, 4, 6])
    times = [entry.timestamp_ms for entry in db.lake.theirs().history()]
    assert times == sorted(set(times))


@pytest.mark.parametrize(
    ("ours", "theirs", "ids"),
    [
        ("ALTER TABLE t CREATE TAG v", "INSERT INTO t VALUES (9)", [1, 2, 9]),
        ("ALTER TABLE t CREATE TAG v", "ALTER TABLE t CREATE TAG v", None),
        ("ALTER TABLE t DROP BRANCH b", "INSERT INTO t.branch_b VALUES (9)", None),
        ("ALTER TABLE t REPLACE BRANCH b", "INSERT INTO t.branch_b VALUES (9)", None),
        ("CALL fast_forward('t', 'main', 'b')", "INSERT INTO t VALUES (9)", None),
        ("CALL fast_forward('t', 'main', 'b')", "INSERT INTO t.branch_b VALUES (9)", [1, 2, 3]),
        ("CALL cherrypick_snapshot('t', {b})", "INSERT INTO t VALUES (9)", [1, 2, 3, 9]),
        ("CALL cherrypick_snapshot('t', {b})", "CALL cherrypick_snapshot('t', {b})", None),
        ("CALL rollback_to_snapshot('t', {first})", "INSERT INTO t VALUES (9)", [1]),
        ("CALL rollback_to_snapshot('t', {main})", "CALL rollback_to_snapshot('t', {first})", None),
    ],
)
def test_a_concurrent_change_conflicts_or_is_rebased_on(db, first, ours, theirs, ids):
    db("ALTER TABLE t CREATE BRANCH b; INSERT INTO t.branch_b VALUES (3)")
    both = [sql.format(first=first, main=db.head(), b=db.head("b")) for sql in (ours, theirs)]
    if ids is None:
        with pytest.raises(nunatak.CommitConflictError):
            db.race(*both)
    else:
        db.race(*both)
        assert db.lake.read_ids() == ids


def test_rows_from_before_a_concurrent_not_null_stay_out(db):
    db("CREATE TABLE t (id INT); INSERT INTO t VALUES (NULL); ALTER TABLE t CREATE TAG v")
    db("DELETE FROM t")
    with pytest.raises(nunatak.CommitConflictError):
        db.race("CALL set_current_snapshot('t', ref => 'v')", "ALTER TABLE t ALTER id SET NOT NULL")


def test_a_branch_is_not_written_to_as_a_tag(db):
    db("CREATE TABLE u AS SELECT 1 AS id")
    db.refuses("DELETE FROM u.tag_main", "a branch, not a tag")
