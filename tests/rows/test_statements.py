"""DELETE, UPDATE and MERGE mean what they mean in DuckDB, and other engines read the result."""

import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import nunatak
from support import duck as oracle
from support.changes import COPY, MERGE, MODES, assert_true_totals, properties, rows, summary

TARGET = """
    SELECT range AS id, nullif(range % 5, 0)::INTEGER AS n, 'k' || (range % 3) AS k
    FROM range({}, {})"""
SOURCE = "CREATE TABLE s AS SELECT range * 3 AS id, range::INTEGER AS n, 'k9' AS k FROM range(20)"
ON = "MERGE INTO t USING s ON t.id = s.id"

STATEMENTS = [
    "DELETE FROM t WHERE n > 2",
    "DELETE FROM t WHERE NOT (n > 2)",
    "DELETE FROM t WHERE id < 10 + 10",
    "DELETE FROM t WHERE NULL",
    "DELETE FROM t",
    "TRUNCATE TABLE t",
    "DELETE FROM t AS x WHERE x.id IN (SELECT id FROM s) OR n IS NULL",
    "DELETE FROM t WHERE id > (SELECT avg(id) FROM t)",
    "DELETE FROM t USING s, range(3) r WHERE t.id = s.id + r.range AND t.n < 3",
    "DELETE FROM t USING s WHERE t.n = s.n % 2 AND t.id NOT IN (SELECT id FROM s)",
    "WITH c AS (SELECT id FROM s WHERE n > 4) DELETE FROM t USING c WHERE t.id = c.id",
    "UPDATE t SET n = n + 1, k = 'moved' WHERE id % 2 = 0",
    "UPDATE t SET n = id, id = n",
    "UPDATE t SET (n, k) = (DEFAULT, k || '!') WHERE n <> 1",
    "UPDATE t SET n = CASE WHEN n IS DISTINCT FROM 2 THEN 7.6 END WHERE id > 30",
    "UPDATE t SET k = n IS NOT DISTINCT FROM 2",
    "UPDATE t SET n = (SELECT max(s.n) FROM s WHERE s.id < t.id)",
    "UPDATE t x SET n = s.n FROM s WHERE x.id = s.id",
    "UPDATE t SET n = 1 FROM s JOIN s AS u USING (id) WHERE t.k = 'k' || s.n",
    f"{ON} WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *",
    f"{ON} WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT",
    f"{ON} WHEN MATCHED THEN DELETE",
    f"{ON} WHEN NOT MATCHED BY TARGET AND s.n > 15 THEN INSERT (k, id) VALUES ('new', s.id)",
    f"{ON} AND t.n > 2 WHEN NOT MATCHED THEN INSERT VALUES (id + 100, DEFAULT, k)",
    f"{ON} WHEN NOT MATCHED BY SOURCE THEN DELETE",
    f"{ON} WHEN MATCHED AND t.n = 1 THEN DO NOTHING WHEN MATCHED THEN UPDATE SET k = s.k",
    f"""{ON} WHEN MATCHED AND CASE WHEN t.n > 2 THEN true END THEN DELETE
        WHEN MATCHED AND s.n > 5 THEN UPDATE SET n = CASE WHEN s.n > 9 THEN s.n ELSE 0 END
        WHEN NOT MATCHED AND s.n = 19 THEN INSERT DEFAULT VALUES
        WHEN NOT MATCHED THEN INSERT (id) VALUES (-s.id)
        WHEN NOT MATCHED BY SOURCE AND t.n = 1 THEN UPDATE SET k = 'stale'
        WHEN NOT MATCHED BY SOURCE AND t.n IS NULL THEN DELETE""",
    f"{ON} WHEN MATCHED AND t.n IN (SELECT n FROM s WHERE n < 3) THEN DELETE",
    """MERGE INTO t USING (SELECT 'x' AS k, range * 7 AS id FROM range(9)) USING (id)
        WHEN MATCHED THEN UPDATE BY NAME WHEN NOT MATCHED THEN INSERT BY NAME""",
    """MERGE INTO t AS a USING (VALUES ('k1', 8), (NULL, 9), ('k7', 10)) b(k, n) ON a.k = b.k
        WHEN MATCHED THEN UPDATE SET n = b.n WHEN NOT MATCHED THEN INSERT (n) VALUES (b.n)""",
    """WITH c AS (FROM t WHERE id > 34) MERGE INTO t USING c ON t.id = c.id + 2
        WHEN MATCHED THEN UPDATE SET n = c.n WHEN NOT MATCHED THEN INSERT *""",
    "MERGE INTO t USING (SELECT 5 AS x) ON id < x WHEN MATCHED THEN UPDATE SET n = x",
    """MERGE INTO t USING (FROM s WHERE false) e ON t.id = e.id WHEN NOT MATCHED THEN INSERT *
        WHEN NOT MATCHED BY SOURCE AND id > 3 THEN DELETE""",
]


def fill(con, duck, clauses):
    con.sql(f"CREATE TABLE t {clauses} AS {TARGET.format(0, 20)}")
    duck.execute(f"CREATE TABLE t AS {TARGET.format(0, 20)}")
    for sql in (f"INSERT INTO t {TARGET.format(20, 40)}", SOURCE):
        con.sql(sql)
        duck.execute(sql)


def change(con, duck, sql):
    assert rows(con, sql) == duck.execute(sql).fetchall(), sql
    oracle.assert_same(con, duck, "FROM t")


@pytest.mark.parametrize(("version", "mode"), [(2, COPY), (3, MERGE)])
def test_each_statement_agrees_with_duckdb(con, duck, version, mode):
    fill(con, duck, properties(version, mode))
    for sql in STATEMENTS:
        con.sql("BEGIN")
        duck.execute("BEGIN")
        change(con, duck, sql)
        con.sql("ROLLBACK")
        duck.execute("ROLLBACK")


@pytest.mark.parametrize(("version", "mode"), [(1, MERGE), *MODES])
@pytest.mark.parametrize("layout", ["", "PARTITIONED BY (k, bucket(2, id)) SORTED BY (n)"])
def test_other_engines_read_a_run_of_changes(lake, con, duck_iceberg, version, mode, layout):
    fill(con, duck_iceberg, f"{layout} {properties(version, mode)}")
    choose = random.Random(f"{version}{mode}{layout}")
    for step in range(6):
        test = f"t.id % {choose.randint(3, 7)} = {choose.randint(0, 2)}"
        statements = [
            f"DELETE FROM t WHERE {test}",
            f"UPDATE t SET n = {step}, k = 'k{step}' WHERE {test}",
            f"{ON} WHEN MATCHED AND {test} THEN DELETE WHEN MATCHED THEN UPDATE SET n = t.n + 1 "
            "WHEN NOT MATCHED THEN INSERT *",
        ]
        change(con, duck_iceberg, statements[step % 3])
    assert_true_totals(lake)
    oracle.assert_answer(con.sql("FROM t"), duck_iceberg, f"FROM {lake.duck_scan()}")
    oracle.assert_answer(lake.theirs().scan().to_arrow(), duck_iceberg, "FROM t")


@pytest.mark.parametrize("mode", [COPY, MERGE])
def test_a_delete_of_whole_files_reads_none(lake, con, duck, mode):
    fill(con, duck, f"PARTITIONED BY (k) {properties(2, mode)}")
    for file in lake.data_files():
        if file.partition[0] == "k1":
            with open(file.file_path.removeprefix("file://"), "w") as spoilt:
                spoilt.write("not Parquet")
    change(con, duck, "DELETE FROM t WHERE k = 'k' || 1")
    assert (summary(lake)["operation"], summary(lake)["total-delete-files"]) == ("delete", "0")


@pytest.mark.parametrize("version", [2, 3])
def test_a_file_keeps_one_delete_with_all_its_rows_until_it_goes(lake, con, duck, version):
    fill(con, duck, properties(version, MERGE))
    for id in (1, 2, 21):
        change(con, duck, f"DELETE FROM t WHERE id = {id}")
    found = summary(lake)
    assert (found["total-delete-files"], found["total-position-deletes"]) == ("2", "3")
    assert ("added-dvs" if version == 3 else "added-position-delete-files") in found
    change(con, duck, "DELETE FROM t WHERE id < 20")
    assert summary(lake)["total-delete-files"] == "1"


@pytest.mark.parametrize("key", ["id", "'key ' || (1000 + id)", "DATE '2020-01-01' + id::INT"])
def test_merge_reads_only_the_files_of_the_sources_keys(con, key):
    select = f"SELECT {key} AS key, 0 AS n FROM range({{}}, {{}}, {{}}) r(id)"
    con.sql(f"CREATE TABLE t AS {select.format(0, 10, 1)}")
    for start in (10, 20, 30):
        con.sql(f"INSERT INTO t {select.format(start, start + 10, 1)}")
    merge = "MERGE INTO t USING ({}) s USING (key) WHEN MATCHED THEN UPDATE SET n = 1"
    con.sql(merge.format(select.format(5, 70, 30)) + " WHEN NOT MATCHED THEN INSERT *")
    assert con.last_metrics.files_read == 2
    assert rows(con, "SELECT count(*), sum(n)::INT FROM t") == [(41, 2)]


@pytest.mark.parametrize(
    "clause", ["THEN UPDATE SET n = 1", "AND s.n = 1 THEN DELETE", "THEN DO NOTHING"]
)
def test_two_source_rows_for_one_target_row_are_an_error(lake, con, duck, clause):
    fill(con, duck, "")
    before = lake.files()
    with pytest.raises(nunatak.DataError, match="Several rows of the source"):
        con.sql(f"MERGE INTO t USING s ON t.id = s.n // 2 WHEN MATCHED {clause}")
    assert lake.files() == before


@pytest.mark.parametrize("mode", [COPY, MERGE])
def test_volatile_and_one_shot_sources_are_evaluated_once(con, mode):
    con.sql(f"CREATE TABLE t {properties(2, mode)} AS SELECT range AS id, 0 AS n FROM range(500)")
    [(updated,)] = rows(con, "UPDATE t SET n = 1 WHERE random() < 0.5")
    assert rows(con, "SELECT count(DISTINCT id), count(*), sum(n)::INT FROM t") == [
        (500, 500, updated)
    ]
    con.sql(
        "MERGE INTO t USING (SELECT 250 + (random() * 500)::INT AS id FROM range(1)) s USING (id) "
        "WHEN MATCHED THEN UPDATE SET n = 7 WHEN NOT MATCHED THEN INSERT VALUES (id, 7)"
    )
    assert rows(con, "SELECT count(*) - count(DISTINCT id), count_if(n = 7)::INT FROM t") == [
        (0, 1)
    ]
    con.register("once", pa.table({"id": [1, 900], "n": [8, 8]}).to_reader())
    con.sql(
        "MERGE INTO t USING once USING (id) WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT"
    )
    assert rows(con, "SELECT id FROM t WHERE n = 8 ORDER BY id") == [(1,), (900,)]


@pytest.mark.parametrize("mode", [COPY, MERGE])
def test_rows_keep_their_ids(lake, con, duck_iceberg, mode):
    con.sql(f"CREATE TABLE t {properties(3, mode)} AS SELECT range AS id, 0 AS n FROM range(4)")
    con.sql("DELETE FROM t WHERE id = 0; UPDATE t SET n = 1 WHERE id = 2")
    con.sql(
        "MERGE INTO t USING (VALUES (3, 2), (9, 2)) s(id, n) USING (id) "
        "WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT"
    )
    lineage = "SELECT id, _row_id, _last_updated_sequence_number FROM {} ORDER BY id"
    *old, (_, new_id, number) = found = rows(con, lineage.format("t"))
    assert old == [(1, 1, 1), (2, 2, 3), (3, 3, 4)]
    assert (3 < new_id < lake.metadata().next_row_id, number) == (True, 4)
    assert duck_iceberg.sql(lineage.format(lake.duck_scan())).fetchall() == found


def test_a_clause_is_evaluated_only_for_its_own_rows(con):
    con.sql("CREATE TABLE t (id INT, k TEXT) AS VALUES (1, '10'), (2, 'x')")
    con.sql(
        "MERGE INTO t USING (VALUES (1, '1'), (2, '2'), (3, 'y')) s(id, k) USING (id) "
        "WHEN MATCHED AND s.k::INT = 1 THEN UPDATE SET id = t.k::INT WHEN MATCHED THEN DELETE "
        "WHEN NOT MATCHED THEN INSERT"
    )
    assert rows(con) == [(3, "y"), (10, "10")]


@pytest.mark.parametrize("mode", [COPY, MERGE])
def test_a_merge_larger_than_memory(lake, mode):
    select = "SELECT range AS id, md5(range::TEXT) || '{}' AS k FROM range({}, {})"
    with nunatak.connect(lake.folder, memory_limit="32MB", cache_size=0, threads=2) as con:
        con.sql(f"CREATE TABLE t {properties(3, mode)} AS {select.format('old', 0, 400_000)}")
        con.sql(
            f"MERGE INTO t USING ({select.format('new', 100_000, 500_000)}) s USING (id) "
            "WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT"
        )
        counts = "SELECT count(*), sum(id)::BIGINT, count_if(k LIKE '%new')::INT FROM t"
        assert rows(con, counts) == [(500_000, 499_999 * 250_000, 400_000)]


def test_columns_named_like_hidden_ones_are_ordinary(con):
    select = "SELECT range AS _pos, 'f' AS _file, 7 AS _row_id, 0 AS _address FROM range(3)"
    con.sql(f"CREATE TABLE t {properties(3, COPY)} AS {select}")
    con.sql("UPDATE t SET _pos = 9, _row_id = 8 WHERE _pos = 1")
    assert rows(con) == [(0, "f", 7, 0), (2, "f", 7, 0), (9, "f", 8, 0)]


def test_fields_of_structs_defaults_and_nested_values(con):
    con.sql(
        "CREATE TABLE t (id INT, s STRUCT(a INT, b STRUCT(c TEXT, d INT)), l INT[], "
        "x INT DEFAULT 5, u UUID);"
        " INSERT INTO t VALUES (1, {a: 1, b: {c: 'c', d: 2}}, [1], 0, uuid()), "
        "(2, NULL, NULL, 0, NULL)"
    )
    con.sql("UPDATE t SET t.s.b.d = id * 10, s.a = NULL, x = DEFAULT, l = [id, NULL] WHERE id = 1")
    con.sql(
        "MERGE INTO t USING range(2, 4) ON id = range WHEN MATCHED THEN UPDATE SET l = [] "
        "WHEN NOT MATCHED THEN INSERT (id) VALUES (range)"
    )
    assert rows(con, "SELECT id, s, l, x, u IS NULL FROM t ORDER BY id") == [
        (1, {"a": None, "b": {"c": "c", "d": 10}}, [1, None], 5, False),
        (2, None, [], 0, True),
        (3, None, None, 5, True),
    ]


def test_parameters_executemany_explain_and_sparks_dialect(lake, con):
    con.sql("CREATE TABLE t AS SELECT range AS id, 'a' AS k FROM range(4)")
    con.sql("DELETE FROM t WHERE id = ?", [0])
    assert "Scan" in str(con.explain("DELETE FROM t WHERE id = 1"))
    with nunatak.dbapi.connect(lake.folder) as other:
        cursor = other.cursor()
        cursor.executemany("UPDATE t SET k = ? WHERE id = ?", [("b", 1), ("c", 2), ("d", 9)])
        assert cursor.rowcount == 2
        other.commit()
    con.sql("SET dialect = spark")
    con.sql(
        'MERGE INTO `t` USING (SELECT 3 AS id, "d" AS k) AS s ON t.id <=> s.id '
        "WHEN MATCHED THEN UPDATE SET t.k = nvl(s.k, 'x')"
    )
    assert rows(con, "SELECT * FROM t ORDER BY id") == [(1, "b"), (2, "c"), (3, "d")]


@pytest.mark.parametrize(
    ("sql", "error", "message"),
    [
        ("UPDATE t SET id = NULL WHERE id = 2", nunatak.IntegrityError, "NOT NULL"),
        ("UPDATE t SET id = k", nunatak.DataError, "a"),
        ("UPDATE t SET id = [1]", nunatak.BindError, '"id" cannot take'),
        ("UPDATE t SET id = 1, ID = 2", nunatak.BindError, "more than one value"),
        ("UPDATE t SET _pos = 1", nunatak.ColumnNotFoundError, "_pos"),
        ("UPDATE t SET k.x = 1", nunatak.BindError, "not a struct"),
        ("UPDATE t SET id = max(id)", nunatak.BindError, "SET"),
        ("UPDATE t SET id = 1 RETURNING id", nunatak.NotSupportedError, "RETURNING"),
        ("DELETE FROM t WHERE id = 1 LIMIT 1", nunatak.ParseError, "end of the statement"),
        ("DELETE FROM t USING t u ORDER BY 1", nunatak.ParseError, "only tables and joins"),
        ("DELETE FROM t USING", nunatak.ParseError, "a table"),
        ("DELETE FROM t.branch_x", nunatak.SnapshotNotFoundError, 'no branch "x"'),
        ("MERGE INTO t USING t s USING (id)", nunatak.ParseError, "WHEN"),
        ("MERGE INTO t USING t s WHEN MATCHED THEN DELETE", nunatak.ParseError, "ON or USING"),
        (
            "MERGE INTO t USING t s USING (id) WHEN MATCHED THEN INSERT",
            nunatak.ParseError,
            "UPDATE",
        ),
        (
            "MERGE INTO t USING t s USING (id) WHEN MATCHED THEN DELETE WHEN MATCHED THEN UPDATE",
            nunatak.ParseError,
            "only the last",
        ),
        (
            "MERGE INTO t USING t s USING (id) WHEN MATCHED AND s.id = 2 THEN ERROR 'id ' || s.id",
            nunatak.DataError,
            "id 2",
        ),
        (
            "MERGE INTO t USING range(9) ON id = range WHEN NOT MATCHED THEN INSERT *",
            nunatak.ColumnNotFoundError,
            'source has no column "id"',
        ),
        (
            "MERGE INTO t USING range(9) ON id = range WHEN NOT MATCHED THEN INSERT (k) VALUES (1)",
            nunatak.IntegrityError,
            "NOT NULL",
        ),
    ],
)
def test_a_bad_statement_changes_nothing(lake, con, sql, error, message):
    con.sql("CREATE TABLE t (id INT NOT NULL, k TEXT) AS VALUES (1, 'a'), (2, 'b')")
    before = lake.files()
    with pytest.raises(error, match=message):
        con.sql(sql)
    assert lake.files() == before


def test_mangled_statements_parse_or_fail_cleanly():
    from nunatak_sql.parse.statements import parse_script

    choose, parsed = random.Random(0), 0
    extra = ["INSERT OVERWRITE t PARTITION ( a = 1 , b ) VALUES ( 1 ) ON CONFLICT DO NOTHING"]
    for _ in range(1500):
        words = choose.choice(STATEMENTS + extra * 5).split()
        at = choose.randrange(len(words))
        words[at : at + choose.choice([0, 1, 2, 99])] = choose.sample(words, choose.randint(0, 1))
        try:
            parsed += len(parse_script(" ".join(words)).statements)
        except (nunatak.ParseError, nunatak.NotSupportedError):
            continue
    assert parsed > 50


@pytest.mark.parametrize(
    ("stored", "given"),
    [
        ("{}::INT", "{}::BIGINT + 0"),
        ("{} * 10000000000", "{}::HUGEINT * 10000000000"),
        ("{}::DECIMAL(9, 2)", "{}::INT"),
        ("to_timestamp({})", "to_timestamp({})"),
        ("md5({}::TEXT)::UUID", "md5({}::TEXT)::UUID"),
        ("encode('é' || {})", "encode('é' || {})"),
        ("{}::DOUBLE", "{}::FLOAT"),
    ],
)
def test_pruning_by_keys_loses_no_match(con, stored, given):
    con.sql(f"CREATE TABLE t AS SELECT {stored.format('range')} AS k FROM range(3000)")
    merge = "MERGE INTO t USING (SELECT {} AS k FROM range({})) USING (k) WHEN MATCHED THEN DELETE"
    for keys, deleted in (("1, 4", 3), ("500, 3500", 2500)):  # listed, then only bounded
        assert rows(con, merge.format(given.format("range"), keys)) == [(deleted,)]


def test_a_rewritten_file_keeps_the_order_of_its_rows(tmp_path):
    """Or the bounds of its row groups would no longer prune."""
    with nunatak.connect(tmp_path, threads=4) as con:
        con.sql("""CREATE TABLE t (id BIGINT) TBLPROPERTIES (
            'write.parquet.row-group-limit' = '50000',
            'write.parquet.compression-codec' = 'uncompressed')""")
        con.write("t", pa.table({"id": np.arange(2_000_000)}))
        con.sql("DELETE FROM t WHERE id % 1000 = 0")
        ((path,),) = con.sql("SELECT list(file_path) FROM t.files")[0].to_pylist()
    ids = pq.read_table(path.removeprefix("file://"))["id"].to_numpy()
    assert np.array_equal(ids, np.flatnonzero(np.arange(2_000_000) % 1000))
