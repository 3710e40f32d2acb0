"""Trees that we would not have written: spelt out from the draft, or changed."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import nunatak
from nunatak_sql.errors import CorruptFileError, NotSupportedError
from support import trees
from support.changes import rows
from support.warehouse import age_files

ALWAYS_SPILL = "ALTER TABLE t SET TBLPROPERTIES ('commit.manifest.min-count-to-merge' = '0')"
LONG, INT, TEXT = pa.int64(), pa.int32(), pa.string()


def field(id, type):
    """Under a name that says nothing, since only ids count."""
    return pa.field(f"f{id}", type, metadata={"PARQUET:field_id": str(id)})


def group(id, *fields):
    return field(id, pa.struct(fields))


COUNTS = [field(id, INT) for id in (504, 505, 506)] + [field(id, LONG) for id in (512, 513, 514)]
SCHEMA = pa.schema(
    [
        group(146, group(10200, field(10202, INT), field(10201, INT), field(10203, pa.bool_()))),
        group(147, field(0, INT), *(field(id, LONG) for id in (1, 3, 4, 5, 142))),
        *(field(id, INT) for id in (134, 157, 141)),
        *(field(id, TEXT) for id in (100, 101)),
        *(field(id, LONG) for id in (103, 104)),
        group(102, field(1000, INT)),
        group(148, field(155, TEXT), *(field(id, LONG) for id in (144, 145, 156))),
        group(150, *COUNTS, field(516, LONG), field(522, pa.binary())),
        field(131, pa.binary()),
        field(135, pa.list_(field(136, INT))),
        field(158, pa.list_(group(159, field(164, TEXT)))),
    ]
)


class Foreign:
    """Two files of two specs, of which the second has a vector, under a root and one leaf."""

    def __init__(self, lake):
        self.lake, self.folder = lake, lake / "default" / "t"
        with nunatak.connect(lake, allow_draft_v4=True) as con:
            con.sql("""CREATE TABLE t (id INT, p INT)
                TBLPROPERTIES ('format-version' = '4', 'write.delete.mode' = 'merge-on-read');
                INSERT INTO t VALUES (1, 0), (2, 0); ALTER TABLE t ADD PARTITION FIELD p;
                INSERT INTO t VALUES (3, 7), (4, 7); DELETE FROM t WHERE id = 4""")
        self.document = max(self.folder.glob("metadata/*.json"))
        snapshot = json.loads(self.document.read_text())["snapshots"][-1]
        self.root_file, id = self.folder / snapshot["root-manifest"], snapshot["snapshot-id"]
        first, second, _ = trees.entries(self.root_file)
        self.leaf = [self._file(first, 1, 2), self._file(second, 3, 4)]
        self.leaf[1]["f147"]["f5"] = id
        self.leaf[1]["f148"] = tuple(second["deletion_vector"].values())
        self.root = [
            {
                "f147": {"f0": 1, "f1": id, "f3": 3, "f4": 3, "f142": 50},
                "f134": 3,
                "f157": 4,
                "f100": "metadata/leaf",
                "f101": "parquet",
                "f103": 2,
                "f104": 1,
                "f150": {
                    "f504": 2,
                    "f505": 0,
                    "f506": 0,
                    "f512": 4,
                    "f513": 0,
                    "f514": 0,
                    "f516": 3,
                },
            }
        ]

    def _file(self, ours, least, greatest):
        return {
            "f147": {"f0": 1},
            "f134": 0,
            "f157": 4,
            "f141": ours["spec_id"],
            "f100": ours["location"],
            "f101": "parquet",
            "f103": 2,
            "f104": ours["file_size_in_bytes"],
            "f102": {"f1000": ours["partition"]["p"]},
            "f146": {"f10200": {"f10201": least, "f10202": greatest, "f10203": True}},
        }

    def connect(self):
        for entries, file in (
            (self.leaf, self.folder / "metadata/leaf"),
            (self.root, self.root_file),
        ):
            pq.write_table(pa.Table.from_pylist(entries, SCHEMA), file, store_schema=False)
        return nunatak.connect(self.lake)


@pytest.fixture
def foreign(tmp_path):
    return Foreign(tmp_path)


@pytest.mark.parametrize("upkeep", ["SELECT 1", "CALL system.rewrite_manifests('t')"])
def test_a_leaf_of_two_specs_without_hints_is_read_and_changed(foreign, upkeep):
    everything = "SELECT id, _row_id, _last_updated_sequence_number FROM t ORDER BY id"
    with foreign.connect() as con:
        assert rows(con, everything) == [(1, 50, 3), (2, 51, 3), (3, 52, 3)]
        assert rows(con, "SELECT min(id) FROM t") == [(1,)] and con.last_metrics.files_read == 0
        con.sql(f"INSERT INTO t VALUES (9, 7); {upkeep}")
    with nunatak.connect(foreign.lake) as con:
        con.sql("DELETE FROM t WHERE id IN (1, 9)")
    with nunatak.connect(foreign.lake) as con:
        assert rows(con, everything) == [(2, 51, 3), (3, 52, 3)]


@pytest.mark.parametrize(
    "change", ["INSERT INTO t VALUES (9, 7)", "CALL system.rewrite_manifests('t', spec_id => 1)"]
)
def test_a_leafs_spec_id_may_not_be_that_of_all_its_files(foreign, change):
    foreign.root[0]["f141"] = 1
    with foreign.connect() as con:
        con.sql(f"INSERT INTO t VALUES (8, 7); {ALWAYS_SPILL}; {change}")
    with nunatak.connect(foreign.lake) as con:
        assert rows(con, "SELECT id FROM t WHERE id < 8 ORDER BY id") == [(1,), (2,), (3,)]


def test_an_empty_leaf_is_no_orphan(foreign):
    pq.write_table(SCHEMA.empty_table(), foreign.folder / "metadata/empty")
    info = foreign.root[0]["f150"] | {"f504": 0, "f512": 0}
    foreign.root.append(foreign.root[0] | {"f100": "metadata/empty", "f150": info})
    with foreign.connect() as con:
        age_files(foreign.lake)
        con.sql("CALL system.remove_orphan_files('t')")
    with nunatak.connect(foreign.lake) as con:
        assert rows(con, "SELECT count(*) FROM t") == [(3,)]


@pytest.mark.parametrize(("in_leaf", "spec_id"), [(False, 0), (True, 0), (True, None)])
def test_equality_deletes(foreign, in_leaf, spec_id):
    keys = pa.table([[2]], pa.schema([field(1, INT)]))
    pq.write_table(keys, file := foreign.folder / "data/keys")
    delete = {"f147": {"f0": 1, "f3": 4, "f4": 4}, "f134": 2, "f157": 4, "f141": 0, "f135": [1]}
    delete |= {"f100": "data/keys", "f101": "parquet", "f103": 1, "f104": file.stat().st_size}
    if in_leaf:
        pq.write_table(pa.Table.from_pylist([delete], SCHEMA), foreign.folder / "metadata/keys")
        info = foreign.root[0]["f150"] | {"f504": 1, "f512": 1}
        delete = foreign.root[0] | {"f134": 4, "f100": "metadata/keys", "f150": info}
        delete["f141"] = spec_id
    foreign.root.append(delete)
    with foreign.connect() as con:
        assert rows(con, "SELECT id FROM t ORDER BY id") == [(1,), (3,)]
        con.sql(f"{ALWAYS_SPILL}; DELETE FROM t WHERE id = 1; CALL system.rewrite_manifests('t')")
    with nunatak.connect(foreign.lake) as con:
        assert rows(con, "SELECT id FROM t") == [(3,)]
        con.sql("TRUNCATE t")
        assert rows(con, "SELECT count(*) FROM t.files") == [(0,)]


def test_a_leaf_and_a_root_that_disagree_are_both_named(foreign):
    foreign.root[0]["f150"]["f504"] = 3
    with foreign.connect() as con, pytest.raises(CorruptFileError) as caught:
        con.sql("FROM t")
    assert "metadata/leaf" in str(caught.value) and foreign.root_file.name in str(caught.value)


@pytest.mark.parametrize(
    ("where", "change", "error", "named"),
    [
        ("leaf", {"f158": [{"f164": "data/more"}]}, NotSupportedError, "column files"),
        ("leaf", {"f131": b"key"}, NotSupportedError, "encrypted"),
        ("leaf", {"f134": 9}, NotSupportedError, "content type"),
        ("leaf", {"f134": 1}, CorruptFileError, "position delete file"),
        ("leaf", {"f134": 3}, CorruptFileError, "lists a manifest"),
        ("leaf", {"f147": {"f0": 5}}, CorruptFileError, "unknown status"),
        ("leaf", {"f147": {"f0": 2}}, CorruptFileError, "its root says 2"),
        ("leaf", {"f147": {"f0": 0}}, CorruptFileError, "no sequence number"),
        ("leaf", {"f141": 8}, CorruptFileError, "partition spec"),
        ("leaf", {"f100": None}, CorruptFileError, "no file_path"),
        ("leaf", {"f148": ("data/v", None, 1, 1)}, CorruptFileError, "part of a deletion vector"),
        ("root", {"f150": {"f522": b"\x01"}}, NotSupportedError, r"manifest_info\.dv"),
        ("root", {"f157": 5}, NotSupportedError, "format version 5"),
        ("root", {"f131": b"key"}, NotSupportedError, "encrypted"),
        ("root", {"f150": None}, CorruptFileError, "added_files_count"),
        ("root", {"f147": {"f0": 2}}, CorruptFileError, "leads to 0 data files"),
    ],
)
def test_refusals(foreign, where, change, error, named):
    getattr(foreign, where)[0] |= change
    with foreign.connect() as con, pytest.raises(error, match=named):
        con.sql("FROM t")


def test_parquet_under_a_manifest_list_is_refused(tmp_path):
    with nunatak.connect(tmp_path, allow_draft_v4=True) as con:
        con.sql("CREATE TABLE t AS SELECT 1 AS id")
        con.sql("ALTER TABLE t SET TBLPROPERTIES ('format-version' = '4')")
    pq.write_table(pa.table({"status": [1]}), next(tmp_path.rglob("*-m0.avro")))
    with nunatak.connect(tmp_path) as con, pytest.raises(NotSupportedError, match="Parquet"):
        con.sql("FROM t")
