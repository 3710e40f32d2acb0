"""Expiry and the removal of orphans delete what is dead, and nothing else."""

import json
import os
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import nunatak
from nunatak.catalog.embedded import EmbeddedCatalog
from nunatak.iceberg.metadata import TableMetadata
from nunatak.write.upkeep.expiry import Retention
from support.handmade import Handmade, column, rows_of

SOON = "older_than => now() + INTERVAL 1 MINUTE"
NOTHING = [(0,) * 6]


def snapshot_ids(house):
    return list(house.table().metadata.snapshots)


def plant(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"x")
    return path


def orphans(house, arguments=""):
    found = house.call("remove_orphan_files", arguments)
    return {Path(location.removeprefix("file://")) for (location,) in found}


@pytest.mark.parametrize("version", [2, 3])
def test_expiry_deletes_what_its_dry_run_counts(house, version):
    house.create(version, inserts=5)
    house.con.sql("DELETE FROM t WHERE id = 1; ANALYZE t; CALL system.rewrite_data_files('t')")
    assert house.call("expire_snapshots") == NOTHING  # none is five days old
    before = house.lake.files()
    counts = house.con.sql(f"CALL system.expire_snapshots('t', {SOON}, dry_run => true)")
    assert counts.to_pylist() == [
        {
            "deleted_data_files_count": 5,
            "deleted_position_delete_files_count": 1,
            "deleted_equality_delete_files_count": 0,
            "deleted_manifest_files_count": 6,
            "deleted_manifest_lists_count": 6,
            "deleted_statistics_files_count": 1,
        }
    ]
    assert house.lake.files() == before
    assert house.call("expire_snapshots", f"{SOON}, max_concurrent_deletes => 3") == [
        (5, 1, 0, 6, 6, 1)
    ]
    assert len(before - house.lake.files()) == 19
    metadata = house.table().metadata
    assert (len(metadata.snapshots), len(metadata.snapshot_log)) == (1, 1)
    assert metadata.json["statistics"] == []
    house.check_peers([0, *range(2, 50)])
    house.age_files()
    assert orphans(house) == set()


def test_tags_and_branches_keep_their_files(house):
    house.create(inserts=1)
    house.con.sql("ALTER TABLE t CREATE TAG first; TRUNCATE t")
    house.insert(10, 20)
    house.con.sql("ALTER TABLE t CREATE BRANCH side; TRUNCATE t")
    house.insert(20, 30)
    assert house.call("expire_snapshots", SOON)[0][0] == 0
    assert len(snapshot_ids(house)) == 3
    assert house.ids("t VERSION AS OF 'first'") == list(range(10))
    assert house.ids("t VERSION AS OF 'side'") == list(range(10, 20))
    house.con.sql("ALTER TABLE t SET TBLPROPERTIES ('history.expire.max-ref-age-ms' = '1')")
    assert house.call("expire_snapshots", SOON)[0][0] == 2
    assert list(house.table().metadata.refs) == ["main"]
    house.check_peers(list(range(20, 30)))


def history(properties=None, **refs):
    """Snapshots 1 to 5 on main, made at the times 100 to 500, and 6, a staged one, at 250."""
    snapshots = [
        {"snapshot-id": id, "parent-snapshot-id": parent, "timestamp-ms": ms, "manifest-list": "l"}
        for id, parent, ms in [*((n, n - 1, 100 * n) for n in range(1, 6)), (6, 2, 250)]
    ]
    refs = {"main": {"snapshot-id": 5}, **refs}
    return TableMetadata(
        {
            "format-version": 1,
            "location": "t",
            "schema": {"fields": []},
            "partition-spec": [],
            "properties": properties or {},
            "snapshots": snapshots,
            "refs": {name: {"type": "branch", **ref} for name, ref in refs.items()},
        }
    )


AGE, COUNT = "max-snapshot-age-ms", "min-snapshots-to-keep"


@pytest.mark.parametrize(
    ("metadata", "retention", "refs", "snapshots"),
    [
        (history(), {}, set(), set()),
        (history(), {"older_than_ms": 300}, set(), {1, 2, 6}),
        (history(), {"older_than_ms": 201}, set(), {1, 2}),
        (history(), {"older_than_ms": 999, "retain_last": 2}, set(), {1, 2, 3, 6}),
        (history(), {"snapshot_ids": {3}}, set(), {3}),
        (history({f"history.expire.{AGE}": "650"}), {}, set(), {1, 2, 3, 6}),
        (history({f"history.expire.{COUNT}": "4"}), {"older_than_ms": 999}, set(), {1, 6}),
        (history(main={"snapshot-id": 5, AGE: 850}), {"older_than_ms": 999}, set(), {1, 6}),
        (history(main={"snapshot-id": 5, AGE: 1, "max-ref-age-ms": 1}), {}, set(), {1, 2, 3, 4}),
        (history(b={"snapshot-id": 6, COUNT: 2}), {"older_than_ms": 999}, set(), {1, 3, 4}),
        (history(v={"snapshot-id": 2, "type": "tag"}), {"older_than_ms": 400}, set(), {1, 3, 6}),
        (history(b={"snapshot-id": 6, "max-ref-age-ms": 700}), {}, {"b"}, set()),
        (history(b={"snapshot-id": 6, "max-ref-age-ms": 750}), {}, set(), set()),
    ],
)
def test_retention(metadata, retention, refs, snapshots):
    assert Retention(1000, **retention).expired(metadata) == (refs, snapshots)


def test_expiry_by_id_leaves_no_gap_in_the_log(house):
    house.create(inserts=3)
    first, second, third = snapshot_ids(house)
    house.call("expire_snapshots", f"snapshot_ids => array({second})")
    assert snapshot_ids(house) == [first, third]
    assert [id for _, id in house.table().metadata.snapshot_log] == [third]
    with pytest.raises(nunatak.ProgrammingError, match='"main" points at it'):
        house.call("expire_snapshots", f"snapshot_ids => [{third}]")
    with pytest.raises(nunatak.SnapshotNotFoundError):
        house.call("expire_snapshots", f"snapshot_ids => [{second}]")


@pytest.fixture
def replaced(house):
    """The table's first file is live only in its first snapshot."""
    house.create(inserts=1)
    house.con.sql("TRUNCATE t; INSERT INTO t (id) VALUES (77)")
    return house


@pytest.mark.parametrize("end", ["ROLLBACK", "COMMIT"])
def test_in_a_transaction_files_go_only_after_the_commit(replaced, end):
    stray = plant(replaced.home() / "data" / "stray.parquet")
    replaced.age_files()
    before = replaced.lake.files()
    replaced.con.sql("BEGIN")
    assert replaced.call("expire_snapshots", SOON)[0][0] == 1
    assert stray in orphans(replaced)
    assert replaced.lake.files() == before
    replaced.con.sql(end)
    assert len(list(replaced.home().glob("data/*"))) == (3 if end == "ROLLBACK" else 1)


@pytest.mark.parametrize("at_the_last_moment", [False, True])
def test_a_tag_made_meanwhile_saves_its_snapshot(replaced, rival, monkeypatch, at_the_last_moment):
    pending = [f"ALTER TABLE t CREATE TAG v AS OF VERSION {snapshot_ids(replaced)[0]}"]
    commit = EmbeddedCatalog.commit

    def overtaken(catalog, changes):
        while pending:
            rival.con.sql(pending.pop())
        commit(catalog, changes)

    replaced.con.sql(f"BEGIN; CALL system.expire_snapshots('t', {SOON})")
    if not at_the_last_moment:
        rival.con.sql(pending.pop())
    monkeypatch.setattr(EmbeddedCatalog, "commit", overtaken)
    replaced.con.sql("COMMIT")
    assert len(snapshot_ids(replaced)) == 2
    assert replaced.ids("t VERSION AS OF 'v'") == list(range(10))


@pytest.mark.parametrize("lands", [False, True])
def test_a_commit_of_unknown_outcome_deletes_nothing(replaced, monkeypatch, lands):
    before, commit = replaced.lake.files(), EmbeddedCatalog.commit

    def lose_the_answer(catalog, changes):
        if lands:
            commit(catalog, changes)
        raise ConnectionResetError

    monkeypatch.setattr(EmbeddedCatalog, "commit", lose_the_answer)
    with pytest.raises(nunatak.CommitStateUnknownError):
        replaced.call("expire_snapshots", SOON)
    assert replaced.lake.files() >= before


@pytest.mark.parametrize("procedure", ["expire_snapshots", "remove_orphan_files"])
def test_an_unreadable_manifest_stops_all_deleting(replaced, rival, procedure):
    plant(replaced.home() / "data" / "stray.parquet")
    os.remove(replaced.inventory().table.files.manifests[0].path.removeprefix("file://"))
    replaced.age_files()
    before = replaced.lake.files()
    with pytest.raises(nunatak.StorageError, match="missing"):
        rival.call(procedure, SOON if procedure == "expire_snapshots" else "")
    assert replaced.lake.files() >= before


def test_expiry_spares_a_twins_files_and_files_from_outside(replaced, tmp_path):
    pq.write_table(pa.table({"id": [5]}), outside := tmp_path / "outside.parquet")
    replaced.rows("CALL system.register_table('twin', ?)", replaced.table().metadata_location)
    first = snapshot_ids(replaced)[0]
    replaced.call("add_files", f"'`parquet`.`{outside}`'")
    replaced.con.sql("TRUNCATE t")
    assert replaced.call("expire_snapshots", SOON)[0][0] == 0
    replaced.age_files()
    assert orphans(replaced) == set()
    assert outside.exists()
    assert replaced.ids(f"twin VERSION AS OF {first}") == list(range(10))


@pytest.mark.parametrize(
    ("procedure", "arguments", "message"),
    [
        ("expire_snapshots", "retain_last => 0", "retain_last"),
        ("expire_snapshots", "clean_expired_metadata => true", "clean_expired_metadata"),
        ("remove_orphan_files", "older_than => now() - INTERVAL 23 HOUR", "24 hours"),
        ("remove_orphan_files", "location => '.'", "not inside"),
        ("remove_orphan_files", "file_list_view => 'v'", "file_list_view"),
        ("remove_orphan_files", "prefix_mismatch_mode => 'DELETE'", "prefix_mismatch_mode"),
    ],
)
def test_refusals(house, procedure, arguments, message):
    house.create()
    with pytest.raises(nunatak.Error, match=message):
        house.call(procedure, arguments)


def test_gc_enabled_is_honoured(replaced):
    replaced.con.sql("ALTER TABLE t SET TBLPROPERTIES ('gc.enabled' = 'false')")
    for procedure in ("expire_snapshots", "remove_orphan_files"):
        with pytest.raises(nunatak.ProgrammingError, match=r"gc\.enabled"):
            replaced.call(procedure)
    assert replaced.rows("OPTIMIZE t")[-1] == ("expire_snapshots", "skipped: gc.enabled is false")


def test_only_old_orphans_go(house):
    house.create(inserts=2)
    house.con.sql("DELETE FROM t WHERE id = 1; ANALYZE t")
    home = house.home()
    names = ("data/a.parquet", "data/part=1/000000_0", "metadata/m.avro", "other/b.orc")
    dead = {plant(home / name) for name in names}
    for name in ("README.md", "data/.a.crc", "data/_SUCCESS", "metadata/version-hint.text"):
        plant(home / name)
    plant(home / "metadata" / "unreadable.metadata.json")
    house.age_files()
    young = plant(home / "data" / "young.parquet")
    before = house.lake.files()
    assert orphans(house, "dry_run => true") == dead
    assert orphans(house, f"{SOON}, dry_run => true") == {*dead, young}
    assert orphans(house, "older_than => now() - INTERVAL 11 DAY") == set()
    assert house.lake.files() == before
    assert orphans(house, f"location => '{home}/metadata'") == {home / "metadata" / "m.avro"}
    assert len(orphans(house)) == 3
    assert house.lake.files() == before - dead
    house.check_peers([0, *range(2, 20)])


def test_metadata_goes_only_once_it_has_left_the_log(house):
    house.create()
    house.con.sql("ALTER TABLE t SET TBLPROPERTIES ('write.metadata.previous-versions-max' = '2')")
    for start in range(3):
        house.insert(start, start + 1)
    house.age_files()
    assert {path.name[:5] for path in orphans(house)} == {"00000", "00001"}


def test_any_spelling_of_a_live_path_keeps_the_file(house, tmp_path):
    folder = tmp_path / "made"
    made = Handmade(folder, column(1, "id", "long"))
    (tmp_path / "alias").symlink_to(folder)
    (tmp_path / "link.parquet").symlink_to(folder / "target.parquet")
    recorded = {
        "a.parquet": f"file:{folder}/a.parquet",
        "b.parquet": f"hdfs://name:8020{folder}/b.parquet",
        "c d.parquet": f"file://{folder}/c%20d.parquet",
        "e%3A.parquet": f"{folder}/e:.parquet",
        "f.parquet": f"{tmp_path}/alias/./F.parquet",
        "cafe\u0301.parquet": "caf\u00e9.parquet",
        "target.parquet": f"{tmp_path}/link.parquet",
    }
    for name, path in recorded.items():
        made.add(rows_of(id=(1, [1])), name, file_path=path)
    house.rows("CALL system.register_table('t', ?)", made.commit())
    dead, elsewhere = plant(folder / "dead.parquet"), plant(tmp_path / "elsewhere" / "x.parquet")
    (folder / "data").symlink_to(elsewhere.parent)
    (folder / "y.parquet").symlink_to(elsewhere)
    for path in (*folder.iterdir(), elsewhere):
        os.utime(path, (0, 0))
    assert orphans(house) == {dead}
    assert elsewhere.exists()


def test_other_tables_and_catalogs_in_the_folder_stay(house):
    house.con.sql("CREATE TABLE u AS SELECT 1 AS id")
    house.con.sql(f"CREATE TABLE t LOCATION '{house.folder}' AS SELECT 2 AS id")
    with nunatak.connect(house.folder / "data" / "inner") as inner:
        inner.sql("CREATE TABLE v AS SELECT 3 AS id")
        inner.sql(f"CREATE TABLE same LOCATION '{house.folder}' AS SELECT 4 AS id")
        inner.sql(f"CREATE TABLE below LOCATION '{house.folder}/data/b' AS SELECT 5 AS id")
        house.con.sql(
            f"CREATE TABLE guest LOCATION '{house.folder}/g' "
            f"TBLPROPERTIES ('write.data.path' = '{house.folder}/data') AS SELECT 6 AS id"
        )
        dead = plant(house.folder / "data" / "dead.parquet")
        house.age_files()
        before = house.lake.files()
        assert orphans(house, f"location => '{house.folder}/data/b/data'") == set()
        assert orphans(house) == {dead}
    assert house.lake.files() == before - {dead}
    assert house.ids("u") == [1]


def test_what_another_catalog_has_since_written_stays(house, tmp_path):
    house.create(inserts=1)
    with nunatak.connect(tmp_path / "other") as other:
        other.sql("CALL system.register_table('t', ?)", [house.table().metadata_location])
        other.sql("INSERT INTO t (id) VALUES (77)")
    house.age_files()
    assert orphans(house) == set()


def test_partition_statistics_stay(house):
    house.create(inserts=1)
    table, file = house.table(), plant(house.home() / "metadata" / "partition-stats.parquet")
    listed = {"snapshot-id": snapshot_ids(house)[0], "statistics-path": str(file)}
    copy = shutil.copy(table.metadata.file, house.home() / "metadata" / "00009-a.metadata.json")
    Path(copy).write_text(json.dumps({**table.metadata.json, "partition-statistics": [listed]}))
    house.con.sql("DROP TABLE t")
    house.rows("CALL system.register_table('t', ?)", str(copy))
    house.age_files()
    assert orphans(house) == set()


def test_a_store_that_fsspec_reaches(house, tmp_path):
    home = f"memory://{tmp_path.name}/t"
    house.con.sql(f"CREATE TABLE t LOCATION '{home}' AS SELECT 1 AS id; TRUNCATE t")
    house.con.sql("INSERT INTO t VALUES (2)")
    house.table().storage.write(stray := f"{home}/data/stray.parquet", b"x")
    assert house.call("remove_orphan_files") == []
    assert house.call("expire_snapshots", SOON)[0][0] == 1
    assert house.call("remove_orphan_files", f"{SOON}, dry_run => true") == [(stray,)]
    assert house.ids() == [2]


@pytest.mark.parametrize("heir", ["u", "t"])
def test_purge_spares_the_files_of_a_table_that_shares_them(house, heir):
    house.create(inserts=1)
    register = f"CALL system.register_table('{heir}', '{house.table().metadata_location}')"
    house.insert(10, 20)
    house.con.sql(f"BEGIN; DROP TABLE t PURGE; {register}; COMMIT")
    assert len(list(house.home(heir).rglob("*.parquet"))) == 1
    assert house.ids(heir) == list(range(10))
