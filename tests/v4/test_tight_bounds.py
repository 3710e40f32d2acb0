"""MIN, MAX and COUNT on version 4: right, and from as few files as the bounds allow."""

import math
import random

import pytest

URL = "https://example.org/a/rather/long/path/"
LONG = "x" * 256
MERGE_ON_READ = ", ".join(f"'write.{c}.mode' = 'merge-on-read'" for c in ("delete", "update"))

# Each column's type, and text that casts to it.
COLUMNS = {
    "flag": ("BOOLEAN", ["true", "false"]),
    "small": ("INTEGER", ["-2147483648", "-1", "0", "7", "2147483647"]),
    "big": ("BIGINT", ["-9223372036854775808", "0", "9218868437227405313", "9223372036854775807"]),
    "single": ("FLOAT", ["-inf", "-0.0", "0.0", "0.1", "inf", "nan"]),
    "wide": ("DOUBLE", ["-inf", "-1e300", "-0.0", "0.0", "5e-324", "nan"]),
    "price": ("DECIMAL(9, 2)", ["-9999999.99", "-0.01", "0", "1.28"]),
    "huge": ("DECIMAL(38, 1)", ["-" + "9" * 37, "-0.1", "2.5", "9" * 37]),
    "day": ("DATE", ["0001-01-01", "1969-12-31", "2024-02-29"]),
    "clock": ("TIME", ["00:00:00", "12:00:00.000001", "23:59:59.999999"]),
    "moment": ("TIMESTAMP", ["1900-01-01", "1970-01-01", "2024-03-01 01:02:03.456789"]),
    "zoned": ("TIMESTAMPTZ", ["1969-12-31 23:59:59+00", "2024-03-01 01:00:00+05"]),
    "nanos": ("TIMESTAMP_NS", ["1969-12-31 23:59:59.999999999", "2024-03-01 00:00:00.000000001"]),
    "key": ("UUID", [f"{c * 8}-0000-4000-8000-{c * 12}" for c in "078f"]),
    "url": ("VARCHAR", ["", URL, URL + "a", URL + "é", "\U0010ffff" * 20, "é" * 256, "\uffff"]),
    "bytes": ("BLOB", ["", r"\x00", r"\x7F" * 40, r"\x80" * 256, r"\xFF" * 20]),
    "essay": ("VARCHAR", ["a", "a" * 300, LONG, LONG + "a", LONG + "b" * 5000, "\U0010ffff" * 300]),
    "image": ("BLOB", [r"\x00" * 300, "m", r"\xFF" * 256, r"\xFF" * 257]),
}
NEVER_CUT = [name for name in COLUMNS if name not in ("essay", "image")]


@pytest.fixture
def con(con):
    con.sql("SET allow_draft_v4 = true")
    return con


def create(con, columns, *inserts, properties="", version=4):
    listed = ", ".join(filter(None, [f"'format-version' = '{version}'", properties]))
    con.sql(f"CREATE TABLE t ({columns}) TBLPROPERTIES ({listed})")
    for values in inserts:
        con.sql(f"INSERT INTO t VALUES {values}")


def ask(con, calls, where="true"):
    """The values, and then the number of files that were read."""
    rows = con.sql(f"SELECT {calls} FROM t WHERE {where}")
    return *(column[0].as_py() for column in rows.columns), con.last_metrics.files_read


def test_long_strings_open_no_file(con):
    create(con, "s VARCHAR", f"('{URL}b'), (NULL), ('{URL}y')", f"('{URL}a'), ('{URL}c')")
    assert ask(con, "min(s), max(s), count(s), count(*)") == (URL + "a", URL + "y", 4, 5, 0)
    assert "files: 0/2" in str(con.explain("SELECT max(s) FROM t"))


def test_only_wide_files_that_could_win_are_opened(con):
    create(con, "s VARCHAR", "('a'), ('y')", f"('b'), ('{LONG}')", f"('c'), ('{LONG}!')")
    assert ask(con, "min(s), max(s)") == ("a", "y", 0)
    con.sql(f"INSERT INTO t VALUES ('d'), ('y{LONG}')")
    assert ask(con, "min(s), max(s), count(*)") == ("a", "y" + LONG, 8, 1)
    assert "files: 1/4" in str(con.explain("SELECT max(s) FROM t"))


@pytest.mark.parametrize(
    ("mode", "text", "opened"),
    [
        ("truncate(16)", "p" * 16, 0),
        ("truncate(16)", "p" * 17, 1),
        ("full", "p" * 3000, 0),
        ("full", "p" * 9000, 0),
        ("counts", "p", 1),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_metrics_mode_is_obeyed(con, mode, text, opened):
    properties = f"'write.metadata.metrics.default' = '{mode}'"
    create(con, "s VARCHAR", f"('a'), ('{text}')", properties=properties)
    assert ask(con, "max(s)") == (text, opened)
    assert ask(con, "count(s)") == (2, 0)


def test_a_filter_that_whole_files_pass(con):
    create(con, "id INT, s VARCHAR", *(f"({n}, '{URL}{n}'), ({n + 1}, 'a')" for n in (0, 2, 4)))
    assert ask(con, "max(s), count(s)", "id < 4") == (URL + "2", 4, 0)
    assert ask(con, "max(s), count(s)", "id > 0") == (URL + "4", 5, 1)
    assert ask(con, "max(s)", "id > 0") == (URL + "4", 0)
    assert ask(con, "max(s)", "id <> 4") == (URL + "2", 1)


def test_a_delete_makes_a_file_wide_until_it_is_rewritten(con):
    create(con, "s VARCHAR", "('m'), ('n'), ('z')", "('a'), ('p')", properties=MERGE_ON_READ)
    con.sql("ALTER TABLE t CREATE TAG whole")
    con.sql("DELETE FROM t WHERE s = 'z'")
    assert ask(con, "max(s)") == ("p", 1)
    assert ask(con, "min(s), count(*), count(s)") == ("a", 4, 4, 0)
    assert con.sql("SELECT max(s) FROM t VERSION AS OF 'whole'")[0].to_pylist() == ["z"]
    assert con.last_metrics.files_read == 0
    con.sql("CALL system.rewrite_data_files(table => 't', options => map('rewrite-all', 'true'))")
    assert ask(con, "max(s)") == ("p", 0)


def test_copy_on_write_stays_tight(con):
    create(con, "s VARCHAR", "('m'), ('n'), ('z')", "('a'), ('b')")
    con.sql("DELETE FROM t WHERE s = 'z'")
    con.sql("CALL system.rewrite_manifests('t')")
    assert ask(con, "min(s), max(s)") == ("a", "n", 0)


def test_files_from_before_an_upgrade_are_wide(con):
    create(con, "s VARCHAR, n INT", f"('{URL}a', 1), ('{URL}z', 9)", version=3)
    con.sql("ALTER TABLE t SET TBLPROPERTIES ('format-version' = '4')")
    con.sql(f"INSERT INTO t VALUES ('{URL}m', 5), ('z{URL}', 6)")
    for _ in range(2):
        assert ask(con, "min(s)") == (URL + "a", 1)
        assert ask(con, "max(s), max(n)") == ("z" + URL, 9, 0)
        con.sql("CALL system.rewrite_manifests('t')")


@pytest.mark.parametrize("zero", ["0.0", "-0.0"])
def test_a_zero_keeps_its_sign(con, zero):
    create(con, "low DOUBLE, high FLOAT", f"('{zero}', '{zero}'), (1, -1)", "(2, -2)")
    low, high, opened = ask(con, "min(low), max(high)")
    assert (str(low), str(high), opened) == (zero, zero, 0)
    low, high, opened = ask(con, "min(low), max(high)", "low <> 1")
    assert (abs(low), abs(high), opened) == (0, 0, 1)


def test_nan_is_greatest_and_is_least_only_alone(con):
    create(con, "x DOUBLE", "('nan'), (NULL)")
    assert str(ask(con, "min(x), max(x), count(x)")) == str((math.nan, math.nan, 1, 0))
    con.sql("INSERT INTO t VALUES ('inf'), ('nan')")
    assert str(ask(con, "min(x), max(x)")) == str((math.inf, math.nan, 0))


def test_promotions_and_defaults(con):
    create(con, "i INT, f FLOAT, d DECIMAL(5, 2)", "(-7, 0.5, -1.25), (3, 1.5, 9.5)")
    for column, type in ("i", "BIGINT"), ("f", "DOUBLE"), ("d", "DECIMAL(30, 2)"):
        con.sql(f"ALTER TABLE t ALTER COLUMN {column} TYPE {type}")
    con.sql("ALTER TABLE t ADD COLUMN s VARCHAR DEFAULT 'old'")
    assert ask(con, "min(i), max(f), min(d)") == (-7, 1.5, -1.25, 0)
    con.sql("INSERT INTO t VALUES (5000000000, 1, 0, 'new'), (0, 1, 0, NULL)")
    assert ask(con, "min(i), max(i), max(f), min(d)") == (-7, 5000000000, 1.5, -1.25, 0)
    assert ask(con, "min(s), max(s), count(s)") == ("new", "old", 3, 1)


def random_rows(rng, first, count):
    """Each column draws on a few of its values, so that files differ in their bounds."""
    pools = [
        [f"'{text}'::{type}" if text is not None else "NULL" for text in chosen]
        for type, texts in COLUMNS.values()
        for chosen in [rng.sample([*texts, None], rng.randint(1, 3))]
    ]
    return ", ".join(
        f"({id}, {', '.join(map(rng.choice, pools))})" for id in range(first, first + count)
    )


@pytest.mark.parametrize("seed", range(3))
def test_random_tables_agree_with_duckdb(both, seed):
    rng, con = random.Random(seed), both.con
    columns = "id INT, " + ", ".join(f"{name} {type}" for name, (type, _) in COLUMNS.items())
    merges_on_read = seed % 3 != 0
    create(con, columns, properties=MERGE_ON_READ if merges_on_read else "")
    both.duck.execute(f"CREATE TABLE t ({columns})")

    def opened(names, where="true"):
        calls = ", ".join(f"min({name}), max({name}), count({name})" for name in names)
        both.check(f"SELECT count(*), {calls} FROM t WHERE {where}")
        return con.last_metrics.files_read

    for first in range(0, 16, 4):
        both.execute(f"INSERT INTO t VALUES {random_rows(rng, first, 4)}")
    assert opened(NEVER_CUT) == 0
    assert opened(NEVER_CUT, "id >= 8") == 0
    assert opened(NEVER_CUT, f"id > {rng.choice([1, 6, 12])}") == 1
    opened(["essay", "image"])
    doomed = rng.sample(range(16), 3)
    both.execute(f"DELETE FROM t WHERE id IN {tuple(doomed)}")
    thinned = len({id // 4 for id in doomed}) if merges_on_read else 0
    assert opened(COLUMNS) <= 4
    assert opened(NEVER_CUT) <= thinned
    # Alone, an aggregate has no others to open files for it.
    for name in rng.sample(list(COLUMNS), 8):
        where = rng.choice(["true", "id % 3 > 0", f"id < {rng.randrange(16)}"])
        both.check(f"SELECT {rng.choice(['min', 'max'])}({name}) FROM t WHERE {where}")
    con.sql("CALL system.rewrite_data_files(table => 't', options => map('rewrite-all', 'true'))")
    assert opened(NEVER_CUT) == 0
