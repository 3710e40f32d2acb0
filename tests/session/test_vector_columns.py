"""Vector columns: their definition, the checks on writes, and other engines."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.sql import SqlCatalog

import nunatak
from nunatak import BindError, DataError, IntegrityError
from support import duck

ELEMENTS = {"FLOAT": "f4", "DOUBLE": "f8", "INTEGER": "i4", "BIGINT": "i8"}


@pytest.fixture
def con(tmp_path):
    with nunatak.connect(tmp_path) as con:
        con.sql("CREATE TABLE t (id INTEGER, v FLOAT[3])")
        con.sql("INSERT INTO t VALUES (1, [1, 2, 3]), (2, NULL)")
        yield con


def peer(folder, name="t"):
    return SqlCatalog("default", uri=f"sqlite:///{folder}/catalog.db").load_table(f"default.{name}")


def column(con, sql, *parameters):
    return con.sql(sql, parameters).column(0).to_pylist()


def types_of(con, table="t"):
    return con.sql(f"DESCRIBE {table}")["column_type"].to_pylist()


def vectors(con):
    return column(con, "SELECT v FROM t ORDER BY id")


@pytest.mark.parametrize(("element", "dtype"), ELEMENTS.items())
def test_a_matrix_comes_back_as_it_went_in(con, element, dtype):
    matrix = (np.random.default_rng(1).normal(size=(5, 40)) * 99).astype(dtype).T
    con.write("m", {"id": np.arange(40), "v": matrix})
    con.sql("CREATE TABLE copy AS FROM m")
    for table in ("m", "copy", "m", "m"):  # later reads are from the cache
        assert types_of(con, table) == ["BIGINT", f"{element}[5]"]
        found = con.sql(f"SELECT v FROM {table} ORDER BY id")["v"]
        assert found.type == pa.list_(pa.from_numpy_dtype(matrix.dtype), 5)
        assert found.to_pylist() == matrix.tolist()


@pytest.mark.parametrize(
    "columns",
    [{"a": np.ones(2), "b": np.ones((3, 2))}, {"a": np.ones((2, 0))}, {"a": np.ones((2, 2), "c8")}],
)
def test_numpy_columns_that_make_no_table_are_refused(con, columns):
    with pytest.raises(DataError):
        con.write("m", columns)


def test_the_type_is_listed_and_shown(con):
    listed = "SELECT data_type FROM information_schema.columns WHERE column_name = 'v'"
    assert column(con, listed) == ["FLOAT[3]"]
    con.sql("ALTER TABLE t DROP COLUMN id; ALTER TABLE t ADD COLUMN s STRUCT(w BIGINT[2][])")
    (text,) = column(con, "SHOW CREATE TABLE t")
    con.sql(f"DROP TABLE t; {text}")
    assert types_of(con) == ["FLOAT[3]", "STRUCT(w BIGINT[2][])"]
    assert column(con, "SHOW CREATE TABLE t") == [text]


WRITES = [
    "INSERT INTO t VALUES (3, [4, 5, 6]), (4, {})",
    "INSERT INTO t SELECT range, {} FROM range(3)",
    "UPDATE t SET v = {} WHERE id = 1",
    "MERGE INTO t USING (SELECT 1 id, {} v) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET v = s.v",
    "MERGE INTO t USING (SELECT 9 id, {} v) s ON t.id = s.id WHEN NOT MATCHED THEN INSERT *",
    "INSERT INTO t VALUES (1, {}) ON CONFLICT (id) DO UPDATE SET v = excluded.v",
    "INSERT OVERWRITE t VALUES (1, {})",
]
BAD = [[1.0, 2.0], [], [1.0, None, 3.0], [1.0, np.nan, 3.0], [1.0, 2.0, -np.inf], [1e300, 2.0, 3.0]]


@pytest.mark.parametrize("write", WRITES)
def test_a_bad_vector_is_refused_by_name_and_commits_nothing(con, write):
    for value in BAD:
        with pytest.raises(DataError, match='column "v"'):
            con.sql(write.format("?"), [value])
    for spelt in ("[1, 2, 3, 4]", "'[1, 2]'", "array_value(1, 2)"):
        with pytest.raises((DataError, BindError), match='olumn "v"'):
            con.sql(write.format(spelt))
    assert len(con.sql("FROM t.snapshots")) == 1
    con.sql(write.format("?"), [np.array([7.0, 8.0, 9.0])])
    assert [7, 8, 9] in vectors(con)


@pytest.mark.parametrize("write", WRITES[:4])
def test_text_that_is_no_vector_is_refused_by_name(con, write):
    for value in ("oops", "[1, x, 3]", "[1, 2]", "[1, NULL, 3]", ["1", "x", "3"]):
        with pytest.raises(DataError, match='column "v"'):
            con.sql(write.format("?"), [value])
    assert len(con.sql("FROM t.snapshots")) == 1
    for value in ("[7, 8, 9]", ["7", "8", "9"]):
        con.sql(write.format("?"), [value])
        assert [7, 8, 9] in vectors(con)


def test_columns_of_text_and_decimals_are_converted_or_refused_by_name(con):
    con.sql("CREATE TABLE n (v INTEGER[2])")
    given = "INSERT INTO n SELECT CASE WHEN i > 0 THEN {} END FROM range(3) r(i)"
    for value in ("[i, i * 2000000000.5]", "[i, i::HUGEINT << 70]", "'[1, ' || i || 'x]'"):
        with pytest.raises(DataError, match='column "v"'):
            con.sql(given.format(value))
    con.register("texts", pa.table([pa.array([None, ["1", "x"]], pa.list_(pa.string(), 2))], ["v"]))
    with pytest.raises(DataError, match=r'\[1, x\].* column "v"'):
        con.sql("INSERT INTO n FROM texts")
    for value in ("[i, 2.5]", "'[' || i || ', 3]'"):
        con.sql(given.format(value))
    assert column(con, "FROM n ORDER BY v") == [[1, 3], [1, 3], [2, 3], [2, 3], None, None]


@pytest.mark.parametrize("mode", ["append", "replace", "upsert"])
def test_a_bad_frame_is_refused(con, mode):
    on = "id" if mode == "upsert" else None
    for value in BAD:
        for type in {pa.list_(pa.float64()), pa.list_(pa.float32(), len(value) or -1)}:
            frame = pa.table({"id": pa.array([1], pa.int32()), "v": pa.array([value], type)})
            with pytest.raises((DataError, BindError), match='olumn "v"'):
                con.write("t", frame, mode, on=on)
    assert vectors(con) == [[1, 2, 3], None]


def test_elements_are_rounded_to_integers_as_in_a_cast(con):
    con.sql("CREATE TABLE n (i INTEGER[3], b BIGINT[1])")
    con.sql("INSERT INTO n VALUES (?, ?), (NULL, NULL)", [[0.5, 1.5, -2.6], [2.0**62]])
    assert con.sql("FROM n WHERE i NOTNULL").to_pylist() == [{"i": [0, 2, -3], "b": [2**62]}]
    for value in (np.nan, np.inf, 2.0**31, 2**31):
        with pytest.raises(DataError, match='column "i"'):
            con.sql("UPDATE n SET i = ?", [[value] * 3])
    with pytest.raises(DataError, match='column "b"'):
        con.sql("UPDATE n SET b = ?", [[2.0**63]])


def test_a_bad_vector_makes_no_table(con):
    with pytest.raises(DataError, match='column "v"'):
        con.write("m", {"v": np.array([[1, np.nan]])})
    with pytest.raises(DataError, match='column "v"'):
        con.sql("CREATE TABLE m AS SELECT [1, NULL]::INTEGER[2] AS v")
    assert column(con, "SHOW TABLES") == ["t"]


def test_vectors_inside_other_types(con):
    con.sql("CREATE TABLE n (s STRUCT(v FLOAT[2]), l INTEGER[2][], m MAP(TEXT, DOUBLE[2]))")
    con.sql("INSERT INTO n VALUES ({'v': [1, 2]}, [[3, 4], NULL], MAP {'k': [5, 6]})")
    con.sql("INSERT INTO n VALUES (NULL, NULL, NULL)")
    for name, value in {"s": "{'v': [1]}", "l": "[[1]]", "m": "MAP {'k': [1]}"}.items():
        with pytest.raises(DataError, match=f'column "{name}'):
            con.sql(f"UPDATE n SET {name} = {value}")
    assert con.sql("FROM n ORDER BY s IS NULL").to_pylist() == [
        {"s": {"v": [1, 2]}, "l": [[3, 4], None], "m": [("k", [5, 6])]},
        {"s": None, "l": None, "m": None},
    ]


@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_changes_and_upkeep_keep_vectors(con, mode):
    modes = ", ".join(f"'write.{verb}.mode' = '{mode}'" for verb in ("delete", "update", "merge"))
    con.sql(f"ALTER TABLE t SET TBLPROPERTIES ({modes})")
    con.sql("INSERT INTO t VALUES (3, [3, 3, 3]), (4, [4, 4, 4]), (5, NULL)")
    con.sql("DELETE FROM t WHERE v = [3, 3, 3]; UPDATE t SET id = 6 WHERE id = 4")
    con.write("t", {"id": np.array([2, 7]), "v": np.eye(3)[:2]}, "upsert", on="id")
    con.sql("CALL system.rewrite_data_files(table => 't', options => MAP {'rewrite-all': 'true'})")
    assert vectors(con) == [[1, 2, 3], [1, 0, 0], None, [4, 4, 4], [0, 1, 0]]


@pytest.mark.parametrize("type", ["FLOAT[3]", "FLOAT[]"])
def test_every_row_can_be_updated_by_a_lambda(con, type):
    con.sql(f"ALTER TABLE t ALTER COLUMN v TYPE {type}")
    con.sql("UPDATE t SET v = list_transform(v, x -> x * 2)")
    assert vectors(con) == [[2, 4, 6], None]


def test_the_length_follows_the_column(con):
    con.sql("ALTER TABLE t RENAME COLUMN v TO w; ALTER TABLE t ADD COLUMN v INTEGER[2]")
    con.sql("ALTER TABLE t ALTER COLUMN w TYPE DOUBLE[3]")
    assert types_of(con) == ["INTEGER", "DOUBLE[3]", "INTEGER[2]"]
    assert con.sql("SELECT w, v FROM t WHERE id = 1").to_pylist() == [{"w": [1, 2, 3], "v": None}]
    (first,) = column(con, "SELECT snapshot_id FROM t.snapshots")
    con.sql("CREATE OR REPLACE TABLE t AS SELECT [1, 2]::DOUBLE[2] AS w, [1] AS v")
    assert types_of(con) == ["DOUBLE[2]", "INTEGER[]"]
    assert column(con, f"SELECT v FROM t FOR VERSION AS OF {first} WHERE id = 1") == [[1, 2, 3]]


@pytest.mark.parametrize(
    "change",
    [
        "ALTER COLUMN v TYPE FLOAT[4]",
        "ALTER COLUMN v TYPE VARCHAR[3]",
        "ALTER COLUMN v.element DROP NOT NULL",
        "SET TBLPROPERTIES ('nunatak.vector-length.2' = '4')",
        "UNSET TBLPROPERTIES ('nunatak.vector-length.2')",
    ],
)
def test_changes_that_would_break_a_vector_are_refused(con, change):
    with pytest.raises(BindError):
        con.sql(f"ALTER TABLE t {change}")


@pytest.mark.parametrize("bad", ["[1, 2]", "[1, NULL, 3]", "[1, 'nan'::FLOAT, 3]"])
def test_a_list_becomes_a_vector_only_if_its_rows_fit(con, bad):
    con.sql(f"ALTER TABLE t ALTER COLUMN v TYPE FLOAT[]; INSERT INTO t VALUES (3, {bad})")
    (before,) = column(con, "SELECT arg_max(snapshot_id, committed_at) FROM t.snapshots")
    with pytest.raises(IntegrityError, match="Column v "):
        con.sql("ALTER TABLE t ALTER COLUMN v TYPE FLOAT[3]")
    con.sql("DELETE FROM t WHERE id = 3; ALTER TABLE t ALTER COLUMN v TYPE FLOAT[3]")
    assert (types_of(con)[1], vectors(con)) == ("FLOAT[3]", [[1, 2, 3], None])
    assert len(con.sql(f"FROM t FOR VERSION AS OF {before}")) == 3
    with pytest.raises(IntegrityError, match="Column v "):
        con.sql(f"CALL system.rollback_to_snapshot('t', {before})")


def test_other_engines_see_a_list(con, tmp_path):
    table = peer(tmp_path)
    assert table.scan().to_arrow()["v"].to_pylist() == [[1, 2, 3], None]
    found = duck.connect(iceberg=True).sql(
        f"SELECT v FROM iceberg_scan('{table.metadata_location}') ORDER BY id"
    )
    assert (found.types, found.fetchall()) == (["FLOAT[]"], [([1, 2, 3],), (None,)])
    table.append(pa.table({"id": [3], "v": [[4, 5, 6]]}, table.schema().as_arrow()))
    with table.update_schema() as update:
        update.rename_column("v", "w")
    assert types_of(con) == ["INTEGER", "FLOAT[3]"]
    assert column(con, "SELECT w FROM t ORDER BY id") == [[1, 2, 3], None, [4, 5, 6]]


def test_rows_that_another_engine_broke_are_an_error(con, tmp_path):
    table = peer(tmp_path)
    table.append(pa.table({"id": [3, 4], "v": [[1, 2], [3, 4, 5, 6]]}, table.schema().as_arrow()))
    for _ in range(3):
        for sql in ("FROM t", "SELECT id FROM t ORDER BY v <-> [1, 2, 3] LIMIT 1"):
            with pytest.raises(DataError, match=r'"v" is FLOAT\[3\].* 2 elements'):
                con.sql(sql)
    con.sql("ALTER TABLE t ALTER COLUMN v TYPE FLOAT[]")
    assert vectors(con) == [[1, 2, 3], None, [1, 2], [3, 4, 5, 6]]


def test_views_promise_no_length(con):
    con.sql("CREATE VIEW w AS SELECT v, [1, NULL]::INTEGER[2] AS holed FROM t WHERE id = 1")
    assert con.sql("FROM w").to_pylist() == [{"v": [1, 2, 3], "holed": [1, None]}]


def test_vectors_pass_through_other_operators(con):
    con.sql("INSERT INTO t VALUES (3, [1, 2, 3])")
    v = [1, 2, 3]
    for sql, rows in {
        "SELECT DISTINCT v FROM t ORDER BY v": [v, None],
        "SELECT any_value(v) FROM t": [v],
        "SELECT coalesce(v, [0, 0, 0]) FROM t ORDER BY id": [v, [0, 0, 0], v],
        "SELECT b.v FROM t a LEFT JOIN t b ON b.id = a.id + 2 ORDER BY a.id": [v, None, None],
        "SELECT count(*) FROM t a JOIN t b USING (v)": [4],
        "SELECT lag(v) OVER (ORDER BY id) FROM t ORDER BY id": [None, v, None],
        "SELECT v[2] + len(v) + list_sum(v) FROM t ORDER BY id": [11, None, 11],
        "SELECT unnest(v) AS x FROM t ORDER BY x": [1, 1, 2, 2, 3, 3],
        "SELECT v FROM t WHERE id = 1 UNION ALL SELECT [1, 2, 3]": [v, v],
        "SELECT v::TEXT FROM t WHERE id = 1": ["[1.0, 2.0, 3.0]"],
    }.items():
        assert column(con, sql) == rows, sql


def test_vectors_are_plain_and_uncompressed_unless_a_codec_is_asked_for(con):
    def chunks(table):
        con.sql(f"INSERT OVERWRITE {table} VALUES (1, [1, 2, 3])")
        (file,) = column(con, f"SELECT _file FROM {table}")
        group = pq.read_metadata(file.removeprefix("file://")).row_group(0)
        assert not group.column(1).has_dictionary_page
        return [group.column(at).compression for at in range(2)]

    codec = "TBLPROPERTIES ('write.parquet.compression-codec' = 'zstd')"
    con.sql("ALTER TABLE t SET TBLPROPERTIES ('write.parquet.compression-level' = '5')")
    assert chunks("t") == ["ZSTD", "UNCOMPRESSED"]
    con.sql(f"ALTER TABLE t SET {codec}; CREATE TABLE u (id INTEGER, v FLOAT[3]) {codec}")
    assert chunks("t") == chunks("u") == ["ZSTD", "ZSTD"]
    con.sql("ALTER TABLE t SET TBLPROPERTIES ('nunatak.vector-compression-codec' = 'snappy')")
    assert chunks("t") == ["ZSTD", "SNAPPY"]


@pytest.mark.parametrize("bad", ["[1]", "[1, NULL]"])
@pytest.mark.parametrize("column", ["v", "s.v"])
def test_a_list_that_is_only_marked_as_deleted_must_fit_too(con, column, bad):
    con.sql(f"""CREATE TABLE d TBLPROPERTIES ('write.delete.mode' = 'merge-on-read') AS
        SELECT id, v, {{v: v}} s FROM (VALUES (1, [1, 2]), (2, {bad})) r(id, v);
        DELETE FROM d WHERE id = 2""")
    change = f"ALTER TABLE d ALTER {column} TYPE INT[2]"
    with pytest.raises(nunatak.IntegrityError, match=f"{column} of .* a deleted row does not fit"):
        con.sql(change)
    con.sql(f"OPTIMIZE d; {change}")
    assert con.sql(f"SELECT {column} FROM d")[0].to_pylist() == [[1, 2]]


@pytest.mark.parametrize("first", ["v TYPE INT[1]", "v.element SET NOT NULL"])
def test_rows_from_before_a_length_was_set_are_checked_when_they_return(con, first):
    con.sql(f"""CREATE TABLE d (v INT[]); ALTER TABLE d ALTER {first};
        INSERT INTO d VALUES ([1]); ALTER TABLE d CREATE TAG short;
        ALTER TABLE d ALTER v TYPE INT[]; UPDATE d SET v = [1, 2];
        ALTER TABLE d ALTER v TYPE INT[2]""")
    with pytest.raises(nunatak.IntegrityError, match="a vector of 1 element, not 2"):
        con.sql("CALL system.set_current_snapshot('d', ref => 'short')")
    assert con.sql("FROM d")[0].to_pylist() == [[1, 2]]
