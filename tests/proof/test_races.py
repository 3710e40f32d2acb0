"""A rival commits at the last instant: after our commit is prepared, and before it is applied."""

from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import pytest

import nunatak
from nunatak.catalog.embedded import EmbeddedCatalog
from nunatak.write.snapshots import NewSnapshot
from support.changes import COPY, MERGE, properties, rows
from support.duck import Duck
from support.house import House

CREATE = "CREATE OR REPLACE TABLE t (id INT, n INT)"
FILL = "INSERT INTO t VALUES (1, 0), (2, 0), (3, 0); DELETE FROM t WHERE id = 3"
COMPACT = "CALL system.rewrite_data_files('t', options => map('rewrite-all', true))"
EXPIRE = "CALL system.expire_snapshots('t', now() + INTERVAL 1 MINUTE)"
INSERT_IF_MISSING = """MERGE INTO t USING (VALUES (1), (4)) s(id) ON t.id = s.id
    WHEN NOT MATCHED THEN INSERT VALUES (s.id, 7)"""
CHANGES = (
    "DELETE FROM t WHERE id = 1",
    "UPDATE t SET n = n + 1 WHERE id <= 2",
    INSERT_IF_MISSING,
    "INSERT INTO t VALUES (4, 4), (5, 5); UPDATE t SET n = 9 WHERE id = 4",
)
REWRITE = f"{COMPACT}; {EXPIRE}"
UPKEEP = (
    REWRITE,
    "CALL system.rewrite_position_delete_files('t', map('rewrite-all', true))",
)


@pytest.fixture
def house(tmp_path: Path) -> Iterator[House]:
    with closing(House(tmp_path)) as opened:
        yield opened


def race(house: House, ours: str, theirs: str) -> bool:
    """Whether ours was committed too."""
    commit = EmbeddedCatalog.commit
    with pytest.MonkeyPatch.context() as patch, suppress(nunatak.CommitConflictError):

        def overtaken(catalog, changes):
            patch.undo()
            house.rival.sql(theirs)
            commit(catalog, changes)

        patch.setattr(EmbeddedCatalog, "commit", overtaken)
        house(f"BEGIN; {ours}; COMMIT")
        return True
    return False


def stored(house: House) -> list[tuple]:
    with nunatak.connect(house.lake.folder) as uncached:
        return rows(uncached)


@pytest.mark.parametrize("is_draft", [False, True])
@pytest.mark.parametrize(("number", "ours"), list(enumerate([*CHANGES, UPKEEP[0]])))
def test_the_outcome_is_that_of_one_after_the_other(
    house: House, duck: Duck, number, ours, is_draft
):
    version, mode = (4, MERGE) if is_draft else [(3, MERGE), (2, MERGE), (3, COPY)][number % 3]
    for theirs in (*CHANGES[:3], *UPKEEP[: 1 + (mode == MERGE)]):
        house(f"DROP TABLE IF EXISTS t; {CREATE} {properties(version, mode)}; {FILL}")
        order = [theirs, ours] if race(house, ours, theirs) else [theirs]
        script = "; ".join([CREATE, FILL, *(sql for sql in order if sql not in UPKEEP)])
        expected = duck.execute(f"{script}; FROM t ORDER BY ALL").fetchall()
        assert stored(house) == expected, theirs


def test_a_cherry_pick_does_not_take_files_that_expiry_has_deleted(house: House):
    house(f"{CREATE}; {FILL}; ALTER TABLE t CREATE BRANCH b; INSERT INTO t.branch_b VALUES (8, 8)")
    staged = house.head("b")
    house("ALTER TABLE t DROP BRANCH b; INSERT INTO t VALUES (4, 0)")
    has_won = race(house, f"CALL system.cherrypick_snapshot('t', {staged})", EXPIRE)
    assert stored(house) == [(1, 0), (2, 0), (4, 0)]
    assert not has_won


@pytest.mark.parametrize("version", [3, 4])
def test_a_merge_sees_a_delete_that_follows_a_compaction(house: House, version):
    house(f"{CREATE} {properties(version, MERGE)}; {FILL}")
    assert not race(house, INSERT_IF_MISSING, f"{COMPACT}; DELETE FROM t WHERE id = 1")


@pytest.mark.parametrize("first", ["SELECT 1 FROM t.refs", "INSERT INTO t VALUES (6, 6)"])
@pytest.mark.parametrize("ours", [*CHANGES, COMPACT, "CREATE TABLE u AS FROM t"])
def test_a_write_that_reads_an_expired_snapshot_is_a_conflict(house: House, first, ours):
    house(f"{CREATE}; {FILL}")
    with nunatak.connect(house.lake.folder) as uncached:
        uncached.sql(f"BEGIN; {first}")
        house(REWRITE)
        with pytest.raises(nunatak.CommitConflictError, match="expired snapshots"):
            uncached.sql(ours)
    assert stored(house) == [(1, 0), (2, 0)]


def test_a_commit_is_rebuilt_when_its_parent_expires_under_it(house: House, monkeypatch):
    house(f"{CREATE}; {FILL}")
    updates = NewSnapshot.updates

    def overtaken(step, table, names):
        monkeypatch.undo()
        house(REWRITE)
        return updates(step, table, names)

    with nunatak.connect(house.lake.folder) as uncached:
        uncached.sql("BEGIN; INSERT INTO t VALUES (6, 6)")
        monkeypatch.setattr(NewSnapshot, "updates", overtaken)
        uncached.sql("COMMIT")
    assert stored(house) == [(1, 0), (2, 0), (6, 6)]


def test_a_file_that_is_simply_missing_is_no_conflict(house: House):
    house(f"{CREATE}; {FILL}")
    for file in house.lake.folder.rglob("*.parquet"):
        file.unlink()
    with pytest.raises(nunatak.StorageError, match="missing"):
        house.rival.sql("UPDATE t SET n = 1")


def test_a_cherry_pick_of_a_branchs_head_loses_to_its_expiry(house: House):
    house(f"{CREATE}; {FILL}; ALTER TABLE t CREATE BRANCH b; INSERT INTO t.branch_b VALUES (8, 8)")
    house("INSERT INTO t VALUES (4, 0)")
    pick = f"CALL system.cherrypick_snapshot('t', {house.head('b')})"
    assert not race(house, pick, f"ALTER TABLE t DROP BRANCH b; {EXPIRE}")
    assert stored(house) == [(1, 0), (2, 0), (4, 0)]
