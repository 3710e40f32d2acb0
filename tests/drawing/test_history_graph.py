"""The graph of a table's snapshots."""

import random

import pytest

import nunatak
from nunatak.drawing.history import History
from nunatak.drawing.lanes import lay_out
from nunatak.iceberg.metadata import Snapshot, TableMetadata


def drawn(parents, refs, **fields):
    """A table whose snapshot n has the parent `parents[n]`. `refs` gives a type and an id."""
    snapshots = [
        {"snapshot-id": id, "timestamp-ms": id, "manifest-list": "m", **fields}
        | ({} if parent is None else {"parent-snapshot-id": parent})
        for id, parent in parents.items()
    ]
    json = {
        "format-version": 1,
        "location": "t",
        "schema": {"type": "struct", "fields": []},
        "partition-spec": [],
        "snapshots": snapshots,
        "refs": {name: {"type": type, "snapshot-id": id} for name, (type, id) in refs.items()},
    }
    return History("t", TableMetadata(json))


def test_branches_fork_where_they_were_made(con):
    con.sql("""
        CREATE TABLE t AS SELECT 1 AS x; ALTER TABLE t CREATE TAG v1;
        ALTER TABLE t CREATE BRANCH audit; INSERT INTO t.branch_audit VALUES (2), (3);
        DELETE FROM t""")
    head, _, *rows = str(con.history("t")).splitlines()
    assert head == "History of default.t: 3 snapshots, 2 branches, 1 tag"
    assert [(row[:3], row[row.index("[") :]) for row in rows] == [
        ("●  ", "[main] delete: -1 row in 1 file"),
        ("│ ●", "[audit] append: +2 rows in 1 file"),
        ("●─╯", "[tag: v1] append: +1 row in 1 file"),
    ]


def test_a_table_without_snapshots(con):
    con.sql("CREATE TABLE t (x INT)")
    assert "No snapshots" in str(con.history("t"))
    assert "No snapshots" in con.history("t")._repr_html_()


def test_a_long_history_is_folded_and_keeps_its_tags():
    line = {id: id - 1 for id in range(1, 5001)}
    text = str(drawn(line, {"main": ("branch", 5000), "old": ("tag", 100)}))
    assert len(text.splitlines()) == 2 + 10 + 4
    for expected in ("4,890 more", "[tag: old]", "98 more", "parent has expired"):
        assert expected in text


def test_what_is_left_out_is_counted():
    parents = {1: None} | dict.fromkeys(range(2, 3002), 1)
    history = drawn(parents, {f"b{id}": ("branch", id) for id in range(2, 3002)})
    assert "Not drawn: 2,990 snapshots on other lines; 2,990 older branches" in str(history)
    assert len(history._repr_html_()) < 100_000


def test_faulty_metadata_is_still_drawn():
    odd = {"timestamp-ms": 2**62, "summary": {"operation": "\ud800", "added-data-files": "x"}}
    history = drawn({1: 2, 2: 1, 3: 3}, {"main": ("branch", 2), "gone": ("tag", 9)}, **odd)
    assert str(history).count("●") == 3
    assert b"\\ud800" in history._repr_html_().encode()


@pytest.mark.parametrize("seed", range(40))
def test_each_line_leads_to_the_parent(seed):
    rng = random.Random(seed)
    snapshots = {
        id: Snapshot(id, rng.randrange(50), "m", rng.choice([id - 1] * 4 + [rng.randrange(id)]))
        for id in range(1, 80)
    }
    wanted = rng.sample(sorted(snapshots), rng.randrange(1, 30))
    rows = lay_out(snapshots, wanted, wanted[0] if seed % 2 else None)
    ids = [snapshot.id for row in rows for snapshot in row.snapshots]
    assert len(ids) == len(set(ids))
    assert set(wanted) <= {row.snapshots[0].id for row in rows if len(row.snapshots) == 1}
    for at, row in enumerate(rows):
        assert row.above == (rows[at - 1].below if at else {})
        parent = row.snapshots[-1].parent_id
        assert (row.lane in row.below) == (parent in snapshots)
        assert all(lane > row.lane for lane in row.joining)
        if parent in snapshots:
            end = next(r for r in rows[at + 1 :] if row.lane in (r.lane, *r.joining))
            assert end.snapshots[0].id == parent


@pytest.mark.parametrize("method", ["history", "health"])
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent", "absent"),
        ("v", "not an Iceberg table"),
        ("t.snapshots", "not an Iceberg table"),
        ("t.branch_main", "one version"),
        ("t; DROP TABLE t", None),
        (None, "must be a string"),
    ],
)
def test_only_tables_are_drawn(con, method, name, message):
    con.sql("CREATE TABLE t AS SELECT 1 AS x; CREATE VIEW v AS FROM t")
    with pytest.raises(nunatak.ProgrammingError, match=message):
        getattr(con, method)(name)
