"""Opening tables, choosing a snapshot, and round trips of metadata."""

import gzip
import itertools
import json
from pathlib import Path

import pytest

from nunatak.iceberg.conversion import from_sql_type, to_sql_type
from nunatak.iceberg.discovery import find_metadata_file
from nunatak.iceberg.metadata import TableMetadata, parse_metadata
from nunatak.iceberg.types import type_from_json, type_to_json
from nunatak.scan.planning import plan_scan
from nunatak.scan.table import IcebergTable
from nunatak.storage import Storage
from nunatak_sql import types
from nunatak_sql.errors import NotSupportedError, SnapshotNotFoundError, StorageError
from nunatak_sql.plan.expressions import Column
from nunatak_sql.plan.nodes import Scan
from support.sketch import Sketch, file

CORPUS = Path(__file__).parents[3] / "shared" / "corpus"


def names(table):
    return [column.name for column in table.columns if not column.hidden]


@pytest.fixture
def history(tmp_path):
    t = Sketch(tmp_path, old="int")
    t.commit(file("a"))
    t.commit(file("b"))
    t.commit(file("staged"), branch="audit")
    t.json["refs"]["first"] = {"snapshot-id": 1, "type": "tag"}
    t.evolve(new="long")
    return t


def test_the_current_snapshot_is_mains_not_the_newest(history):
    assert history.kept() == ["a", "b"]
    assert history.kept(table=history.table.at_version("audit")) == ["a", "b", "staged"]


def test_only_a_branch_reads_with_the_current_schema(history):
    table = history.table
    assert [names(table.at_version(v)) for v in (1, "1", "first")] == [["old"]] * 3
    assert [names(table.at_version(v)) for v in ("main", "audit")] == [["new"]] * 2
    assert names(table.at_time(10**9)) == ["old"]


def test_time_travel_follows_the_log_through_a_rollback(history):
    history.json["snapshot-log"].append({"snapshot-id": 1, "timestamp-ms": 5000})
    times = (1_000_000, 1_999_999, 2_000_000, 4_000_000, 5_000_000)
    assert [history.table.at_time(time).snapshot.id for time in times] == [1, 1, 2, 2, 1]


def test_versions_that_do_not_exist(history):
    with pytest.raises(SnapshotNotFoundError, match="begins at 1970-01-01T00:00:01"):
        history.table.at_time(999_999)
    with pytest.raises(SnapshotNotFoundError, match='Did you mean "audit"'):
        history.table.at_version("audti")
    with pytest.raises(SnapshotNotFoundError, match="no snapshot 9"):
        history.table.at_version(9)


def test_hidden_columns_give_way_to_real_ones(tmp_path):
    t = Sketch(tmp_path, ("identity", "_pos"), _pos="string")
    t.repartition(("bucket[2]", "_pos"))
    assert [(c.name, str(c.type)) for c in t.table.columns if c.hidden] == [
        ("_file", "VARCHAR"),
        ("_spec_id", "INTEGER"),
        ("_partition", "STRUCT(p1000 VARCHAR, p1001 INTEGER)"),
        ("_row_id", "BIGINT"),
        ("_last_updated_sequence_number", "BIGINT"),
    ]


def test_the_barest_version_1_metadata(tmp_path):
    t = Sketch(tmp_path, ("identity", "x"), version=1, x="int")
    t.commit(file("a", partition=(1,)), file("b", partition=(2,)))
    bare = {
        "format-version": 1,
        "location": str(tmp_path),
        "schema": {"type": "struct", "fields": t.json["schemas"][0]["fields"]},
        "partition-spec": [{"source-id": 1, "name": "x", "transform": "identity"}],
        "current-snapshot-id": 1,
        "snapshots": [{"snapshot-id": 1, "timestamp-ms": 0, "manifests": [t.manifests()[0].path]}],
    }
    table = IcebergTable("t", TableMetadata(bare), Storage())
    assert t.kept(t.test("x", "=", 2), table=table) == ["b"]
    assert TableMetadata({**bare, "current-snapshot-id": -1}).current_snapshot is None


def test_unknown_keys_survive_and_gzip_is_read(history):
    given = {**history.json, "of-the-future": [1]}
    written = parse_metadata(gzip.compress(json.dumps(given).encode()), "f").to_bytes()
    assert json.loads(written) == given


def test_types_round_trip():
    for text in ("decimal(9, 2)", "fixed[4]", "geometry(EPSG:4326)", "geography(srid:0, karney)"):
        assert type_to_json(type_from_json(text.replace(", ", " ,"))) == text
    nested = types.map_of(types.UUID, types.list_of(types.struct_of(("a", types.VARIANT))))
    stored = from_sql_type(nested, itertools.count(1))
    assert to_sql_type(type_from_json(type_to_json(stored))) == nested
    with pytest.raises(NotSupportedError, match="INTERVAL"):
        from_sql_type(types.INTERVAL, itertools.count(1))


def current(t, files, hint=None):
    """The metadata file that is chosen among some, each given with changes to its JSON."""
    folder = t.folder / "metadata"
    folder.mkdir()
    for stem, changes in files.items():
        (folder / f"{stem}.metadata.json").write_text(json.dumps(t.json | changes))
    if hint is not None:
        (folder / "version-hint.text").write_text(hint)
    return Path(find_metadata_file(Storage(), str(t.folder))).name.removesuffix(".metadata.json")


AFTER_B = {"metadata-log": [{"metadata-file": "s3://x/b.metadata.json", "timestamp-ms": 0}]}


@pytest.mark.parametrize(
    ("files", "hint", "expected"),
    [
        ({"v9": {}, "v10": {}}, None, "v10"),
        ({"v9": {}, "v10": {}}, "", "v10"),
        ({"v1": {}, "v2": {}, "v3.gz": {}, "v7": {}}, "1\n", "v3.gz"),
        ({"00001-a": {}, "00002-b": {}}, None, "00002-b"),
        ({"00001-a": {}, "00002-b": {}}, "00001-a", "00001-a"),
        ({"00001-a": {}, "00002-b": {}}, "1", "00001-a"),
        ({"a": AFTER_B, "b": {}}, None, "a"),
    ],
)
def test_finding_the_current_metadata(tmp_path, files, hint, expected):
    assert current(Sketch(tmp_path, x="int"), files, hint) == expected


@pytest.mark.parametrize(
    ("files", "hint", "message"),
    [
        ({"00002-a": {}, "00002-b": {}}, None, "ambiguous.*00002-a.*00002-b"),
        ({"a": {}, "b": {}}, None, "ambiguous"),
        ({"00005-dropped": {"table-uuid": "another"}, "00000-new": {}}, None, "ambiguous"),
        ({"v1": {}}, "2", "version-hint.text says '2'"),
        ({}, None, "no Iceberg table"),
    ],
)
def test_doubt_about_the_current_metadata(tmp_path, files, hint, message):
    with pytest.raises(StorageError, match=message):
        current(Sketch(tmp_path, x="int"), files, hint)


def test_a_metadata_file_made_again_is_read_again(tmp_path):
    storage, path = Storage(), tmp_path / "v1.metadata.json"
    for name in ("a", "longer"):
        path.write_bytes(Sketch(tmp_path, **{name: "int"}).metadata.to_bytes())
        assert names(IcebergTable.open("t", str(tmp_path), storage)) == [name]


@pytest.mark.skipif(not CORPUS.exists(), reason="the corpus of other writers' tables is absent")
def test_other_writers_tables_plan_to_files_that_exist():
    for case in json.loads((CORPUS / "cases.json").read_text()):
        folder = str(CORPUS / "tables" / case["name"])
        table = IcebergTable.open("t", f"{folder}/{case['metadata']}", Storage(), folder)
        fields = tuple((Column.new(c.name, c.type), at) for at, c in enumerate(table.columns))
        plan = plan_scan(Scan(table, fields))
        assert plan.max_rows == table.max_rows(), case["name"]
        assert all(table.storage.exists(f.path) for f in (*plan.files, *plan.deletes)), case["name"]
        for position in range(len(fields)):
            found = table.column_statistics(position)
            assert None in (found.lower, found.upper) or found.lower <= found.upper
