"""VARIANT in SQL, against DuckDB's."""

import datetime as dt
import json
import random
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from nunatak_sql.errors import BindError, DataError, NotSupportedError

NUMBERS = [
    *("-5::TINYINT", "300::SMALLINT", "70000", "1", "-9223372036854775807", "2.5::DOUBLE"),
    *(
        "1.5::FLOAT",
        "0.1::FLOAT",
        "1e300",
        "1e-7::DOUBLE",
        "1e10",
        "1.5e-5",
        "'nan'::DOUBLE",
        "1.0",
        "2.5",
    ),
    *("-3.140", "123456789012.345", "12345678901234567890123456789012345.678"),
]
TEXTS = ["'a'", "'é \"b\"'", "''", "repeat('long', 30)", "'12'", "' 1'", "'+1'", "'01'", "'1.25'"]
TEXTS += ["'yes'", "'1'", "'2020-01-01'", "'2020-01-01 10:00'", "'[1,2]'"]
TEXTS += ["'2020-01-01T10:00:00.5'", "'2020-01-01T23:00:00Z'", "'-007.5'", "'1.255'"]
MOMENTS = [
    *("DATE '1957-11-07'", "TIMESTAMP '1969-12-31 23:59:59.999999'", "TIMESTAMP '2020-01-10'"),
    *("TIMESTAMPTZ '2024-11-07 12:33:54.12+00'", "TIMESTAMP_NS '2024-11-07 12:33:54.123456789'"),
]
OTHERS = [
    *("true", "false", "'\\x0A\\x5Cab'::BLOB", "DATE '12000-02-29'", "TIME '12:33:54.1'"),
    *("'f79c3e09-677c-4bbd-a479-3f349cb785e7'::UUID", "[1, NULL, 3]", "[1, 2]", "['1', 'a,b']"),
    *("{'a': 1, 'b': 'x'}", "{'A': '7'}", "{'a': [{'b': 1}, {'b': NULL}]}", "map {'k': 1}"),
]
TARGETS = [
    *("BOOLEAN", "TINYINT", "INTEGER", "BIGINT", "UBIGINT", "FLOAT", "DOUBLE", "DECIMAL(9,2)"),
    *("VARCHAR", "JSON", "DATE", "TIME", "TIMESTAMP", "TIMESTAMPTZ", "UUID", "INTEGER[]"),
    *("VARCHAR[]", "STRUCT(a INTEGER, b VARCHAR)", "MAP(VARCHAR, INTEGER)"),
]
DOCUMENTS = """
    WITH t AS (SELECT i, j::JSON::VARIANT AS v FROM (VALUES
        (1, '{"a": 1, "b": [1, {"c": "x"}], "s": "p"}'), (2, '{"a": 2.5, "s": "q"}'),
        (3, '{"a": 1, "s": "p", "z": null}'), (4, NULL), (5, '[1, 2]'), (6, 'null')) x(i, j))
"""


def table_of(values):
    rows = ", ".join(f"({i}, ({value})::VARIANT)" for i, value in enumerate(values))
    return f"WITH t AS (SELECT * FROM (VALUES {rows}) x(i, v)) "


def as_text(tables, query):
    return f"{tables} SELECT COLUMNS(*)::VARCHAR FROM ({query}) ORDER BY ALL"


def test_casts_and_type_names(both):
    casts = [f"TRY_CAST(v AS {type}) AS c{i}" for i, type in enumerate(TARGETS)]
    query = f"SELECT i, variant_typeof(v) AS type, {', '.join(casts)} FROM t"
    both.check(as_text(table_of(NUMBERS + TEXTS + MOMENTS + OTHERS[:-1]), query))


def test_the_time_zone_inside_a_variant_is_utc(both, con, duck):
    for engine in (con, duck):
        engine.sql("SET TimeZone = 'America/New_York'")
    query = "SELECT v, v::TIMESTAMP, v::TIMESTAMPTZ, v = TIMESTAMP '2020-01-10' FROM t"
    both.check(as_text(table_of(MOMENTS[:4]), query), names=False)
    texts = table_of(["'2020-01-01T23:00:00.25Z'", "'2020-01-01 23:00:00'"])
    both.check(as_text(texts, "SELECT i, v::TIMESTAMP, v::TIMESTAMPTZ FROM t"), names=False)


def test_columns_become_variants_as_constants_do(con, duck):
    values = NUMBERS + TEXTS[:4] + MOMENTS + OTHERS
    columns = [f"CASE WHEN range = 1 THEN {value} END::VARIANT" for value in values]
    found = con.sql(f"SELECT {', '.join(columns)} FROM range(3) ORDER BY range")
    wanted = duck.sql(f"SELECT {', '.join(f'({v})::VARIANT::JSON' for v in values)}").fetchone()
    assert set(found.schema.types) == {pa.json_()}
    assert [column.to_pylist() for column in found] == [[None, text, None] for text in wanted]


@pytest.mark.parametrize(
    ("values", "constants"),
    [
        ([v for v in NUMBERS if "1234567890123" not in v], ["1", "2.5", "0.1", "1e10", "NULL"]),
        (TEXTS, ["'a'", "'12'"]),
        (MOMENTS, ["DATE '2020-01-10'", "TIMESTAMP '2024-11-07 12:33:54.12'"]),
    ],
)
def test_comparisons_with_constants(both, values, constants):
    operators = ("=", "<", ">=", "IS DISTINCT FROM")
    tests = [f"v {operator} {c}" for c in constants for operator in operators]
    tests += [f"{constants[0]} < v", f"v IN ({', '.join(constants[:2])})"]
    listed = ", ".join(f"({test}) AS c{i}" for i, test in enumerate(tests))
    both.check(f"{table_of([*values, 'NULL'])} SELECT i, {listed} FROM t ORDER BY i")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT v, v.a, v.b[2].c, v['s'], v[1] AS x, v.A AS y, variant_extract(v, 'z') AS z FROM t",
        "SELECT v IS NULL, v.z IS NOT NULL, v.a BETWEEN 1 AND 2, v.a::INT > 1 FROM t",
        "SELECT v.s, count(*), count(v), count(v.a) FROM t GROUP BY ROLLUP (1)",
        "SELECT v.a FROM t UNION SELECT v.s FROM t EXCEPT SELECT v.a FROM t WHERE i = 3",
        "SELECT count(*) OVER (PARTITION BY v.a), lag(v.a) OVER (ORDER BY i) FROM t",
        "SELECT list(v.a ORDER BY i), arg_max(v.a, i), first(v ORDER BY i) FROM t",
        "SELECT coalesce(v.a, 0), [v.a, v.s], {'x': v.a}.x, upper(v.s), v.s || '!' FROM t",
        "SELECT v::INT[2], TRY_CAST(v AS INT[3]) FROM t WHERE i > 3",
        "SELECT unnest(v.b::VARIANT[]) FROM t",
        "SELECT TRY(v.s::INT), TRY(v.b[1]::INT + 1) FROM t",
        "SELECT v::STRUCT(a DOUBLE, b JSON[], s VARCHAR) FROM t WHERE i <> 5",
        "SELECT {'i': i, 'l': [v.a, NULL], 'm': map {'k': v}}::VARIANT::JSON FROM t",
        "SELECT i FROM t WHERE EXISTS (FROM t u WHERE u.i > t.v.a::INT + t.i)",
    ],
)
def test_queries(both, query):
    both.check(as_text(DOCUMENTS, query), names=False)


def test_random_paths_of_random_documents(both):
    rng = random.Random(4)

    def document(depth):
        if depth and rng.random() < 0.8:
            items = {key: document(depth - 1) for key in "abc" if rng.random() < 0.8}
            return items if items and rng.random() < 0.6 else list(items.values())
        return rng.choice([None, True, rng.randint(-999, 999), rng.random() * 300, "x", "7", "a,"])

    both.register(t={"i": range(300), "j": [json.dumps(document(3)) for _ in range(300)]})
    steps = [".a", ".b", "['c']", "[1]", "[2]"]
    paths = ["v" + "".join(rng.choices(steps, k=rng.randint(1, 3))) for _ in range(12)]
    targets = ["VARCHAR", "TINYINT", "DOUBLE", "BOOLEAN", "DOUBLE[]", "STRUCT(a BIGINT)"]
    casts = [f"TRY_CAST({path} AS {type})" for path in paths for type in rng.sample(targets, 3)]
    source = "SELECT i, j::JSON::VARIANT AS v FROM t"
    both.check(f"SELECT i, {', '.join(casts)} FROM ({source}) ORDER BY i", names=False)


def test_equal_values_group_together_whatever_their_metadata(con):
    values = ["({'a': {'x': 1}, 'b': 2}::VARIANT).a", "{'x': 1}", "{'x': 1::BIGINT}", "{'y': 1}"]
    found = con.sql(f"{table_of(values)} SELECT count(DISTINCT v) AS a, count(DISTINCT [v]) FROM t")
    assert [column[0].as_py() for column in found] == [3, 3]


@pytest.mark.parametrize(
    ("query", "error", "cause"),
    [
        ("SELECT i FROM t ORDER BY v.a", NotSupportedError, "Ordering"),
        ("SELECT rank() OVER (ORDER BY [v]) FROM t", NotSupportedError, "Ordering"),
        ("SELECT arg_max(i, v) FROM t", NotSupportedError, "arg_max"),
        ("SELECT list_sort([v]) FROM t", NotSupportedError, "list_sort"),
        ("FROM t a JOIN t b USING (v)", NotSupportedError, "constant"),
        ("FROM t WHERE [v] = [v]", NotSupportedError, "Comparing"),
        ("SELECT v.s = 1 FROM t", DataError, "holds a value of type VARCHAR"),
        ("SELECT v.b = 1 FROM t", DataError, "an object or an array"),
        ("SELECT v.s::INT FROM t", DataError, "'[pq]' to INTEGER"),
        ("SELECT v.b::INT[] FROM t", DataError, r"to INTEGER\[\]"),
        ("SELECT len(v.b) FROM t", BindError, "text or a list"),
        ("SELECT 'x' IN v.b FROM t", BindError, "text or a list"),
        ("SELECT list_extract(v.b, 1) FROM t", BindError, "text or a list"),
        ("SELECT repeat(v.b, 2) FROM t", BindError, "text or a list"),
        ("SELECT v[0] FROM t", BindError, "from 1"),
        ("SELECT v[i] FROM t", BindError, "constant"),
        ("SELECT to_days(i)::VARIANT FROM t", NotSupportedError, "INTERVAL"),
        ("""SELECT format('{{"a":{},"a":2}}', i)::JSON::VARIANT FROM t""", DataError, "same key"),
    ],
)
def test_refusals(con, query, error, cause):
    with pytest.raises(error, match=cause):
        con.sql(DOCUMENTS + query)


def test_json_functions_take_variants(con):
    calls = "v->'b'->0, v->>'s', json_keys(v), to_json({'k': v.s}), json_array(v.s, v.b[2])"
    found = con.sql(f"{DOCUMENTS} SELECT {calls} FROM t WHERE i = 1")
    assert [column[0].as_py() for column in found] == [
        *("1", "p", ["a", "b", "s"], '{"k":"p"}', '["p",{"c":"x"}]')
    ]


def test_a_summary_takes_variants_as_json(con):
    (row,) = con.sql(f"SUMMARIZE {DOCUMENTS} SELECT v.s FROM t").to_pylist()
    assert (row["min"], row["max"], row["approx_unique"]) == ('"p"', '"q"', 2)
    assert (row["column_type"], row["null_percentage"]) == ("VARIANT", 50)


def test_parameters_and_nested_results(con):
    value = {"d": dt.date(2020, 1, 2), "n": Decimal("1.50")}
    found = con.sql(
        "SELECT variant_typeof(v.d) AS t, {'l': [v.n, NULL]} AS s, map {1: v} AS m,"
        " [v]::VARIANT[1] AS a FROM (SELECT ?::VARIANT AS v) WHERE v.n = ?",
        [value, 1.5],
    )
    text = '{"d":"2020-01-02","n":1.50}'
    assert found.to_pylist() == [
        {"t": "DATE", "s": {"l": ["1.50", None]}, "m": [(1, text)], "a": [text]}
    ]
    assert found["s"].type == pa.struct({"l": pa.list_(pa.json_())})


@pytest.mark.parametrize("cast", ["?::VARIANT", "cast($1 AS variant)"])
def test_a_parameter_may_be_any_document(con, cast):
    documents = [{}, [1, 2.5], [1.0, 2.5], {"a": [1, "x", None, {}, []]}, [{"a": 1}, {"b": True}]]
    for document in [*documents, None, "text"]:
        (found,) = con.sql(f"SELECT {cast} AS v", [document])["v"].to_pylist()
        assert (found or "null") == json.dumps(document, separators=(",", ":"))
    con.sql("CREATE TABLE p (v VARIANT)")
    for document in documents[:3]:
        con.sql(f"INSERT INTO p VALUES ({cast})", [document])
    stored = con.sql("FROM p")["v"].to_pylist()
    assert sorted(stored) == ["[1,2.5]", "[1.0,2.5]", "{}"]


def test_other_parameters_keep_their_sql_types(con):
    query = "SELECT $1::VARIANT AS a, typeof($1) AS b, $2::VARIANT[] AS c, $3 AS variant"
    assert con.sql(query, [[1], [2], [3]]).to_pylist() == [
        {"a": "[1]", "b": "INTEGER[]", "c": ["2"], "variant": [3]}
    ]


@pytest.mark.parametrize(
    "statement",
    [
        """INSERT INTO p (doc) VALUES ('{"a":1,"a":2}'::JSON)""",
        """INSERT INTO p (doc) VALUES (1), ('{"a":1,"a":2}'::JSON)""",
        """INSERT INTO p (doc) SELECT format('{{"a":{},"a":2}}', range)::JSON FROM range(2)""",
        """UPDATE p SET doc = format('{{"a":{},"a":2}}', id)::JSON""",
    ],
)
def test_a_bad_document_names_its_column_and_commits_nothing(con, statement):
    con.sql("CREATE TABLE p AS SELECT 1 AS id, 7::VARIANT AS doc")
    with pytest.raises(DataError, match=r'"doc".*same key'):
        con.sql(statement)
    assert con.sql("FROM p").to_pylist() == [{"id": 1, "doc": "7"}]


def test_python_functions_see_json(con):
    con.create_function("loud", lambda v: pc.utf8_upper(v.storage), ["VARIANT"], "VARIANT")
    assert con.sql(f"{DOCUMENTS} SELECT loud(v).S AS s FROM t WHERE i = 2")["s"][0].as_py() == '"Q"'


def test_a_registered_frame_may_hold_variants(con):
    def register(*values):
        column = pa.array([{"metadata": b"\x01\x00\x00", "value": value} for value in values])
        tags = {"ARROW:extension:name": "arrow.parquet.variant"}
        con.register(
            "f", pa.table([column], pa.schema([pa.field("v", column.type, metadata=tags)]))
        )

    register(b"\x2c\x01\x00\x00\x00", b"\x00")
    assert con.sql("SELECT v, v::DATE AS d, v IS NULL AS n FROM f").to_pylist() == [
        {"v": '"1970-01-02"', "d": dt.date(1970, 1, 2), "n": False},
        {"v": "null", "d": None, "n": True},
    ]
    register(b"\x2c\x01")
    with pytest.raises(DataError, match=r'"v".*cut off'):
        con.sql("FROM f")
