"""Rewriting data files, delete files and manifests changes no row."""

import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import nunatak
from nunatak.iceberg.types import LONG, Field
from nunatak.session import progress
from nunatak.write.options import Resources
from nunatak.write.upkeep.meter import Meter
from nunatak.write.upkeep.zorder import Curve, along_curve
from support.handmade import Handmade, column, rows_of

ALL = "options => map('rewrite-all', 'true')"
LINEAGE = "SELECT id, note, _row_id, _last_updated_sequence_number FROM t ORDER BY id"


def stored(house, column_name="id"):
    """Each data file's values, in the order in which it holds them."""
    paths = (file.path.removeprefix("file://") for file in house.inventory().files)
    return [pq.read_table(path)[column_name].to_pylist() for path in paths]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_binpack_joins_each_partitions_files_in_order(house, version):
    house.create(version, "PARTITIONED BY (part)", inserts=5)
    size = sum(file.size for file in house.inventory().files)
    assert house.con.sql("CALL system.rewrite_data_files(table => 't')").to_pylist() == [
        {
            "rewritten_data_files_count": 10,
            "added_data_files_count": 2,
            "rewritten_bytes_count": size,
            "failed_data_files_count": 0,
            "removed_delete_files_count": 0,
        }
    ]
    assert sorted(stored(house)) == [list(range(0, 50, 2)), list(range(1, 50, 2))]
    head = house.table().metadata.current_snapshot
    assert (head.summary["operation"], head.summary["total-data-files"]) == ("replace", "2")
    house.check_peers(list(range(50)))
    assert house.call("rewrite_data_files") == [(0, 0, 0, 0, 0)]
    assert house.table().metadata.current_snapshot == head


@pytest.mark.parametrize("version", [2, 3])
def test_deletes_are_folded_in_and_lineage_stays(house, version):
    house.create(version, inserts=3)
    house.con.sql("DELETE FROM t WHERE id % 7 = 0; UPDATE t SET note = 'new' WHERE id = 12")
    before, read = house.rows(LINEAGE), house.table().metadata.last_sequence_number
    [(rewritten, added, _, _, deletes)] = house.call("rewrite_data_files", ALL)
    assert (rewritten, added, deletes) == (4, 1, 3)
    assert house.rows(LINEAGE) == before
    inventory = house.inventory()
    assert (inventory.deletes, inventory.files[0].sequence_number) == ([], read)
    house.check_peers([id for id in range(30) if id % 7])


def test_positions_count_across_batches(house):
    house.create(3)
    house.insert(0, 70_001)
    [before] = stored(house)
    house.con.sql("DELETE FROM t WHERE id % 3 = 0 AND id < 66000")
    assert house.call("rewrite_data_files")[0][:2] == (1, 1)  # a third is deleted
    assert stored(house) == [[id for id in before if id % 3 or id >= 66_000]]


def test_every_type_and_evolved_columns_survive(house):
    house.con.sql(
        "CREATE TABLE t TBLPROPERTIES ('format-version' = '3') AS SELECT i::INT AS id, "
        "uuid() AS u, [i, NULL] AS l, {'a': i, 'b': 'x'} AS s, MAP {'k': i} AS m, "
        "1.5::DECIMAL(9, 2) AS d, now() AS z, TIME '1:02:03' AS c, 'b'::BLOB AS b, i > 1 AS y, "
        "'nan'::DOUBLE AS f, DATE '1969-01-01' AS e FROM range(3) r(i);"
        "ALTER TABLE t ALTER COLUMN id TYPE BIGINT; ALTER TABLE t RENAME COLUMN l TO k;"
        "ALTER TABLE t ADD COLUMN n INT DEFAULT 7; ALTER TABLE t ADD PARTITION FIELD y"
    )
    query = "SELECT *, _row_id FROM t ORDER BY id"
    before = repr(house.rows(query))  # as text, NaN equals itself
    for order in ("zorder(u, s.a, f, d, z, c, b, y, e)", "s.a DESC, bucket(4, u)"):
        assert house.call("rewrite_data_files", f"sort_order => '{order}', {ALL}")[0][1] == 2
        assert repr(house.rows(query)) == before


def test_equality_deletes_are_folded_in_and_dropped_once_spent(house, tmp_path):
    made = Handmade(tmp_path / "made", column(1, "id", "long"))
    made.add(rows_of(id=(1, [1, 2, 3])))
    made.add(rows_of(id=(1, [4, 50])))
    made.delete_equal(rows_of(id=(1, [2, 50])), [1])
    made.add(rows_of(id=(1, [2])), sequence_number=3)
    house.rows("CALL system.register_table('t', ?)", made.commit())
    before = house.rows("SELECT id, _row_id FROM t ORDER BY id")
    options = "options => map('max-files-to-rewrite', '1', 'rewrite-all', 'true')"
    assert house.call("rewrite_data_files", options)[0][::4] == (1, 0)  # the other file needs it
    assert house.rows("OPTIMIZE t")[0][1].endswith("dropped 1 delete file")
    assert house.rows("SELECT id, _row_id FROM t ORDER BY id") == before
    assert (house.ids(), house.inventory().deletes) == ([1, 2, 3, 4], [])


def test_a_file_that_is_listed_twice_is_not_rewritten(house, tmp_path):
    made = Handmade(tmp_path / "made", column(1, "id", "long"))
    made.list_file(made.add(rows_of(id=(1, [1]))), record_count=1)
    house.rows("CALL system.register_table('t', ?)", made.commit())
    with pytest.raises(nunatak.NotSupportedError, match="twice"):
        house.call("rewrite_data_files", ALL)


@pytest.mark.parametrize(
    ("arguments", "rewritten"),
    [
        ("where => 'part = 1'", 5),
        ("where => 't.part = 1 AND now() > DATE ''2000-01-01'''", 5),
        ("where => 'id >= 30'", 0),
        ("where => 'id >= 30', options => map('min-input-files', '2')", 4),
        ("where => 'false'", 0),
        ("where => 'id % 2 = 7'", 10),
        ("options => map('min-input-files', '6')", 0),
        ("options => map('min-file-size-bytes', '10')", 0),
        ("options => map('max-files-to-rewrite', '7', 'rewrite-job-order', 'files-desc')", 7),
        ("options => map('max-file-group-size-bytes', '10')", 0),
        ("options => map('min-file-size-bytes', '0', 'delete-file-threshold', '1')", 1),
        ("options => map('min-file-size-bytes', '0', 'delete-ratio-threshold', '0.2')", 1),
    ],
)
def test_which_files_are_chosen(house, arguments, rewritten):
    house.create(2, "PARTITIONED BY (part)", inserts=5)
    house.con.sql("DELETE FROM t WHERE id = 3")
    assert house.call("rewrite_data_files", arguments)[0][0] == rewritten
    assert house.ids() == [id for id in range(50) if id != 3]


def test_sort_claims_only_an_order_that_the_table_has(house):
    house.create(2, "WRITE ORDERED BY (id DESC)", inserts=5)
    house.call("rewrite_data_files", "strategy => 'sort'")
    assert stored(house) == [list(range(49, -1, -1))]
    assert [file.sort_order_id for file in house.lake.data_files()] == [1]
    house.call("rewrite_data_files", f"'sort', 'part DESC NULLS LAST, id', {ALL}")
    assert stored(house) == [[*range(1, 50, 2), *range(0, 50, 2)]]
    assert [file.sort_order_id for file in house.lake.data_files()] == [0]


def test_zorder_narrows_both_columns_whatever_their_spread(house):
    house.con.sql(
        "CREATE TABLE t TBLPROPERTIES ('write.parquet.row-group-limit' = '256') AS "
        "SELECT i AS id, pow(2, i % 64) AS x, printf('a long prefix %03d', i // 64) AS y "
        "FROM range(4096) r(i)"
    )
    options = "map('rewrite-all', 'true', 'target-file-size-bytes', '12000')"
    house.call("rewrite_data_files", f"sort_order => 'zorder(x, y)', options => {options}")
    [ids] = np.array([[id for file in stored(house) for id in file]])
    for tile in ids.reshape(16, 256):
        assert (len(set(tile % 64)), len(set(tile // 64))) == (16, 16)
    assert len(house.inventory().files) > 1
    assert house.ids() == list(range(4096))


def test_zorder_merges_runs_from_disk():
    values = random.Random(1).choices([None, *range(500)], k=20_000)
    batches = pa.table({"c1": pa.array(values, pa.int64())}).to_batches(1000)
    curve = Curve([[Field(1, "a", LONG)]], batches, 1)
    ordered = along_curve(batches, batches[0].schema, curve, Resources(memory_bytes=400_000))
    found = [value for batch in ordered for value in batch["c1"].to_pylist()]
    assert found == sorted(values, key=lambda value: -1 if value is None else value)


def test_output_spec_and_branch(house):
    house.create(2, inserts=2)
    house.con.sql("ALTER TABLE t ADD PARTITION FIELD part; ALTER TABLE t CREATE BRANCH b")
    assert house.call("rewrite_data_files", f"branch => 'b', {ALL}")[0][:2] == (2, 2)
    assert house.rows("SELECT DISTINCT _spec_id FROM t VERSION AS OF 'b'") == [(1,)]
    house.call("rewrite_data_files", "options => map('rewrite-all', true, 'output-spec-id', 0)")
    assert [file.spec.id for file in house.inventory().files] == [0]


@pytest.mark.parametrize("version", [2, 3])
def test_rewrite_rebases_over_an_append_but_not_over_a_delete(house, rival, version):
    house.create(version, inserts=5)
    house.con.sql("BEGIN; CALL system.rewrite_data_files('t')")
    rival.insert(50, 60)
    house.con.sql("COMMIT")
    house.con.sql(f"BEGIN; CALL system.rewrite_data_files('t', {ALL})")
    rival.con.sql("DELETE FROM t WHERE id = 0")
    with pytest.raises(nunatak.CommitConflictError):
        house.con.sql("COMMIT")
    house.check_peers(list(range(1, 60)))
    assert house.call("remove_orphan_files", "now() + INTERVAL 1 DAY, dry_run => true") == []


def test_partial_progress_counts_a_lost_group_and_sees_new_deletes(house, rival, monkeypatch):
    house.create(2, "PARTITIONED BY (part)", inserts=5)
    pending, advance = ["DELETE FROM t WHERE id IN (0, 1)"], Meter.advance

    def interfere(meter, steps=1):
        while pending:
            rival.con.sql(pending.pop())
        advance(meter, steps)

    monkeypatch.setattr(Meter, "advance", interfere)
    [row] = house.call("rewrite_data_files", "options => map('partial-progress.enabled', 'true')")
    assert (row[0], row[3]) == (5, 5)
    assert house.ids() == list(range(2, 50))


def test_an_interrupted_rewrite_leaves_nothing(house, monkeypatch):
    house.create(2, "PARTITIONED BY (part)", inserts=5)
    before, advance = house.lake.files(), Meter.advance

    def interrupt(meter, steps=1):
        if meter.phase.done > 30:
            house.con.interrupt()
        advance(meter, steps)

    monkeypatch.setattr(Meter, "advance", interrupt)
    with pytest.raises(nunatak.QueryInterruptedError):
        house.call("rewrite_data_files")
    assert house.lake.files() == before


@pytest.mark.parametrize(
    ("procedure", "arguments", "message"),
    [
        ("rewrite_data_files", "strategy => 'zip'", "strategy 'zip'"),
        ("rewrite_data_files", "strategy => 'sort'", "no write order"),
        ("rewrite_data_files", "'binpack', 'id'", "takes no sort_order"),
        ("rewrite_data_files", "sort_order => 'zorder(id, id)'", "twice"),
        ("rewrite_data_files", "sort_order => 'zorder(id), part'", "end of the statement"),
        ("rewrite_data_files", "sort_order => 'nope'", "no such column"),
        ("rewrite_data_files", "where => ''", "is empty"),
        ("rewrite_data_files", "where => 'nope = 1'", "nope"),
        ("rewrite_data_files", "where => 'true; DROP TABLE t'", ";"),
        ("rewrite_data_files", "where => 'id IN (SELECT 1)'", "subquery"),
        ("rewrite_data_files", "branch => 'b'", 'no branch "b"'),
        ("rewrite_data_files", "options => map('compression-factor', '2')", "compression-factor"),
        ("rewrite_data_files", "options => map('min-input-files', '0')", "at least 1"),
        ("rewrite_data_files", "options => map('rewrite-all', 'yes')", "false or true"),
        ("rewrite_data_files", "options => map('max-file-size-bytes', '9')", "must lie between"),
        ("rewrite_data_files", "options => map('output-spec-id', '9')", "no such spec"),
        ("rewrite_data_files", "options => map('remove-dangling-deletes', 'false')", "only as"),
        ("rewrite_position_delete_files", "map('min-file-size-bytes', '1')", "min-file-size"),
        ("rewrite_manifests", "use_caching => true", "use_caching"),
        ("rewrite_manifests", "spec_id => 4", "no partition spec 4"),
    ],
)
def test_refusals(house, procedure, arguments, message):
    house.create()
    with pytest.raises(nunatak.Error, match=message) as raised:
        house.call(procedure, arguments)
    assert not isinstance(raised.value, nunatak.InternalError)


def test_shared_and_dangling_position_deletes_become_vectors(house, tmp_path):
    made = Handmade(tmp_path / "made", column(1, "id", "long"))
    first, second, _ = (made.add(rows_of(id=(1, [n, n + 1, n + 2]))) for n in (0, 3, 6))
    made.delete_positions([(first, 0), (second, 1)])
    made.delete_positions([(first, 2), ("gone.parquet", 1)])
    made.delete_by_vectors({tmp_path / "gone.parquet": [0]})
    house.rows("CALL system.register_table('t', ?)", made.commit())
    assert house.call("rewrite_position_delete_files")[0][:2] == (1, 0)
    assert house.call("rewrite_position_delete_files", "map('min-input-files', 2)")[0][:2] == (2, 2)
    assert sorted(delete.record_count for delete in house.inventory().deletes) == [1, 2]
    assert house.ids() == [1, 3, 5, 6, 7, 8]
    assert house.call("rewrite_position_delete_files", "map('min-input-files', 1)") == [(0,) * 4]


@pytest.mark.parametrize("version", [2, 3])
def test_position_deletes_of_one_partition(house, version):
    house.create(version, "PARTITIONED BY (part)", inserts=2)
    house.con.sql("DELETE FROM t WHERE id % 5 = 0")
    [row] = house.call("rewrite_position_delete_files", f"{ALL}, where => 'part = 0'")
    assert row[:2] == (2, 2) and min(row[2:]) > 0
    house.check_peers([id for id in range(20) if id % 5])


@pytest.mark.parametrize("version", [1, 2, 3])
def test_manifests_are_joined(house, version):
    house.create(version, "PARTITIONED BY (part)", inserts=4)
    if version > 1:
        house.con.sql("DELETE FROM t WHERE id = 1; DELETE FROM t WHERE id = 12")
    before = house.rows(LINEAGE)
    assert house.call("rewrite_manifests") == [(4, 1) if version == 1 else (6, 2)]
    assert house.call("rewrite_manifests") == [(0, 0)]
    assert house.rows(LINEAGE) == before
    house.check_peers([row[0] for row in before])


def test_manifests_are_cut_by_partition(house):
    house.create(2, "PARTITIONED BY (id)")
    house.con.sql("ALTER TABLE t SET TBLPROPERTIES ('commit.manifest.target-size-bytes' = '1000')")
    for rest in range(3):
        house.con.sql(f"INSERT INTO t (id) SELECT 3 * i + {rest} FROM range(20) r(i)")
    assert house.call("rewrite_manifests")[0][1] > 1
    ranges = house.lake.theirs().inspect.manifests()["partition_summaries"].to_pylist()
    edges = [int(s[0][side]) for s in ranges for side in ("lower_bound", "upper_bound")]
    assert edges == sorted(edges)


@pytest.mark.parametrize(
    "change", ["INSERT INTO t (id) VALUES (99)", "DELETE FROM t WHERE id < 10"]
)
def test_manifest_rewrite_keeps_a_rivals_change(house, rival, change):
    house.create(3, inserts=3)
    house.con.sql("BEGIN; INSERT INTO t (id) VALUES (77); CALL system.rewrite_manifests('t')")
    rival.con.sql(change)
    expected = sorted([*rival.ids(), 77])
    house.con.sql("COMMIT")
    assert house.ids() == expected
    assert house.rows("SELECT count(DISTINCT _row_id) FROM t") == [(len(expected),)]


def test_optimize_says_what_it_did(house):
    house.create(3, "PARTITIONED BY (part)", inserts=3)
    house.con.sql(
        "DELETE FROM t WHERE id = 4;"
        "ALTER TABLE t SET TBLPROPERTIES ('history.expire.max-snapshot-age-ms' = '1')"
    )
    (house.home() / "data" / "stray.parquet").touch()
    house.age_files()
    files, before = house.lake.files(), house.rows(LINEAGE)
    foreseen = dict(house.rows("OPTIMIZE t DRY RUN"))
    assert foreseen["rewrite_data_files"].startswith("would rewrite 6 data files")
    assert house.lake.files() == files
    done = dict(house.rows("OPTIMIZE t"))
    assert done["rewrite_data_files"].endswith("as 2, dropped 1 delete file")
    assert done["expire_snapshots"].startswith("expired 4 snapshots")
    assert done["remove_orphan_files"].startswith("found 1 file;")
    assert house.rows(LINEAGE) == before
    assert [result for _, result in house.rows("OPTIMIZE TABLE t")[:3]] == ["nothing to do"] * 3
    house.check_peers([row[0] for row in before])


def test_optimize_takes_a_filter_and_an_order(house):
    house.create(2, "PARTITIONED BY (part)", inserts=1)
    house.rows("OPTIMIZE t WHERE part = ? ORDER BY id DESC", 1)
    assert sorted(stored(house)) == [[0, 2, 4, 6, 8], [9, 7, 5, 3, 1]]
    house.con.sql("OPTIMIZE t ZORDER BY (id, note)")
    assert sorted(stored(house)) == [[0, 2, 4, 6, 8], [1, 3, 5, 7, 9]]


def test_the_progress_bar_names_the_phase(house, capsys, monkeypatch):
    house.create(inserts=5)
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "200")
    house.con.sql("SET progress = true")
    shown, advance = [], Meter.advance

    def wait_for_a_picture(meter, steps=1):
        advance(meter, steps)
        for _ in range(600 if meter.phase.done == 20 else 0):
            shown.append(capsys.readouterr().err)
            if "Rewriting rows: 20 of 50" in shown[-1]:
                break
            progress.time.sleep(0.05)

    monkeypatch.setattr(Meter, "advance", wait_for_a_picture)
    house.call("rewrite_data_files")
    assert "Rewriting rows: 20 of 50" in "".join(shown)
