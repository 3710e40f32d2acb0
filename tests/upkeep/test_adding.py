"""add_files and register_table."""

import datetime
import json
import shutil
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

import nunatak
from nunatak.catalog.protocol import TableName
from support.handmade import rows_of


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


def ints(*values):
    return pa.array(values, pa.int32())


def put(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def add(house, path, arguments="", format="parquet"):
    return house.call("add_files", f"'`{format}`.`{path}`'{arguments and ', '}{arguments}")


@pytest.mark.parametrize("version", [1, 2, 3])
def test_hive_partitions(house, source, version):
    house.create(version, "PARTITIONED BY (part, note)")
    put(source / "part=1/note=a/part-0.parquet", id=[1, 2])
    put(source / "part=1/note=a/part-1.parquet", id=[3], part=ints(1))
    put(source / "part=-2/note=b/part-0.parquet", id=[4])
    put(source / "part=-2/note=b/empty.parquet", id=pa.array([], pa.int64()))
    (source / "_SUCCESS").touch()
    result = house.con.sql(
        f"CALL system.add_files(table => 't', source_table => '`parquet`.`{source}`', "
        "partition_filter => map('part', '1'))"
    )
    assert result.to_pylist() == [{"added_files_count": 2, "changed_partition_count": 1}]
    assert add(house, source / "part=-2") == [(1, 1)]
    assert house.rows("FROM t WHERE id > 2 ORDER BY id") == [(3, 1, "a"), (4, -2, "b")]
    house.check_peers([1, 2, 3, 4])


def test_escaped_and_null_folders(house, source):
    house.create(2, "PARTITIONED BY (note)")
    put(source / "note=a%2Fb+c/0.parquet", id=[1])
    put(source / "note=__HIVE_DEFAULT_PARTITION__/0.parquet", id=[2])
    add(house, source)
    assert house.rows("SELECT note FROM t ORDER BY id") == [("a/b+c",), (None,)]


def test_statistics_are_those_that_a_write_records(house, source):
    data = pa.table(
        {
            "id": [3, None, -1],
            "f": [float("nan"), -0.0, 2.5],
            "s": ["z" * 40, "é", None],
            "d": [Decimal("-1.25"), Decimal("10.00"), None],
            "day": [datetime.date(1969, 1, 1)] * 3,
            "ts": pa.array([1, 5, None], pa.timestamp("us", "UTC")),
            "y": [True, None, True],
            "b": [b"\xff", b"", None],
            "n": [{"a": 1}, None, {"a": 9}],
            "l": [[1], [], None],
            "empty": pa.array([None] * 3, pa.int32()),
        }
    )
    house.con.register("data", data)
    house.con.sql("CREATE TABLE t PARTITIONED BY (year(day)) AS FROM data")
    source.mkdir()
    pq.write_table(data, source / "0.parquet", write_statistics=False, row_group_size=2)
    add(house, source)
    added, written = house.lake.data_files()
    for name in ("value_counts", "null_value_counts", "nan_value_counts"):
        assert dict(getattr(added, name)) == dict(getattr(written, name))
    assert (added.lower_bounds, added.upper_bounds) == (written.lower_bounds, written.upper_bounds)
    assert added.partition == written.partition
    assert house.rows("SELECT count(*), min(id), sum(n.a) FROM t WHERE f > 100") == [(2, 3, 2)]


def test_orc_and_avro(house, source):
    house.create()
    source.mkdir()
    pyarrow.orc.write_table(pa.table({"id": [1]}), source / "a.orc")
    with open(source / "b.avro", "wb") as file:
        schema = {"type": "record", "name": "r", "fields": [{"name": "id", "type": "long"}]}
        fastavro.writer(file, schema, [{"id": 2}, {"id": 3}])
    add(house, source / "a.orc", format="orc")
    add(house, source / "b.avro", format="avro")
    assert house.ids() == [1, 2, 3]


def test_the_name_mapping_grows_and_keeps_its_meaning(house, source):
    house.create()
    put(source / "a" / "0.parquet", id=[1], note=["old"])
    add(house, source / "a")
    house.con.sql("ALTER TABLE t RENAME COLUMN note TO text; ALTER TABLE t ADD COLUMN n INT")
    put(source / "b" / "0.parquet", id=[2], text=["new"], n=ints(5))
    add(house, source / "b")
    assert house.rows("SELECT text, n FROM t ORDER BY id") == [("old", None), ("new", 5)]
    mapping = json.loads(house.table().metadata.properties["schema.name-mapping.default"])
    assert {"field-id": 3, "names": ["note", "text"]} in mapping
    house.con.sql("ALTER TABLE t DROP COLUMN n; ALTER TABLE t ADD COLUMN n INT")
    put(source / "c" / "0.parquet", id=[3], n=ints(6))
    with pytest.raises(nunatak.DataError, match="an earlier column"):
        add(house, source / "c")


def test_duplicates(house, rival, source, tmp_path):
    house.create()
    put(source / "0.parquet", id=[1])
    (tmp_path / "alias").symlink_to(source)
    house.con.sql("BEGIN")
    add(house, source)
    add(rival, source)
    with pytest.raises(nunatak.DataError, match="twice"):
        house.con.sql("COMMIT")
    with pytest.raises(nunatak.DataError, match="twice"):
        add(house, tmp_path / "alias")
    with pytest.raises(nunatak.DataError, match="check_duplicate_files"):
        add(house, source, "check_duplicate_files => false")
    assert house.ids() == [1]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("part=1/0.parquet", {"id": ["x"]}, 'holds "id" as string'),
        ("part=1/0.parquet", {"id": [1, None]}, "NOT NULL"),
        ("part=1/0.parquet", {"n": ints(1)}, "NOT NULL"),
        ("part=1/0.parquet", {"id": [1], "n": [1]}, "Widen"),
        ("part=1/0.parquet", {"ID": [1]}, '"ID" is not in the table'),
        ("part=1/0.parquet", {"id": [1], "part": ints(2)}, "folder names"),
        ("part=1/0.parquet", rows_of(id=(3, [1])), "field id 3"),
        ("0.parquet", {"id": [1, 2], "part": ints(1, 2)}, "not all in one"),
        ("part=1.5/0.parquet", {"id": [1]}, "'1.5'"),
        ("part=1/n=4/0.parquet", {"id": [1]}, 'only its folder gives "n"'),
        ("_delta_log/0.parquet", {"id": [1]}, "it is a table"),
        ("part=1/0.parquet", None, "corrupt"),
    ],
)
def test_a_file_that_does_not_fit_adds_nothing(house, source, name, data, message):
    house.con.sql("CREATE TABLE t (id BIGINT NOT NULL, part INT, n INT) PARTITIONED BY (part)")
    put(source / "part=0/good.parquet", id=[0])
    put(source / name, id=[0])
    if data is None:
        (source / name).write_bytes(b"no Parquet")
    else:
        pq.write_table(pa.table(data), source / name)
    before = house.lake.files()
    with pytest.raises(nunatak.Error, match=message):
        add(house, source)
    assert house.lake.files() == before


def test_sources_that_are_refused(house, source):
    house.create()
    with pytest.raises(nunatak.StorageError, match="no such file"):
        add(house, source)
    put(source / "0.parquet", id=[0])
    with pytest.raises(nunatak.DataError, match="partition_filter"):
        add(house, source, "map('part', '1')")
    for text in ("db.hive_table", str(source)):
        with pytest.raises(nunatak.NotSupportedError, match="source_table"):
            house.call("add_files", f"'{text}'")


def test_register_a_table_of_pyicebergs_and_go_on_writing(house):
    catalog = house.lake.pyiceberg
    catalog.create_namespace("theirs")
    theirs = catalog.create_table("theirs.t", pa.schema([("id", pa.int64())]))
    theirs.append(pa.table({"id": [1, 2]}))
    catalog.drop_table("theirs.t")
    house.con.sql("BEGIN")
    result = house.con.sql("CALL system.register_table('t', ?)", [theirs.metadata_location])
    assert result.to_pylist() == [
        {
            "current_snapshot_id": theirs.current_snapshot().snapshot_id,
            "total_records_count": 2,
            "total_data_files_count": 1,
        }
    ]
    house.con.sql("INSERT INTO t VALUES (3)")
    assert TableName(("default",), "t") not in house.lake.catalog.list_tables(("default",))
    house.con.sql("COMMIT")
    assert house.table().metadata.metadata_log[-1] == theirs.metadata_location
    house.check_peers([1, 2, 3])
    with pytest.raises(nunatak.AlreadyExistsError):
        house.call("register_table", f"'{theirs.metadata_location}'", table="T")


def test_register_refuses_metadata_that_no_commit_could_follow(house, tmp_path):
    house.create(3)
    file = tmp_path / "v1.metadata.json"
    file.write_text(json.dumps({**house.table().metadata.json, "next-row-id": None}))
    with pytest.raises(nunatak.CorruptFileError, match="next-row-id"):
        house.call("register_table", f"'{file}'", table="u")
    house.insert(0, 1)
    metadata = house.table().metadata
    file.write_text(
        json.dumps(metadata.json).replace(f": {metadata.current_snapshot.id}", f": {2**63}")
    )
    with pytest.raises(nunatak.CorruptFileError, match="out of range"):
        house.call("register_table", f"'{file}'", table="u")


def test_register_a_folder_but_not_a_moved_one(house, tmp_path):
    house.create()
    assert house.call("register_table", f"'{house.home()}'", table="u") == [(None, None, None)]
    house.insert(0, 1)
    moved = shutil.move(house.home(), tmp_path / "moved")
    with nunatak.connect() as other, pytest.raises(nunatak.StorageError, match="missing"):
        other.sql("CALL system.register_table('v', ?)", [str(moved)])
