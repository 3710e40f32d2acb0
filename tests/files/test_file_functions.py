"""Files in FROM, beside DuckDB."""

import bz2
import gzip
import lzma
import math
import os
import random
import threading
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import nunatak
from nunatak_sql import errors

EVERY_TYPE = """
SELECT i::TINYINT t, i::SMALLINT s, i::INT i, i::BIGINT b, i::UBIGINT u, (i / 4)::FLOAT f, i / 8 d,
    (i / 4)::DECIMAL(9, 2) n, (i / 4)::DECIMAL(30, 2) wide, 'é' || i v, ('x' || i)::BLOB bytes,
    i % 2 = 0 AS yes, DATE '2024-01-01' + i::INT dt, TIME '01:02:03' tm,
    TIMESTAMP '2024-01-01' + INTERVAL (i) HOUR ts, TIMESTAMPTZ '2024-01-01' + INTERVAL (i) HOUR tz,
    [i, NULL] l, {'a': i, 'b': [{'c': 'x'}]} st, MAP {'k': i} m, '{"a":1}'::JSON j,
    '00000000-0000-0000-0000-000000000001'::UUID id, INTERVAL (i) MONTH + INTERVAL 1 SECOND span,
    i AS "a.b ""q"" 'r'"
FROM (SELECT nullif(range, 3) i FROM range(6))
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, row_group_size=None, **columns):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), name, row_group_size=row_group_size)


def values(con, sql, parameters=None):
    return con.sql(sql, parameters).column(0).to_pylist()


def test_every_type_of_parquet(both):
    both.duck.execute(f"COPY ({EVERY_TYPE}) TO 'all.parquet'")
    for name in both.check("FROM 'all.parquet'").column_names:
        quoted = name.replace('"', '""')
        both.check(f"""SELECT "{quoted}" FROM 'all.parquet' WHERE i <> 2""")


def test_geometry_and_variants_keep_their_types(con, duck):
    duck.execute("COPY (SELECT {'a': 1}::VARIANT v) TO 'v.parquet'")
    assert values(con, "SELECT v.a::INT FROM 'v.parquet'") == [1]
    duck.execute("COPY (SELECT 'POINT (1 2)'::GEOMETRY g) TO '1.parquet' (GEOPARQUET_VERSION 'V1')")
    assert values(con, "SELECT ST_Y(g) FROM '1.parquet'") == [2]
    con.sql("COPY (SELECT ST_Point(1, 2) g) TO 'g.parquet'")
    assert values(con, "SELECT ST_Y(g) FROM 'g.parquet'") == [2]
    duck.execute("COPY (SELECT 'POINT (1 2)'::GEOMETRY g) TO 'd.parquet' (GEOPARQUET_VERSION 'V2')")
    assert values(con, "SELECT ST_Y(g) FROM 'd.parquet'") == [2]


@pytest.mark.parametrize(
    "source",
    [
        "'d/a.parquet'",
        '"d/a.parquet"',
        "'d/*.parquet'",
        "'d/**/*.parquet'",
        "'d/[ab].parquet'",
        "'./d/?.parquet'",
        "'d/odd [1] %20#.parquet'",
        "parquet_scan('d/*/*')",
        "read_parquet('d/**')",
        "read_parquet('d')",
        "read_parquet(['d/a.parquet', 'd/b.parquet', 'd/a.parquet'])",
        "read_parquet('d/' || 'b.parquet', filename = true, file_row_number := true)",
        "read_parquet('d/*.parquet', filename = 'source')",
    ],
)
def test_ways_to_name_files(both, source):
    write("d/a.parquet", x=[1, 2], y=["a", None])
    write("d/b.parquet", Y=["b"], x=pa.array([3], pa.int32()))
    write("d/odd [1] %20#.parquet", x=[5], y=["d"])
    write("d/sub/c.parquet", x=[4], y=["c"], more=[0])
    both.check(f"FROM {source}")
    both.check(f"SELECT count(*), sum(x) FROM {source} WHERE x > 1")
    both.check(f"SELECT count(*) FROM {source}")


def test_a_path_names_its_table_and_filename_is_hidden(both):
    write("d/sales.2024.parquet", x=[1])
    both.check("SELECT sales.x, filename FROM 'd/sales.2024.parquet'")
    both.check("SELECT s.z FROM read_parquet(?) s(z)", ["d/sales.2024.parquet"])
    assert values(both.con, "DESCRIBE 'd/sales.2024.parquet'") == ["x"]


@pytest.mark.parametrize("format", ["parquet", "csv", "json"])
def test_union_by_name(both, format):
    both.duck.execute(f"COPY (SELECT 1 a, 'x' b) TO '1.{format}'")
    both.duck.execute(f"COPY (SELECT true c, 2.5::DOUBLE a) TO '2.{format}'")
    both.check(f"FROM read_{format}('*.{format}', union_by_name = true)")
    both.check(f"SELECT b FROM read_{format}('*.{format}', union_by_name = true) WHERE c IS NULL")


def test_files_that_differ_are_refused_without_union_by_name(con):
    write("1.parquet", a=[1], b=[1])
    write("2.parquet", a=[1.5])
    with pytest.raises(errors.BindError, match=r'2\.parquet lacks the column "b".*union_by_name'):
        con.sql("SELECT b FROM '*.parquet'")
    with pytest.raises(errors.BindError, match=r"BIGINT in 1\.parquet, but DOUBLE in 2\.parquet"):
        con.sql("SELECT a FROM '*.parquet'")


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_hive_partitions(both, format):
    both.duck.execute(
        "COPY (SELECT range x, nullif(range % 4, 3) n, DATE '2024-01-01' + (range % 5)::INT d, "
        "['a/b c', 'é=%', ''][range % 3 + 1] s, '00' || range % 2 z FROM range(60)) "
        f"TO 'h' (FORMAT {format}, PARTITION_BY (n, d, s, z))"
    )
    call = f"read_{format}('h/**/*.{format}'"
    both.check(f"FROM {call})")
    both.check(f"FROM {call}, hive_partitioning = false)")
    both.check(f"FROM {call}, hive_types_autocast = 0)")
    both.check(f"FROM {call}, hive_types = {{'n': TINYINT, 'z': 'INT'}}) WHERE z = 1")
    for condition, files in [
        ("n = 1", 15),
        ("n IS NULL AND day(d) < 3", 6),
        ("s = 'a/b c' AND x > 10", 20),
        ("n = 1 OR x = 2", 60),
        ("n = 9", 0),
    ]:
        both.check(f"FROM {call}) WHERE {condition}")
        assert (both.con.last_metrics.files_read, both.con.last_metrics.files_total) == (files, 60)


def test_a_pruned_file_is_never_opened(con):
    write("k=1/f.parquet", x=[1])
    os.mkdir("k=2")
    Path("k=2/f.parquet").write_text("not Parquet")
    assert values(con, "SELECT x FROM '*/f.parquet' WHERE k = 1") == [1]
    with pytest.raises(errors.CorruptFileError, match=r"k=2/f\.parquet"):
        con.sql("FROM '*/f.parquet'")


def test_skipping_row_groups_changes_no_answer(both):
    chance = random.Random(0)
    numbers = sorted(chance.randrange(-50, 50) for _ in range(200))
    columns = {
        "n": [None if chance.random() < 0.2 else n for n in numbers],
        "s": [chr(150 + 2 * n) for n in numbers],
        "f": [math.nan if n % 7 == 0 else float(n) for n in numbers],
        "u": pa.array([2**31 + n for n in numbers], pa.uint32()),
    }
    write("f.parquet", 10, **columns)
    both.copy_to_duck("model", pa.table(columns))
    pruned = 0
    for _ in range(40):
        n, operator = chance.randrange(-50, 50), chance.choice(["=", "<", "<=", ">", ">=", "<>"])
        name, constant = chance.choice(
            [("n", n), ("s", f"chr({150 + 2 * n})"), ("f", n), ("u", 2**31 + n)]
        )
        sides = chance.sample([name, str(constant)], 2)
        query = f"SELECT count(*), sum({chance.choice('nu')}) FROM {{}} WHERE "
        query += f" {operator} ".join(sides)
        ours = both.con.sql(query.format("'f.parquet'")).to_pylist()
        assert [tuple(ours[0].values())] == both.duck.execute(query.format("model")).fetchall()
        pruned += both.con.last_metrics.row_groups_pruned
    assert pruned > 50


def test_a_changed_file_is_read_anew(con):
    for round in range(4):
        write("f.parquet", **{f"c{round}": [round]})
        assert con.sql("FROM 'f.parquet'").to_pylist() == [{f"c{round}": round}]


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.mark.parametrize("ending", PACKERS)
def test_compressed_files(con, ending):
    pack = PACKERS[ending]
    data = pack(b"a\n1\n") + pack("".join(f"{n}\n" for n in range(2, 1001)).encode())
    for name in (f"f.csv.{ending}", "misnamed.csv"):
        Path(name).write_bytes(data)
        assert values(con, f"SELECT sum(a) FROM '{name}'") == [500_500]
        Path(name).write_bytes(data[:-20])
        with pytest.raises(errors.CorruptFileError, match=name):
            con.sql(f"SELECT sum(a) FROM '{name}'")


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_pipe_can_be_named_twice(con, format):
    con.sql(f"COPY (FROM range(3) r(a)) TO 'f.{format}'")
    os.mkfifo("pipe")
    data = Path(f"f.{format}").read_bytes()
    threading.Thread(target=Path("pipe").write_bytes, args=(data,), daemon=True).start()
    call = f"read_{format}('pipe'"
    assert values(con, f"SELECT count(*) FROM {call}) a, {call}, filename = true) b") == [9]


def test_damaged_parquet_is_blamed(con):
    write("f.parquet", x=list(range(500)), l=[[n] for n in range(500)])
    data, chance = Path("f.parquet").read_bytes(), random.Random(0)
    failures = []
    for _ in range(30):
        at = chance.randrange(len(data) - 8)
        Path("f.parquet").write_bytes(data[:at] + chance.randbytes(8) + data[at + 8 :])
        for column in "xl":
            try:
                con.sql(f"SELECT {column} FROM 'f.parquet'")
            except nunatak.Error as error:
                failures.append(error)
    assert failures
    assert [error for error in failures if isinstance(error, errors.InternalError)] == []


def test_iceberg_scan(duck_iceberg, con):
    with nunatak.connect("lake") as lake:
        lake.sql("CREATE TABLE t AS SELECT 1 x; INSERT INTO t VALUES (2)")
        first = lake.sql("FROM t.snapshots ORDER BY parent_id NULLS FIRST").to_pylist()[0]
    [folder] = (path.parent for path in Path("lake").rglob("metadata"))
    newest = max(folder.glob("metadata/*.metadata.json"))
    query = "SELECT sum(x) FROM iceberg_scan('{}'{})"
    for options in ("", f", snapshot_from_id = {first['snapshot_id']}"):
        [(expected,)] = duck_iceberg.execute(query.format(newest, options)).fetchall()
        assert values(con, query.format(newest, options)) == [expected]
    by_time = query.format(folder, ", snapshot_from_timestamp = ?")
    assert values(con, by_time, [first["committed_at"]]) == [1]
    folder.rename("moved")
    assert values(con, query.format("moved", ", allow_moved_paths = true")) == [3]


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("'absent.parquet'", errors.StorageError, "absent.parquet: the file is missing"),
        ("'absent.csv'", errors.StorageError, "absent.csv: the file is missing"),
        ("'*.csv'", errors.StorageError, r"No csv file matches \*.csv"),
        ("'f.txt'", errors.BindError, "does not tell the file's format"),
        ("read_csv('')", errors.BindError, "cannot be empty"),
        ("read_csv(NULL)", errors.BindError, "takes a path"),
        ("read_csv([])", errors.BindError, "takes a path"),
        ("read_csv('a', 'b')", errors.BindError, "takes a path"),
        ("read_parquet('f.parquet', filenam = 1)", errors.BindError, 'mean "filename"'),
        ("read_parquet('f.parquet', filename = 1, filename = 0)", errors.BindError, "twice"),
        ("read_parquet('f.parquet', union_by_name = 7)", errors.BindError, "true or false"),
        ("read_parquet('f.parquet', filename = 'x')", errors.BindError, 'has a column "x"'),
        ("read_parquet('f.parquet', hive_types = {'k': INT})", errors.BindError, "no partition"),
        ("read_parqet('f.parquet')", errors.NotSupportedError, 'mean "read_parquet"'),
        ("iceberg_scan('.', mode = 'x')", errors.BindError, 'no option "mode"'),
        ("'s3://b/f.csv?s3_secret_access_key=k'", errors.NotSupportedError, "properties"),
        ("read_csv('s3://b/f?s3_secret_access_key=k')", errors.NotSupportedError, "properties"),
    ],
)
def test_mistakes(con, source, error, message):
    write("f.parquet", x=[1])
    with pytest.raises(error, match=message) as caught:
        con.sql(f"FROM {source}")
    assert "key=k" not in str(caught.value)


def test_without_external_access_no_file_is_named(con):
    write("f.parquet", x=[1])
    con.sql("CREATE TABLE t (x INT); CREATE TEMP VIEW v AS FROM 'f.parquet'")
    assert values(con, "FROM v") == values(con, "FROM 'f.parquet'") == [1]
    con.sql("SET enable_external_access = false")
    for sql in (
        "FROM v",
        "FROM 'f.parquet'",
        'FROM "f.parquet"',
        "DESCRIBE 'f.parquet'",
        "FROM read_csv('*')",
        "FROM iceberg_scan('.')",
        "COPY t FROM 'f.parquet'",
        "COPY t TO 'out.csv'",
    ):
        with pytest.raises(nunatak.ProgrammingError, match="enable_external_access is off"):
            con.sql(sql)
    assert os.listdir() == ["f.parquet"]


def test_a_view_of_the_catalog_reads_no_files(con):
    write("f.parquet", x=[1])
    for source in ("'f.parquet'", '"f.parquet"', "read_parquet('f.parquet')"):
        with pytest.raises(errors.BindError, match="cannot read files"):
            con.sql(f"CREATE VIEW v AS FROM {source}")


def test_a_statement_that_starts_over_still_has_its_pipe(con):
    os.mkfifo("pipe")
    data = b"code\n" + b"1234567\n" * 600_000 + b"007\n"
    threading.Thread(target=Path("pipe").write_bytes, args=(data,), daemon=True).start()
    con.sql("COPY (FROM read_csv('pipe')) TO 'f.parquet'")
    assert con.sql("SELECT min(code) m, count(*) n FROM 'f.parquet'").to_pylist() == [
        {"m": "007", "n": 600_001}
    ]
