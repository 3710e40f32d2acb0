"""What a commit to a table of version 4 writes."""

import datetime
import decimal
import io
from pathlib import Path

import fastavro
import pytest

import nunatak
from support import trees
from support.changes import rows

EXISTING, ADDED, DELETED, REPLACED, MODIFIED = range(5)


class Table:
    def __init__(self, folder: Path) -> None:
        self.lake = folder
        self.con = nunatak.connect(folder, allow_draft_v4=True)
        self.folder = folder / "default" / "t"

    def create(self, definition, in_root=100, version=4):
        self.con.sql(
            f"CREATE TABLE t {definition} TBLPROPERTIES ('format-version' = '{version}', "
            f"'write.delete.mode' = 'merge-on-read', "
            f"'commit.manifest.min-count-to-merge' = '{in_root}')"
        )

    def writes(self, sql):
        """The manifests that it wrote, with the root last."""
        before = set(self.folder.glob("metadata/*"))
        self.con.sql(sql)
        new = set(self.folder.glob("metadata/*")) - before
        return sorted((f for f in new if f.suffix != ".json"), key=lambda f: "root" in f.name)

    def cold(self, sql):
        """What a connection that has read nothing yet makes of it, and ours too."""
        with nunatak.connect(self.lake) as con:
            found = rows(con, sql)
        assert repr(found) == repr(rows(self.con, sql))
        return found


@pytest.fixture
def t(tmp_path):
    table = Table(tmp_path / "a lake 100%25")
    yield table
    table.con.close()


def statuses(file):
    return [entry["tracking"]["status"] for entry in trees.entries(file)]


def test_a_small_commit_writes_one_file_in_the_drafts_layout(t):
    t.create("(id BIGINT NOT NULL, x DOUBLE, day DATE) PARTITIONED BY (day)")
    t.con.sql("INSERT INTO t VALUES (1, 0, '2024-01-01'), (2, 0, '2024-01-01')")
    [root] = t.writes("INSERT INTO t VALUES (7, 'nan', '2024-03-01'), (9, 1.5, '2024-03-01')")
    ids = trees.field_ids(root)
    assert {id: ids[id] for id in ids if 10_000 <= id < 10_600} == {
        10200: "id",
        10201: "lower_bound",
        10202: "upper_bound",
        10203: "tight_bounds",
        10204: "value_count",
        10400: "x",
        10401: "lower_bound",
        10402: "upper_bound",
        10403: "tight_bounds",
        10404: "value_count",
        10405: "null_value_count",
        10406: "nan_value_count",
    }
    assert [ids[id] for id in (147, 134, 157, 100, 102, 1000, 146)] == [
        *("tracking", "content_type", "format_version", "location", "partition", "day"),
        "content_stats",
    ]
    old, new = trees.entries(root)
    first, second = (id for (id,) in rows(t.con, "SELECT snapshot_id FROM t.snapshots"))
    assert list(old["tracking"].values()) == [EXISTING, first, 1, 1, None, 0]
    assert list(new["tracking"].values()) == [ADDED, second, 2, 2, None, 2]
    assert new["location"].startswith("data/") and (t.folder / new["location"]).exists()
    assert (new["format_version"], new["partition"]) == (4, {"day": datetime.date(2024, 3, 1)})
    assert list(new["content_stats"]["x"].values()) == [1.5, 1.5, True, 2, 0, 1]


def test_the_root_spills_and_leaves_stay_few(t):
    t.create("(id INT)", in_root=2)
    written = [t.writes(f"INSERT INTO t VALUES ({id})") for id in range(24)]
    assert [len(files) for files in written] == [1, 1, 2] * 8
    leaves = [e for e in trees.entries(written[-1][-1]) if e["tracking"]["status"] != DELETED]
    assert trees.field_ids(written[-1][-1])[150] == "manifest_info"
    assert {leaf["content_type"] for leaf in leaves} == {3} and len(leaves) <= 3
    assert t.cold("SELECT count(DISTINCT _row_id), sum(id) FROM t") == [(24, 276)]
    numbers = t.cold("SELECT _last_updated_sequence_number FROM t ORDER BY id")
    assert numbers == [(number,) for number in range(1, 25)]
    assert t.cold("SELECT DISTINCT partition_summaries FROM t.manifests") == [([],)]


@pytest.mark.parametrize("in_root", [100, 0])
def test_a_vector_sits_on_its_files_entry(t, in_root):
    t.create("(id INT)", in_root)
    t.con.sql("INSERT INTO t FROM range(5); DELETE FROM t WHERE id = 0")
    holder = t.writes("DELETE FROM t WHERE id = 1")[0]
    new, old = trees.entries(holder)
    assert statuses(holder) == [MODIFIED, REPLACED]
    assert trees.field_ids(holder)[148] == "deletion_vector"
    assert [e["deletion_vector"]["cardinality"] for e in (new, old)] == [2, 1]
    assert new["deletion_vector"]["location"].startswith("data/")
    assert t.cold("FROM t ORDER BY id") == [(2,), (3,), (4,)]
    assert t.cold("SELECT status, data_file.content, data_file.record_count FROM t.entries "
                  "ORDER BY ALL") == [(0, 0, 5), (1, 1, 2), (2, 1, 1)]  # fmt: skip
    assert statuses(t.writes("TRUNCATE t")[0]) == [DELETED]
    assert t.cold("SELECT count(*) FROM t.files") == [(0,)]


def test_leaves_are_pruned_by_partition(t):
    t.create("(id INT, p INT) PARTITIONED BY (bucket(4, p))", in_root=0)
    t.con.sql("ALTER TABLE t SET TBLPROPERTIES ('commit.manifest-merge.enabled' = 'false')")
    t.con.sql("INSERT INTO t VALUES (1, 1), (2, 1); INSERT INTO t VALUES (1, 3), (2, 3)")
    with nunatak.connect(t.lake) as con:
        assert "manifests: 1/2" in str(con.explain("SELECT sum(id) FROM t WHERE p = 3"))


@pytest.mark.parametrize("version", [2, 3])
def test_earlier_manifests_stay_until_they_change(t, version):
    t.create("(id INT, p INT) PARTITIONED BY (p)", version=version)
    t.con.sql("""INSERT INTO t SELECT range, range % 2 FROM range(8); DELETE FROM t WHERE id < 2;
        ALTER TABLE t SET TBLPROPERTIES ('format-version' = '4')""")
    [root] = t.writes("INSERT INTO t VALUES (8, 0)")
    listed = [(e["content_type"], e["format_version"]) for e in trees.entries(root)]
    assert sorted(listed) == [(0, 4), (3, 0), (4, 0)]
    [(before,)] = rows(t.con, "SELECT snapshot_id FROM t.refs")
    ids = dict(t.cold("SELECT id, _row_id FROM t ORDER BY id"))
    assert [file.suffix for file in t.writes("DELETE FROM t WHERE id = 2")] == [".avro", ".parquet"]
    del ids[2]
    assert (
        dict(t.cold("SELECT id, _row_id FROM t ORDER BY id")) == ids and len(set(ids.values())) == 6
    )
    assert t.cold(f"SELECT id, _change_type FROM table_changes('t', {before})") == [(2, "DELETE")]


def test_a_manifest_that_is_listed_twice_is_not_carried_over(t):
    t.create("(id INT)", version=2)
    t.con.sql("INSERT INTO t VALUES (1); ALTER TABLE t SET TBLPROPERTIES ('format-version' = '4')")
    [file] = t.folder.glob("metadata/snap-*.avro")
    listed = fastavro.reader(io.BytesIO(file.read_bytes()))
    with file.open("wb") as sink:
        fastavro.writer(sink, listed.writer_schema, list(listed) * 2)
    with nunatak.connect(t.lake) as con:
        assert rows(con, "FROM t") == [(1,), (1,)]
        with pytest.raises(nunatak.NotSupportedError, match="a manifest twice"):
            con.sql("INSERT INTO t VALUES (2)")


def test_a_transaction_that_an_upgrade_overtakes_loses_no_delete(t):
    t.create("(id INT, p INT) PARTITIONED BY (p)", version=3)
    t.con.sql("INSERT INTO t VALUES (1, 1), (2, 2), (3, 2); BEGIN; DELETE FROM t WHERE p = 1")
    with nunatak.connect(t.lake, allow_draft_v4=True) as rival:
        rival.sql("""ALTER TABLE t SET TBLPROPERTIES ('format-version' = '4');
            DELETE FROM t WHERE id = 2""")
    with pytest.raises(nunatak.CommitConflictError):
        t.con.sql("COMMIT")
    assert t.cold("SELECT id FROM t ORDER BY id") == [(1,), (3,)]


EVERY_TYPE = """SELECT true AS b, -7 AS i, 2::BIGINT << 40 AS l, 0.5::FLOAT AS f, -0.0::DOUBLE AS d,
    -1.28::DECIMAL(5, 2) AS small, 1e30::DECIMAL(38, 1) AS wide, DATE '1969-12-31' AS day,
    TIME '12:00:01' AS clock, TIMESTAMP '2024-01-01' AS ts, TIMESTAMP_NS '2024-01-01' AS ns,
    TIMESTAMPTZ '2024-01-01 00:00:00+00' AS tz, 'é' AS s, '\\xFF'::BLOB AS bytes,
    'ffffffff-0000-4000-8000-000000000000'::UUID AS u, {'a': {'b': 128.00}} AS nested, [1] AS list,
    ST_GeomFromText('POINT Z (1 2 3)') AS g, '{"k": 5}'::JSON::VARIANT AS v FROM range(120)"""
BOUNDS = """SELECT lower_bounds, upper_bounds, null_value_counts, nan_value_counts
    FROM t.files ORDER BY file_path"""


def test_statistics_of_every_type_are_those_of_version_3(t):
    t.con.sql(f"CREATE TABLE t TBLPROPERTIES ('format-version' = '3') AS {EVERY_TYPE}")
    [expected] = [list(map(dict, maps)) for maps in t.cold(BOUNDS)]
    assert len(expected[0]) == 18
    t.con.sql(f"""ALTER TABLE t SET TBLPROPERTIES ('format-version' = '4');
        INSERT INTO t {EVERY_TYPE}""")
    for _ in range(2):
        assert [list(map(dict, maps)) for maps in t.cold(BOUNDS)] == [expected] * 2
        t.con.sql("CALL system.rewrite_manifests('t')")
    for where in "v.k = 6", "ST_Intersects(g, ST_Point(5, 5))", "nested.a.b > 128":
        assert rows(t.con, f"SELECT i FROM t WHERE {where}") == []
        assert t.con.last_metrics.files_read == 0


def test_statistics_follow_ids_through_changes_of_schema(t):
    t.create("(a INT, d DECIMAL(5, 2), day DATE)")
    t.con.sql("""INSERT INTO t VALUES (5, 1.5, '2024-01-02'); ALTER TABLE t DROP COLUMN a;
        ALTER TABLE t ADD COLUMN a INT FIRST; ALTER TABLE t ALTER d TYPE DECIMAL(30, 2);
        ALTER TABLE t ALTER day TYPE TIMESTAMP""")
    [root] = t.writes("INSERT INTO t VALUES (9, 2, '2025-01-01')")
    old = trees.entries(root)[0]["content_stats"]
    assert [old[name]["lower_bound"] for name in ("a", "d", "day")] == [
        None,
        decimal.Decimal("1.5"),
        datetime.datetime(2024, 1, 2),
    ]
    assert t.cold("SELECT min(a), count(a) FROM t") == [(9, 1)]


def test_a_bound_that_a_wider_type_cannot_hold_becomes_unknown(t):
    t.create("(id INT, day DATE)")
    t.con.sql("INSERT INTO t VALUES (1, '2024-01-02'), (2, '9000-01-01')")
    t.con.close()
    document = max(t.folder.glob("metadata/*.json"))  # widened as by a writer that checks no row
    document.write_text(document.read_text().replace('"date"', '"timestamp_ns"'))
    t.con = nunatak.connect(t.lake)
    [root] = t.writes("INSERT INTO t VALUES (3, '2025-01-01')")
    assert trees.entries(root)[0]["content_stats"]["day"]["upper_bound"] is None
    assert t.cold("SELECT id FROM t ORDER BY id") == [(1,), (2,), (3,)]
    assert t.cold("SELECT year(max(day)) FROM t WHERE id = 3") == [(2025,)]


def test_a_table_with_nothing_to_measure(t):
    t.create("(items INT[])")
    t.con.sql(
        "INSERT INTO t VALUES ([1]); INSERT INTO t VALUES ([2]); DELETE FROM t WHERE items[1] = 1"
    )
    assert t.cold("FROM t") == [([2],)]


def test_expiry_keeps_every_file_of_every_part(t):
    t.create("(id INT, p INT)", in_root=3)
    for step in range(6):
        t.con.sql(f"""INSERT INTO t VALUES ({step}, 0), (100, 0); DELETE FROM t WHERE id = 100;
            ALTER TABLE t SET PARTITIONED BY (bucket({step + 1}, p))""")
    t.con.sql("CALL system.expire_snapshots('t', TIMESTAMP '2999-01-01')")
    assert t.cold("SELECT id FROM t ORDER BY id") == [(id,) for id in range(6)]
    needed = t.cold("""SELECT file_path FROM t.files UNION SELECT path FROM t.manifests
        UNION SELECT manifest_list FROM t.snapshots ORDER BY 1""")
    kept = {file for file in t.folder.glob("*/*") if file.suffix != ".json"}
    assert kept == {trees.local("", path) for (path,) in needed}
