"""Dates, times, intervals and zones, against DuckDB."""

import random
from functools import partial

import pytest

from nunatak_sql import types
from nunatak_sql.errors import DataError, NotSupportedError
from nunatak_sql.functions.resolve import call
from nunatak_sql.plan.expressions import Literal
from support.expressions import EDGES, check

FAR = "0044-03-15 (BC)|0001-12-31 (BC)|0001-01-01|12044-02-29|280000-01-01|280000-07-01 (BC)"
DATES = f"DATE:{EDGES['DATE']}|{FAR}|2000-12-31|2024-01-31|2024-03-31"
STAMPS = f"TIMESTAMP:{EDGES['TIMESTAMP']}|{FAR}|2024-01-31 13:00:00|2023-12-31 23:59:59.9995"
INSTANTS = (
    f"TIMESTAMPTZ:{EDGES['TIMESTAMPTZ']}|2024-10-27 01:30:00+00|2024-01-31 01:30:00+00|"
    "2018-11-04 03:30:00+00|2018-02-18 02:30:00+00|2018-10-04 03:30:00+00|1800-01-01 00:00:00+00|"
    "2700-07-01 12:00:00+00|2024-04-06 14:45:00+00|2024-03-30 01:30:00+00|2024-10-26 00:30:00+00|"
    "2024-10-28 01:30:00+00|2024-09-27 00:30:00+00"
)
ZONES = ("Europe/Berlin", "America/Sao_Paulo", "Australia/Lord_Howe")
POINTS = [(DATES, "UTC"), (STAMPS, "UTC"), *((INSTANTS, zone) for zone in ZONES)]
POINT_IDS = ["DATE", "TIMESTAMP", *ZONES]
CLOCK_UNITS = "hour minute second millisecond microsecond"
UNITS = f"millennium century decade year quarter month week day {CLOCK_UNITS} isoyear epoch dow"
PARTS = (
    f"year quarter month day decade century millennium era {CLOCK_UNITS} nanosecond week isoyear "
    "yearweek dayofweek isodow dayofyear julian epoch epoch_ms epoch_us timezone "
    "timezone_hour timezone_minute last_day days_in_month dayname monthname isfinite isinf"
)
WIDTHS = "INTERVAL:1 day|7 days|5 hours|90 seconds|1 month|5 months"


def text(value):
    return Literal(value, types.VARCHAR)


def check_call(name, *specs, zone="UTC"):
    check(f"{name}({', '.join('abcd'[: len(specs)])})", partial(call, name), *specs, zone=zone)


def check_unit(name, unit, *specs, zone="UTC"):
    build = partial(call, name, text(unit))
    check(f"{name}('{unit}', {', '.join('ab'[: len(specs)])})", build, *specs, zone=zone)


@pytest.mark.parametrize("name", PARTS.split())
def test_parts(name):
    # DuckDB finds no offset in a DATE.
    for spec, zone in POINTS[name.startswith("timezone") : 3]:
        check_call(name, spec, zone=zone)


@pytest.mark.parametrize(
    "name", f"{CLOCK_UNITS} nanosecond epoch epoch_ms epoch_us epoch_ns".split()
)
@pytest.mark.parametrize("spec", ["TIME", "INTERVAL", "TIMESTAMP_NS", "TIMESTAMPTZ"])
def test_parts_of_other_types(name, spec):
    check_call(name, spec)


@pytest.mark.parametrize("name", ["century", "millennium", "normalized_interval"])
def test_long_intervals(name):
    check_call(
        name, f"INTERVAL:{EDGES['INTERVAL']}|2345 years|-250 years -70 days 50 hours|-1 hour"
    )


@pytest.mark.parametrize("operator", ["=", "<"])
def test_intervals_compare_without_borrowing(operator):
    spec = "INTERVAL:1 month -1 day|29 days|1 day -1 hour|23 hours|-1 month|-720 hours"
    check(f"a {operator} b", partial(call, operator), spec, spec)


@pytest.mark.parametrize("unit", UNITS.split())
def test_date_trunc(unit):
    for spec, zone in [*POINTS[1:], ("INTERVAL", "UTC")]:
        check_unit("date_trunc", unit, spec, zone=zone)


@pytest.mark.parametrize("unit", UNITS.split())
@pytest.mark.parametrize("name", ["date_diff", "date_sub"])
def test_counting_units(name, unit):
    for spec, zone in POINTS[: 2 if (name, unit) == ("date_sub", "isoyear") else None]:
        near = spec.replace("|280000-07-01 (BC)", "").replace("59.999999+00", "59.999+00")
        check_unit(name, unit, near, near, zone=zone)
    if unit in CLOCK_UNITS.split():
        check_unit(name, unit, "TIME", "TIME")


@pytest.mark.parametrize(("spec", "zone"), POINTS, ids=POINT_IDS)
def test_age(spec, zone):
    check_call("age", spec, spec, zone=zone)


@pytest.mark.parametrize("zone", ZONES)
def test_arithmetic_across_changes_of_the_clocks(zone):
    check("a + b", partial(call, "+"), INSTANTS, "INTERVAL", zone=zone)
    check("a - b", partial(call, "-"), INSTANTS, "INTERVAL", zone=zone)
    check("a - b", partial(call, "-"), INSTANTS, INSTANTS, zone=zone)


@pytest.mark.parametrize(("spec", "zone"), POINTS[:3], ids=POINT_IDS[:3])
def test_time_bucket(spec, zone):
    origins = spec.partition(":")[0] + ":1999-03-15|2030-01-31 05:06:07"
    for extra in ((), ("INTERVAL:1 day|-3 hours|27 hours|1 month",), (origins,)):
        check_call("time_bucket", WIDTHS, spec, *extra, zone=zone)


def test_zones_from_a_column():
    names = "VARCHAR:" + "|".join([*ZONES, "utc", "PST", "IST", "UTC+3", "UTC-08"])
    check_call("time_bucket", WIDTHS, INSTANTS, names)
    check_call("timezone", names, INSTANTS)
    check_call("timezone", names, "TIMESTAMP")


@pytest.mark.parametrize(
    ("name", "specs"),
    [
        ("make_date", ["BIGINT:-44|0|2023|2024|9999999", "COUNT", "BIGINT:0|1|28|29|31|32"]),
        ("make_date", ["COUNT"]),
        (
            "make_time",
            ["BIGINT:-1|0|23|24", "BIGINT:0|59|60", "DOUBLE:0|-0.5|1.2345675|60|60.5|61"],
        ),
        ("make_timestamp", ["BIGINT:0|-1|1700000000000000"]),
        ("make_timestamptz", ["BIGINT:0|-1|1700000000000000"]),
        ("make_timestamp_ns", ["BIGINT:0|-1|1700000000000000"]),
        ("make_timestamp_ms", ["BIGINT:0|-1|1700000000000|9223372036854775806"]),
        ("to_timestamp", ["DOUBLE"]),
    ],
)
def test_making(name, specs):
    check_call(name, *specs)


@pytest.mark.parametrize(("spec", "zone"), [*POINTS, ("TIMESTAMP_NS", "UTC")])
def test_strftime(spec, zone):
    letters = [*"aAbBcdfgHIjmMpSuUVwWxXyYzZ%", "-d", "-H", "-I", "-j", "-m", "-M", "-S", "-y"]
    format = " é".join(f"%{letter}" for letter in letters)
    check(f"strftime(a, '{format}')", lambda a: call("strftime", a, text(format)), spec, zone=zone)


@pytest.mark.parametrize(
    "format",
    [
        *("%Y-%m-%d", "%Y%m%d%H%M", "%-d/%-m/%y %I:%M %p", "%a, %d %b %Y %T", "%A %B %d.%Y"),
        *("%c.%f", "%x %X.%g%z", "%Y %j", "%Y %U %w", "%Y %W %w", "%Y %W", "%G-W%V-%u", "%H%%"),
        *("%Y-%m-%d %H:%M %Z", "%S.%n"),
    ],
)
def test_strptime_reads_what_duckdb_does_after_random_damage(both, format):
    chance = random.Random(format)
    both.execute("SET TimeZone = 'Europe/Berlin'")
    moments = "to_timestamp(range * 31234567.891 - 1e8)"
    written = both.duck.sql(f"SELECT strftime({moments}, '{format}') FROM range(60)").fetchall()
    texts = [None, ""]
    for (good,) in written:
        texts += good, good.upper(), f" {good} "
        for _ in range(8):
            at = chance.randrange(len(good))
            patch = chance.choice(["", *"01369 -:é"])
            texts.append(good[:at] + patch + good[at + chance.randrange(2) :])
    both.register(t={"s": texts})
    both.check(f"SELECT s, try_strptime(s, '{format}')::VARCHAR AS v FROM t")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT strptime(s, ['%d/%m/%Y', '%Y %z']) FROM (VALUES ('1/2/2003'), ('2003 +02')) t(s)",
        "SELECT strptime('epoch', '%Y'), strptime(NULL, '%Y')",
        "SELECT strftime(DATE '2020-01-02', NULL) IS NULL",
        "SELECT strftime('%G', DATE '2021-01-02'), strftime(DATE '2021-01-02', '%Y' || '!')",
        "SELECT date_part(['year', 'Dow', 'epoch'], d) "
        "FROM (VALUES (DATE '2020-1-2'), (NULL)) t(d)",
        "SELECT date_part(p, m), date_trunc(p, m), date_diff(p, m, TIMESTAMP '2031-01-01') "
        "FROM (VALUES ('YEAR'), ('mins'), (NULL)) t(p), (SELECT TIMESTAMP '2020-02-03 04:05:06' m)",
        "SELECT make_date({'year': 2020, 'month': 1, 'day': 2}), make_timestamp(1, 2, 3, 4, 5, .5)",
        "SELECT make_timestamptz(2020, 13, 32, 25, 61, 61.5), make_timestamptz(-1, 1, 1, 0, 0, 0)"
        "::VARCHAR, make_timestamptz(2024, 3, 31, 2, 30, 0, 'Asia/Tokyo')",
        "SELECT date_sub(NULL, now(), now()), [INTERVAL '1 month -1 day'] > [INTERVAL '29 days']",
        "SELECT age(current_date - 40), ago('1 hour') < now()",
        "FROM generate_series(DATE '2020-01-31', DATE '2020-06-29', INTERVAL 1 MONTH)",
        "FROM range(TIMESTAMPTZ '2024-03-29 02:30:00', DATE '2024-04-03', INTERVAL 1 DAY)",
        "FROM range(TIMESTAMPTZ '2024-10-27', TIMESTAMPTZ '2024-10-28', INTERVAL 1 HOUR)",
        "SELECT range(a, b, s), generate_series(a, b, s) "
        "FROM (VALUES (TIMESTAMP '2020-01-31'), ('2020-04-30'), (NULL)) x(a), "
        "(VALUES (TIMESTAMP '2020-01-31'), ('2020-04-10')) y(b), "
        "(VALUES (INTERVAL '10 days'), ('-10 days'), ('0 days'), ('-1 month'), ('500 hours')) z(s)",
    ],
)
def test_queries(both, query):
    both.execute("SET TimeZone = 'Europe/Berlin'")
    both.check(query, names=False)


@pytest.mark.parametrize(
    ("expression", "error", "message"),
    [
        ("strptime('2021-02-30', '%Y-%m-%d')", DataError, "'2021-02-30' does not fit"),
        ("strptime('infinity', '%Y')", NotSupportedError, "Infinite"),
        ("strptime('1 2', '%j %m')", NotSupportedError, "mixes ways"),
        ("strftime(DATE '2020-01-01', '%e')", DataError, '"%e"'),
        ("strftime(DATE '12020-01-01', '%G')", NotSupportedError, "%G"),
        ("time_bucket(INTERVAL 0 DAY, DATE '2020-01-01')", DataError, "positive"),
        ("time_bucket(INTERVAL '1 month 1 day', DATE '2020-01-01')", DataError, "mix"),
        ("d::TIMESTAMP FROM (VALUES (DATE '5000000-01-01'), (NULL)) t(d)", DataError, "range"),
        ("make_date(2021, 2, 30)", DataError, "2021-2-30"),
        ("year(TIMESTAMPTZ '0044-03-15 (BC)')", NotSupportedError, "before the year 1"),
        ("date_part('eon'::VARCHAR || '', DATE '2020-01-01')", DataError, "eon"),
        ("range(DATE '2000-01-01', DATE '2020-01-01', INTERVAL 1 SECOND)", DataError, "more than"),
    ],
)
def test_errors_name_the_cause(con, expression, error, message):
    with pytest.raises(error, match=message):
        con.sql(f"SELECT {expression}")
