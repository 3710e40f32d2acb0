"""The grammar of statements that are not queries."""

import random

import pytest

from nunatak_sql.errors import Error, NotSupportedError, ParseError
from nunatak_sql.parse.statements import parse_script
from nunatak_sql.plan import statements as s


def parse(text, dialect="duckdb"):
    (statement,) = parse_script(text, dialect).statements
    return statement


PARSED = {
    "create namespace if not exists a.B": s.CreateSchema(("a", "B"), True),
    "CREATE DATABASE d COMMENT 'it''s' WITH DBPROPERTIES (owner = 'me')": s.CreateSchema(
        ("d",), False, (("comment", "it's"), ("owner", "me"))
    ),
    "DROP SCHEMA IF EXISTS d CASCADE": s.DropSchema(("d",), True, True),
    "DROP DATABASE d RESTRICT": s.DropSchema(("d",)),
    'DROP TABLE default."a.b ""c""" PURGE': s.DropTable(("default", 'a.b "c"'), purge=True),
    "DROP TABLE db.table": s.DropTable(("db", "table")),
    "/* a; b */ USE default -- ;": s.Use(("default",)),
    "USE SCHEMA a.b": s.Use(("a", "b")),
    "USE schema": s.Use(("schema",)),
    "SET dialect TO spark": s.Set("dialect", "spark"),
    "SET SESSION threads = DEFAULT": s.Reset("threads"),
    "RESET TIME ZONE": s.Reset("TimeZone"),
    "START TRANSACTION": s.TransactionControl(s.TransactionAction.BEGIN),
    "END WORK": s.TransactionControl(s.TransactionAction.COMMIT),
    "ABORT": s.TransactionControl(s.TransactionAction.ROLLBACK),
    "DESC TABLE a.t": s.DescribeTable(("a", "t")),
    "SHOW TABLES IN a": s.ShowTables(("a",)),
    "SHOW NAMESPACES": s.ShowSchemas(),
    "INSERT INTO t DEFAULT VALUES": s.Insert(("t",), s.ValueRows(((),)), ()),
    "INSERT INTO TABLE t (a, b) VALUES (DEFAULT, default)": s.Insert(
        ("t",), s.ValueRows(((None, None),)), ("a", "b")
    ),
}

CREATE = """
    CREATE TABLE t (id BIGINT DEFAULT 1 + 2 NOT NULL COMMENT 'c', s STRUCT(a INT), ts TIMESTAMP,)
    USING ICEBERG
    PARTITIONED BY (days(ts), bucket(16, id) AS shard, truncate(s.a, 4), id)
    WRITE ORDERED BY id DESC, hour(ts) NULLS LAST
    LOCATION '/x' COMMENT 'table' TBLPROPERTIES ('a' = 'b', format.x = 3, 'c' TRUE, 'd' = -1)
"""


@pytest.mark.parametrize("text", PARSED)
def test_statement(text):
    assert parse(text) == PARSED[text]


def test_every_clause_of_create_table():
    table = parse(CREATE)
    first = table.columns[0]
    assert (first.nullable, first.comment, first.default) == (
        False,
        "c",
        parse("SET x = 1 + 2").value,
    )
    assert table.partitioned_by == (
        s.TransformClause(("ts",), "day"),
        s.TransformClause(("id",), "bucket[16]", "shard"),
        s.TransformClause(("s", "a"), "truncate[4]"),
        s.TransformClause(("id",)),
    )
    assert table.sorted_by == (
        s.SortClause(s.TransformClause(("id",)), descending=True, nulls_first=False),
        s.SortClause(s.TransformClause(("ts",), "hour"), descending=False, nulls_first=False),
    )
    properties = {"a": "b", "format.x": "3", "c": "true", "d": "-1", "comment": "table"}
    assert (dict(table.properties), table.location) == (properties, "/x")


def test_another_dialect_quotes_names_its_own_way():
    assert parse("DROP TABLE `a b`.t", "spark") == s.DropTable(("a b", "t"))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("CREATE TABLE t (a INT PRIMARY KEY)", "PRIMARY KEY"),
        ("CREATE TABLE t (a INT DEFAULT 1 UNIQUE)", "UNIQUE"),
        ("CREATE TABLE t (a INT, CHECK (a > 0))", "CHECK"),
        ("CREATE TABLE t (a STRUCT<b: INT NOT NULL>)", "NOT NULL inside"),
        ("CREATE TABLE t (a INT) USING parquet", "USING parquet"),
        ("CREATE TABLE t (a INT) WITH (x = 1)", "WITH"),
        ("CREATE TABLE t (a DATE) PARTITIONED BY (week(a))", "week"),
        ("CREATE TABLE t AS SELECT 1 WITH NO DATA", "WITH NO DATA"),
        ("INSERT INTO t SELECT 1 RETURNING *", "RETURNING"),
        ("BEGIN READ ONLY", "READ ONLY"),
        ("ROLLBACK TO s", "ROLLBACK ... TO"),
        ("SET VARIABLE x = 1", "SET VARIABLE"),
        ("SHOW TABLES LIKE 'a'", "LIKE"),
        ("EXPLAIN (FORMAT JSON) SELECT 1", "options"),
        ("SET dialect = spark; SELECT 1", "dialect"),
    ],
)
def test_refused_by_name(text, named):
    with pytest.raises(NotSupportedError, match=named):
        parse_script(text)


@pytest.mark.parametrize(
    ("text", "line", "column", "message"),
    [
        ("USE a;\n  SELEC 1", 2, 3, 'Did you mean "SELECT"'),
        ("CREATE TABLE t\n(a INT b INT)", 2, 8, "expected"),
        ("CREATE TABLE t", 1, 14, "the statement ends"),
        ("DROP TABLE t PURGE now", 1, 20, "the end of the statement"),
        ("CREATE TABLE t (a INT) PARTITIONED BY (bucket(0, a))", 1, 47, "from 1 to"),
        ("CREATE TABLE t (a INT NULL NOT NULL)", 1, 36, "contradicts"),
        ("CREATE TABLE t (a INT) LOCATION 'a' LOCATION 'b'", 1, 46, "repeats"),
        ("CREATE TABLE t (a INT) TBLPROPERTIES (a = 1, a = 2)", 1, 51, "twice"),
        ("INSERT INTO t VALUES (1,, 2)", 1, 25, "an expression"),
    ],
)
def test_syntax_errors_give_their_place(text, line, column, message):
    with pytest.raises(ParseError, match=message) as caught:
        parse_script(text)
    assert (caught.value.line, caught.value.column) == (line, column)


def test_mutated_statements_parse_or_raise_our_errors():
    seeds = [*PARSED, CREATE, "EXPLAIN ANALYZE INSERT INTO t BY NAME ( SELECT ? , $2 )"]
    seeds += ["INSERT INTO t VALUES ( 1 , [ 2 ] ) , ( - 3 , 'x' )", "SET threads = 1 + ?"]
    seeds += [
        "CREATE TABLE t ( a MAP < INT , ARRAY < INT > > NOT NULL , b STRUCT < x : INT > )"
    ] * 4
    seeds = [seed.replace("(", " ( ").replace(")", " ) ").split() for seed in seeds]
    vocabulary = [word for seed in seeds for word in seed] + list("()[]{},.;'\"$?\0é") + ["1e999"]
    generator = random.Random(1)
    parsed = 0
    for _ in range(6000):
        words = list(generator.choice(seeds))
        for _ in range(generator.randint(1, 3)):
            at = generator.randrange(len(words) + 1)
            removed = generator.choice([0, 1, 1, 100])
            words[at : at + removed] = generator.choices(vocabulary, k=generator.randint(0, 1))
        try:
            parse_script(" ".join(words), generator.choice(["duckdb", "duckdb", "spark"]))
            parsed += 1
        except Error:
            pass
    assert 500 < parsed < 5500
