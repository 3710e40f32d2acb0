"""Top-k searches give what the plain plan, DuckDB and NumPy give."""

import random
import threading
from unittest import mock

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.orc
import pytest

import nunatak
from nunatak.execution.nearest import candidates, search
from nunatak.scan import blocks
from support.handmade import Handmade, column, list_of, stored, tuples

MEASURES = ("distance", "inner_product", "negative_inner_product", "cosine_distance")
MEASURES += ("cosine_similarity", "l1_distance")
ORDERS = ("", "DESC", "NULLS FIRST", "DESC NULLS FIRST")
FILTERS = ("true", "kind = 1", "name LIKE '%7%'", "id > 150", "v IS NOT NULL", "id < 0")
FILTERS += ("kind IN (SELECT kind FROM q WHERE id < 2)",)
SCHEMA = pa.schema(
    [
        stored(1, "id", pa.int64()),
        stored(2, "kind", pa.int64()),
        stored(3, "name", pa.string()),
        stored(4, "v", pa.list_(stored(5, "element", pa.float32()))),
    ]
)
NEAREST = "SELECT id FROM t ORDER BY v <-> [1, 2, 3]::FLOAT[] LIMIT 3"


def rows_of(vectors, first=0):
    ids = range(first, first + len(vectors))
    return pa.table([ids, [i % 3 for i in ids], [f"n{i}" for i in ids], vectors], schema=SCHEMA)


def table_in(folder):
    types = "long", "long", "string", list_of(5, "float")
    return Handmade(folder, *map(column, range(1, 5), SCHEMA.names, types))


def some_vectors(dice, count):
    """Small whole numbers, so that many distances tie and every order of summing is exact."""
    odd = [None, None, [0, 0, 0], [float("nan"), 1, 1], [float("inf"), 1, 1]]
    return [
        dice.choice(odd) if dice.random() < 0.06 else [dice.randint(-4, 4) for _ in range(3)]
        for _ in range(count)
    ]


def plainly(con, sql, parameters=None):
    with mock.patch.object(con._session._state.engine, "disabled_rules", {"search_nearest"}):
        return con.sql(sql, parameters)


def is_searched(con, sql):
    return "top-k search" in str(con.explain(sql, analyze=True))


def check(con, sql, duck=None):
    found = repr(tuples(con.sql(sql)))
    assert found == repr(tuples(plainly(con, sql))), sql
    if duck:
        assert found == repr(duck.execute(sql).fetchall()), sql


@pytest.fixture
def messy(tmp_path, duck, monkeypatch):
    """`t` has deletes of each kind and an ORC file. `q` holds queries."""
    monkeypatch.setattr(blocks, "_MOST_BLOCK_ROWS", 13)
    monkeypatch.setattr(candidates, "_PAIRS_AT_ONCE", 8)
    monkeypatch.setattr(search, "_MOST_QUERIES", 4)
    dice, table = random.Random(1), table_in(tmp_path)
    parts = [rows_of(some_vectors(dice, 61), 61 * number) for number in range(4)]
    first, second = (table.add(part, write={"row_group_size": 25}) for part in parts[:2])
    table.add(parts[2], sequence_number=3)
    pyarrow.orc.write_table(parts[3], tmp_path / "rows.orc")
    table.list_file(tmp_path / "rows.orc", record_count=61)
    table.delete_positions([(first, position) for position in range(0, 61, 4)])
    table.delete_by_vectors({second: range(0, 61, 3)})
    gone = {*range(0, 61, 4), *range(61, 122, 3)}
    everything = pa.concat_tables(parts)
    queries = rows_of([*some_vectors(dice, 7), None, [1, 1, 1], [1, 1, 1]])
    with nunatak.connect(threads=2) as con:
        con.register_iceberg("by_position", table.commit())
        table.delete_equal(rows_of([None] * 20, 100).select(["id"]), [1])
        con.register_iceberg("t", table.commit())
        con.register("q", queries)
        duck.register("q", queries)
        for name, deleted in (("by_position", gone), ("t", gone | {*range(100, 120)})):
            duck.register(name, everything.filter([i not in deleted for i in range(244)]))
        yield con


def test_one_vector(messy, duck):
    dice = random.Random(2)
    for _ in range(24):
        measure, vector = dice.choice(MEASURES), [dice.randint(-3, 3) for _ in range(3)]
        v = dice.choice(["v", "v", "v::FLOAT[3]", "v::DOUBLE[]"])
        rest = (
            f"FROM {dice.choice(['t', 'by_position'])} WHERE {dice.choice(FILTERS)} "
            f"ORDER BY d {dice.choice(ORDERS)}"
        )
        limit = f"LIMIT {dice.choice([1, 5, 30, 300])} OFFSET {dice.choice([0, 0, 4])}"
        distance = f"list_{measure}({v}, {vector}::FLOAT[]) AS d"
        sql = f"SELECT id, name, v, {distance} {rest}, name DESC {limit}"
        # DuckDB has no L1, rounds cosines in its own way, and trips over a NULL cast to an array.
        check(messy, sql, duck if measure in MEASURES[:3] and "[3]" not in v else None)
        check(messy, f"SELECT {distance} {rest} {limit}")


@pytest.mark.parametrize("source", ["t", "by_position", "(SELECT DISTINCT * FROM t)"])
def test_lateral(messy, duck, source):
    dice = random.Random(source)
    for test in ("true", "s.id > 99", "s.id <> q.id", "s.kind = q.kind", "s.id < 30 * q.id"):
        measure = dice.choice(MEASURES[:3])
        inner = (
            f"SELECT s.id, s.name, list_{measure}(s.v, q.v) AS d FROM {source} AS s WHERE {test} "
            f"ORDER BY d {dice.choice(ORDERS)}, s.id LIMIT 3 OFFSET {dice.choice([0, 2])}"
        )
        join = dice.choice([", LATERAL ({}) n", " LEFT JOIN LATERAL ({}) n ON true"])
        sql = f"SELECT q.id, n.* FROM q{join.format(inner)} ORDER BY 1, 2"
        check(messy, sql, duck)
        assert is_searched(messy, sql), sql


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id FROM t ORDER BY v <-> (SELECT v FROM q WHERE id = 8), id LIMIT 4",
        "SELECT t.id, q.id FROM t JOIN q USING (kind) ORDER BY t.v <-> [1, 0, 2], 1, 2 LIMIT 9",
        "SELECT id FROM t WHERE v <-> [1, 0, 2] > 3 ORDER BY v <-> [1, 0, 2], id LIMIT 9",
        "SELECT q.id, (SELECT id FROM t ORDER BY t.v <-> q.v, id LIMIT 1) FROM q ORDER BY 1",
        "SELECT q.id, t.id FROM q, t WHERE q.v IS NOT NULL "
        "QUALIFY rank() OVER (PARTITION BY q.kind ORDER BY t.v <-> q.v) <= 2 ORDER BY 1, 2",
    ],
)
def test_other_spellings(messy, duck, sql):
    check(messy, sql, duck)
    assert is_searched(messy, sql)


@pytest.mark.parametrize(
    "key",
    [
        "1 - list_cosine_similarity(v, {})",
        "1e0 - (v <=> {})",
        "-list_inner_product(v, {})",
        "(v <-> {}) * -1",
        "(v <-> {})::DOUBLE",
    ],
)
def test_keys_that_keep_or_reverse_the_order(messy, key):
    for order in ORDERS:
        score = key.format("[1, -2, 3]::FLOAT[]")
        sql = f"SELECT id, {score} AS d FROM t ORDER BY d {order}, id DESC LIMIT 20"
        check(messy, sql)
    assert is_searched(messy, sql)
    inner = f"SELECT id FROM t ORDER BY {key.format('q.v')}, id LIMIT 2"
    check(messy, f"SELECT q.id, n.id FROM q, LATERAL ({inner}) n ORDER BY 1, 2")


def test_ties_that_a_subtraction_makes_are_kept(con):
    con.sql("CREATE TABLE t AS SELECT i AS id, [i * 1e-12, 0]::FLOAT[2] AS v FROM range(99) r(i)")
    sql = "SELECT id FROM t ORDER BY 1 - (v <-> [0, 0]::FLOAT[2]), id LIMIT 2"
    assert tuples(con.sql(sql)) == [(0,), (1,)]
    con.sql("UPDATE t SET v = [v[1], 1]")
    sql = "SELECT id FROM t ORDER BY 1 - array_cosine_similarity(v, [1, 0]::FLOAT[2]), id LIMIT 2"
    assert tuples(con.sql(sql)) == [(0,), (1,)]


def test_too_many_ties_still_give_the_answer(messy, duck, monkeypatch):
    monkeypatch.setattr(search, "_MOST_BYTES", 1000)
    check(messy, "SELECT id FROM t ORDER BY list_inner_product(v, [0, 0, 0]), id LIMIT 3", duck)
    inner = "SELECT id FROM t WHERE t.id <> q.id ORDER BY t.v <-> q.v, id LIMIT 2"
    check(messy, f"SELECT q.id, n.id FROM q, LATERAL ({inner}) n ORDER BY 1, 2", duck)


@pytest.mark.parametrize("element", ["FLOAT", "DOUBLE", "BIGINT"])
def test_agrees_with_numpy(con, element):
    random = np.random.default_rng(3)
    matrix, query = random.normal(size=(3000, 37)) * 100, random.normal(size=37) * 100
    matrix = matrix.astype({"FLOAT": "f4", "DOUBLE": "f8", "BIGINT": "i8"}[element])
    vectors = pa.FixedSizeListArray.from_arrays(matrix.ravel(), 37)
    con.register("given", pa.table({"id": range(3000), "v": vectors}))
    con.sql(f"CREATE TABLE t (id BIGINT, v {element}[37]); INSERT INTO t FROM given")
    products = matrix @ query
    for order, scores in {
        "array_distance(v, ?)": np.linalg.norm(matrix - query, axis=1),
        "array_l1_distance(?, v)": np.abs(matrix - query).sum(1),
        "array_inner_product(v, ?) DESC": -products,
        "v <=> ?": -products / np.linalg.norm(matrix, axis=1),
    }.items():
        found = con.sql(f"SELECT id FROM t ORDER BY {order} LIMIT 10", [query])
        assert found["id"].to_pylist() == np.argsort(scores)[:10].tolist()


@pytest.mark.parametrize(
    ("centre", "spread"), [(1, 1e-7), (1e6, 1e-3), (0, 1e-22), (0, 1e-8), (0, 1e18), (0, 1e200)]
)
def test_rounding_loses_no_winner(con, centre, spread):
    matrix = centre + spread * np.random.default_rng(4).normal(size=(400, 19))
    con.register("given", pa.table({"id": range(400), "v": matrix.tolist()}))
    con.sql("CREATE TABLE t AS FROM given")
    for measure in ("distance", "l1_distance", "inner_product", "cosine_distance"):
        for type in ("DOUBLE[]", "FLOAT[]")[: 1 if spread > 1e30 else 2]:
            distance = f"list_{measure}(v::{type}, ?::{type})"
            sql, query = f"SELECT id FROM t ORDER BY {distance}, id LIMIT 5", [matrix[7].tolist()]
            assert con.sql(sql, query) == plainly(con, sql, query), sql


@pytest.mark.parametrize(
    ("bad", "message"), [([9, 9], "equally long"), ([], "equally long"), ([9, None, 9], "NULL")]
)
def test_a_bad_vector_fails_unless_it_is_left_out(tmp_path, bad, message):
    table = table_in(tmp_path)
    path = table.add(rows_of([[1, 2, 3]] * 20 + [bad]))
    lateral = "SELECT * FROM t q, LATERAL (SELECT id FROM t ORDER BY t.v <-> q.v LIMIT 1)"
    with table.connect() as con:
        for sql in (NEAREST, lateral):
            with pytest.raises(nunatak.DataError, match=message):
                con.sql(sql)
        assert len(con.sql(NEAREST.replace("ORDER", "WHERE name <> 'n20' ORDER"))) == 3
    table.delete_by_vectors({path: [20]})
    assert len(table.query(NEAREST)) == 3


def test_cached_vectors_follow_the_table(con):
    con.sql(
        "CREATE TABLE t (id INT, v FLOAT[3]); INSERT INTO t SELECT i, [i, 2, 3] FROM range(9) r(i)"
    )
    for _ in range(2):
        assert tuples(con.sql(NEAREST + " OFFSET 3")) == [(3,), (4,), (5,)]
    assert "1 of 1 row groups cached" in str(con.explain(NEAREST, analyze=True))
    for change, expected in {
        "DELETE FROM t WHERE id < 2": [2, 3, 4],
        "UPDATE t SET v = [1, 2, 3] WHERE id = 8": [8, 2, 3],
        "ALTER TABLE t DROP v; ALTER TABLE t ADD v FLOAT[3]; DELETE FROM t WHERE id <> 5": [5],
        "DELETE FROM t": [],
    }.items():
        con.sql(change)
        for _ in range(3):
            assert con.sql(NEAREST)["id"].to_pylist() == expected


@pytest.mark.parametrize("size", [0, 10_000, 1_000_000])
def test_the_cache_keeps_to_its_size(size):
    with nunatak.connect(cache_size=size) as con:
        con.sql("CREATE TABLE t AS SELECT i AS id, [i, 2, 3]::FLOAT[3] AS v FROM range(5000) r(i)")
        for _ in range(3):
            con.sql(NEAREST)
        kept = con._session._state.engine.store.nbytes
        assert kept <= size
        assert (kept > 60_000) == (size > 60_000)


def test_explain_shows_the_search(messy):
    assert "Top-k search for the first 3 by list_distance(v, " in str(messy.explain(NEAREST))
    assert "Top-k" not in str(messy.explain(NEAREST.replace("LIMIT 3", "")))


def test_a_search_can_be_interrupted(messy):
    offer, offered, lock = candidates.Gatherer.offer, [], threading.Lock()

    def interrupting(self, block):
        with lock:
            offered.append(block)
            messy.interrupt()
        offer(self, block)

    patch = mock.patch.object(candidates.Gatherer, "offer", interrupting)
    with patch, pytest.raises(nunatak.QueryInterruptedError):
        messy.sql(NEAREST)
    assert len(offered) <= 2
    assert len(messy.sql(NEAREST)) == 3


def test_any_column_can_be_fetched(con):
    con.sql("""
        CREATE TABLE t PARTITIONED BY (kind) AS
        SELECT i AS id, i % 3 AS kind, [i, 2, 3]::FLOAT[3] AS v, uuid() AS u, i / 7 AS f,
            {'a': i, 'b': ['x' || i]} AS s, map {'k': i} AS m, i::DECIMAL(9, 2) AS n,
            ('{"a": ' || i || '}')::JSON::VARIANT AS doc, now() AS at_time, ('b' || i)::BLOB AS b
        FROM range(50) r(i);
        ALTER TABLE t ADD later INT DEFAULT 7;
        DELETE FROM t WHERE id = 2
    """)
    tests = {"*": "true", "_file, _pos, _partition": "kind = 1", "doc.a, s.b": "doc.a::INT > 5"}
    for columns, test in tests.items():
        sql = f"SELECT {columns} FROM t WHERE {test} ORDER BY v <-> [1.2, 2, 3] LIMIT 4"
        assert is_searched(con, sql)
        check(con, sql)


def test_searches_within_changes_and_past_versions(con):
    con.sql("CREATE TABLE t AS SELECT i AS id, [i, 2, 3]::FLOAT[3] AS v FROM range(9) r(i)")
    con.sql(f"ALTER TABLE t CREATE TAG first; BEGIN; DELETE FROM t WHERE id IN ({NEAREST})")
    assert tuples(con.sql(NEAREST)) == [(3,), (4,), (5,)]
    past = NEAREST.replace("FROM t", "FROM t FOR VERSION AS OF 'first'")
    assert sorted(tuples(con.sql(past))) == [(0,), (1,), (2,)]


def test_queries_of_several_lengths(con, duck):
    rows = "SELECT i AS id, i % 3 AS n, range(i, i + i % 3)::FLOAT[] AS v FROM range(30) r(i)"
    con.sql(f"CREATE TABLE t AS {rows}")
    duck.execute(f"CREATE TABLE t AS {rows}")
    inner = "SELECT id FROM t WHERE t.n = q.n ORDER BY t.v <-> q.v, id LIMIT 2"
    check(con, f"SELECT q.id, n.id FROM t q, LATERAL ({inner}) n ORDER BY 1, 2", duck)
    check(con, f"SELECT n.id FROM (FROM t WHERE id % 2 = 5) q, LATERAL ({inner}) n", duck)
    check(con, "SELECT id FROM t ORDER BY v <-> NULL::FLOAT[], id LIMIT 2", duck)


@pytest.mark.parametrize("cache_size", [0, 10**7])
def test_remote_files(tmp_path, cache_size):
    table, memory = table_in(tmp_path), fsspec.filesystem("memory")
    location = f"memory://{tmp_path}/rows.parquet"
    rows = rows_of([[41 - i, 2, 3] for i in range(41)])
    path = table.add(rows, write={"row_group_size": 10}, file_path=location)
    memory.pipe(location, path.read_bytes())
    with table.connect() as con:
        con.sql(f"SET cache_size = {cache_size}")
        for _ in range(2):
            assert tuples(con.sql(NEAREST)) == [(40,), (39,), (38,)]
        memory.rm(location)
        if cache_size:
            assert len(con.sql(NEAREST)) == 3
            con.sql("SET cache_size = 0")
        with pytest.raises(nunatak.StorageError, match=r"rows\.parquet"):
            con.sql(NEAREST)
