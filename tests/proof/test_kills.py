"""Processes that are killed as they write lose no acknowledged commit, and leave no half of one."""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

import nunatak
from support.changes import COPY, MERGE, properties, rows
from support.killing import WRITERS
from support.warehouse import age_files


@pytest.mark.parametrize(("versions", "kills"), [((2, 3), 200), ((4, 4), 100)])
def test_killed_writers_and_upkeep(tmp_path: Path, versions, kills):
    with nunatak.connect(tmp_path, allow_draft_v4=True) as con:
        # Each total shares its file with a row that stays, so an update writes a deletion vector.
        con.sql(f"""
            CREATE TABLE entries (writer INT, id BIGINT) {properties(versions[0], COPY)};
            CREATE TABLE totals (writer INT, counts BOOLEAN, total BIGINT)
            PARTITIONED BY (writer) {properties(versions[1], MERGE)};
            INSERT INTO totals SELECT i // 2, i % 2 = 0, 0 FROM range({2 * WRITERS}) r(i)""")
    command = [sys.executable, "-m", "support.killing", str(tmp_path), str(kills)]
    tests = Path(__file__).parents[1]
    output = subprocess.run(command, cwd=tests, stdout=subprocess.PIPE, check=True).stdout
    written, upkeep = defaultdict(set), defaultdict(set)
    for id, (role, fate) in json.loads(output).items():
        (written if role < WRITERS else upkeep)[fate].add(int(id))
    assert not written["crashed"] | upkeep["crashed"]
    assert written["acknowledged"] and written["committing"] and upkeep["acknowledged"]

    age_files(tmp_path)
    with nunatak.connect(tmp_path) as con:
        con.sql("CALL system.remove_orphan_files('entries')")
        con.sql("CALL system.remove_orphan_files('totals')")
    with nunatak.connect(tmp_path) as con:
        ids = [id for (id,) in rows(con, "SELECT id FROM entries")]
        assert len(ids) == len(set(ids))
        assert written["acknowledged"] <= set(ids)
        assert set(ids) <= written["acknowledged"] | written["committing"]
        sums = dict(rows(con, "SELECT writer, sum(id) FROM entries GROUP BY writer"))
        totals = rows(con, "SELECT writer, total FROM totals WHERE counts ORDER BY writer")
        assert totals == [(writer, sums.get(writer, 0)) for writer in range(WRITERS)]
        for (id,) in rows(con, "SELECT snapshot_id FROM totals.snapshots"):
            assert len(con.sql(f"FROM totals VERSION AS OF {id}")) == 2 * WRITERS
        times = rows(con, "SELECT committed_at::TIMESTAMP FROM entries.snapshots")
        assert times == sorted(set(times))
