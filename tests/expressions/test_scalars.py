"""Operators and functions give DuckDB's types, values and errors."""

from functools import partial

import pytest

from nunatak_sql.functions.resolve import call
from nunatak_sql.plan.expressions import Column, Lambda, Literal
from nunatak_sql.types import BIGINT, INTEGER, VARCHAR
from support.expressions import check

STRUCT, MAP = "STRUCT(a INTEGER, b VARCHAR)", "MAP(VARCHAR, INTEGER)"
MONEY, WIDE = "DECIMAL(7,2)", "DECIMAL(38,2)"
NUMBER_PAIRS = [
    *((name, name) for name in ("TINYINT", "INTEGER", "BIGINT", "UINTEGER", "DOUBLE", MONEY)),
    ("INTEGER", "UBIGINT"),
    ("HUGEINT", "SMALLINT"),
    ("FLOAT", "INTEGER"),
    (MONEY, "INTEGER"),
    ("DECIMAL(18,3)", MONEY),
    (WIDE, "DECIMAL(3,3)"),
]
COMPARED = [
    ("INTEGER", MONEY),
    ("BIGINT", "UBIGINT"),
    ("INTEGER", "DOUBLE"),
    ("DATE", "TIMESTAMP"),
    *(
        (name, name)
        for name in ("DOUBLE", "VARCHAR", "UUID", "INTERVAL", "INTEGER[]", "DOUBLE[]", STRUCT)
    ),
]
PARTS = "year quarter month day decade hour minute second millisecond microsecond epoch"
DATE_ONLY = "week isoyear dayofweek isodow dayofyear epoch_us epoch_ms last_day dayname monthname"
PATTERNS = r"VARCHAR:|l+|^.|\w+$|(\d+)(%)"
DOCUMENTS = 'JSON:1|null|[1, "é", [2.50]]|{"a": {"b c": [true, null]}, "x": "y", "n": null}'
PATHS = 'VARCHAR:$|x|n|$.a|$.a."b c"[1]|$[1]|$[#-1]|$[-1][0]|/a/b c/0|$.nothing|$.['
DAYS = "DATE:2024-01-31|2024-04-29"
FUNCTIONS = [
    *(
        (name, type)
        for name in ("abs", "sign", "round", "trunc", "floor", "ceil")
        for type in ("INTEGER", "DOUBLE", MONEY)
    ),
    *(
        (name, "DOUBLE")
        for name in [
            "isnan",
            "isinf",
            "isfinite",
            "sqrt",
            "cbrt",
            "exp",
            "ln",
            "log2",
            "log10",
            "log",
            "sin",
            "cos",
            "tan",
            "asin",
            "acos",
            "atan",
            "degrees",
            "radians",
            "to_timestamp",
        ]
    ),
    *(
        (name, "DOUBLE", "DOUBLE")
        for name in ("pow", "atan2", "log", "greatest", "least", "nullif", "coalesce")
    ),
    *(
        (name, type, "COUNT")
        for name in ("round", "trunc")
        for type in ("DOUBLE", "SMALLINT:0|15|-149|9999")
    ),
    *(
        (name, type, type)
        for name in ("greatest", "nullif", "coalesce")
        for type in ("VARCHAR", "DATE", "INTEGER[]")
    ),
    *(
        (name, "VARCHAR")
        for name in [
            "length",
            "strlen",
            "upper",
            "lower",
            "trim",
            "ltrim",
            "rtrim",
            "ascii",
            "md5",
            "sha256",
            "hex",
        ]
    ),
    *(
        (name, "VARCHAR", "VARCHAR")
        for name in [
            "starts_with",
            "ends_with",
            "contains",
            "strpos",
            "trim",
            "concat",
            "string_split",
        ]
    ),
    *(
        (name, "VARCHAR", "COUNT")
        for name in ("substring", "left", "right", "repeat", "list_extract")
    ),
    *((name, type) for name in PARTS.split() for type in ("TIMESTAMP", "INTERVAL")),
    *((name, type) for name in DATE_ONLY.split() for type in ("DATE", "TIMESTAMP")),
    *((name, "COUNT") for name in ("to_years", "to_weeks", "to_hours", "to_seconds")),
    ("abs", "BIGINT"),
    ("list_slice", "INTEGER[]:[1, 2, 3, 4]", "COUNT", "COUNT", "INTEGER:-2|-1|2"),
    *(
        (name, DAYS, DAYS, "INTERVAL:1 month|-1 month|9 days")
        for name in ("range", "generate_series")
    ),
    ("list_extract", "INTEGER[]", "INTEGER"),
    *((name, DOCUMENTS, PATHS) for name in ("json_extract", "json_extract_string")),
    ("json_extract", DOCUMENTS, "COUNT"),
    ("json_valid", "VARCHAR:1|{|[1, 2]|"),
    ("factorial", "INTEGER:0|5|33|40"),
    ("range", "COUNT"),
    ("range", "COUNT", "COUNT", "COUNT"),
    ("generate_series", "COUNT", "COUNT", "COUNT"),
    ("list_has_any", "INTEGER[]", "INTEGER[]"),
    ("list_has_all", "INTEGER[]", "INTEGER[]"),
    ("not_like_escape", "VARCHAR", "VARCHAR:100!%|%", "VARCHAR:!"),
    *(
        (name, "VARCHAR", PATTERNS)
        for name in ("regexp_matches", "regexp_full_match", "regexp_extract")
    ),
    ("regexp_replace", "VARCHAR", PATTERNS, "VARCHAR:|<\\0>"),
    ("hour", "TIME"),
    ("hour", "DATE"),
    ("xor", "INTEGER", "INTEGER"),
    ("coalesce", "INTEGER", MONEY, "BIGINT"),
    ("substring", "VARCHAR", "COUNT", "COUNT"),
    ("lpad", "VARCHAR", "COUNT", "VARCHAR:|é|xy"),
    ("rpad", "VARCHAR", "COUNT", "VARCHAR:|é|xy"),
    ("replace", "VARCHAR", "VARCHAR", "VARCHAR:|é"),
    ("split_part", "VARCHAR", "VARCHAR:|,|l", "COUNT"),
    ("concat_ws", "VARCHAR:|,", "VARCHAR", "INTEGER"),
    ("like_escape", "VARCHAR", "VARCHAR:100!%|a\\b|!_|%", "VARCHAR:!|"),
    ("chr", "INTEGER:65|233|128512"),
    ("octet_length", "BLOB"),
    ("hex", "BIGINT"),
    ("make_date", "INTEGER:2023|2024|-5", "INTEGER:0|2|12", "INTEGER:1|29|32"),
    ("length", "INTEGER[]"),
    ("list_value", "INTEGER", MONEY),
    ("list_value", "VARCHAR[]", "VARCHAR[]"),
    ("list_extract", "VARCHAR[]", "COUNT"),
    ("list_slice", "INTEGER[]", "COUNT", "COUNT"),
    ("list_slice", "VARCHAR:héllo", "COUNT", "COUNT"),
    ("list_concat", "INTEGER[]", "INTEGER[]"),
    ("list_contains", "INTEGER[]", "INTEGER"),
    ("list_contains", "DOUBLE[]", "DOUBLE"),
    ("map", "VARCHAR[]", "INTEGER[]"),
    ("map_extract_value", MAP, "VARCHAR"),
    ("map_keys", MAP),
    ("map_values", MAP),
    ("cardinality", MAP),
    ("list_distance", "DOUBLE[]:[1, 2]|[0, -1]", "DOUBLE[]:[4, 6]|[1]"),
]
ZONES = ["UTC", "Europe/Paris"]


def infix(operator, *specs, **options):
    check(f"a {operator.replace('_', ' ')} b", partial(call, operator), *specs, **options)


@pytest.mark.parametrize("operator", ["+", "-", "*", "/", "//"])
@pytest.mark.parametrize("specs", NUMBER_PAIRS, ids=" ".join)
def test_arithmetic(operator, specs):
    infix(operator, *specs)


@pytest.mark.parametrize(
    "left", ["COUNT", "UBIGINT", "HUGEINT", "DOUBLE", MONEY, f"{WIDE}:7.25|-1"]
)
@pytest.mark.parametrize("right", ["INTEGER", "DOUBLE", MONEY, "DECIMAL(3,3)"])
def test_remainder(left, right):
    infix("%", left, right)


@pytest.mark.parametrize("spec", ["TINYINT", "BIGINT", "DOUBLE", MONEY, "INTERVAL"])
def test_negation(spec):
    check("-a", partial(call, "negate"), spec)


@pytest.mark.parametrize("spec", ["SMALLINT", "UINTEGER"])
def test_bits(spec):
    for operator in ("&", "|", ">>"):
        infix(operator, spec, spec)
    check("~a", partial(call, "~"), spec)


@pytest.mark.parametrize("operator", ["=", "<", ">=", "is_distinct_from"])
@pytest.mark.parametrize("specs", COMPARED, ids=" ".join)
def test_comparison(operator, specs):
    infix(operator, *specs)


@pytest.mark.parametrize("spec", ["INTEGER", "DOUBLE", "VARCHAR"])
def test_in_and_between(spec):
    check("a IN (b, c)", partial(call, "in"), spec, spec, spec)
    check("a BETWEEN b AND c", partial(call, "between"), spec, spec, spec)


@pytest.mark.parametrize(
    ("operator", "left", "right"),
    [
        ("and", "BOOLEAN", "BOOLEAN"),
        ("or", "BOOLEAN", "BOOLEAN"),
        ("<<", "INTEGER", "COUNT"),
        ("like", "VARCHAR", "VARCHAR"),
        ("ilike", "VARCHAR", "VARCHAR:A|%WORLD|STRA_E%|a\\B"),
        ("||", "VARCHAR", "INTEGER"),
        ("||", "BLOB", "BLOB"),
        ("||", "INTEGER[]", "INTEGER[]"),
        ("+", "COUNT", "DATE"),
        ("+", "DATE", "BIGINT"),
        ("+", "BOOLEAN", "INTEGER"),
        ("-", "DATE", "DATE"),
        ("+", "DATE", "TIME"),
        ("-", "DATE", "INTERVAL"),
        ("+", "INTERVAL", "TIMESTAMP"),
        ("-", "TIME", "INTERVAL"),
        ("-", "TIMESTAMP", "TIMESTAMP"),
        ("-", "INTERVAL", "INTERVAL"),
        ("*", "COUNT", "INTERVAL"),
        ("*", "INTERVAL", "DOUBLE:1.5|-0.3|nan"),
        ("/", "INTERVAL", "COUNT"),
    ],
)
def test_operator(operator, left, right):
    infix(operator, left, right)


@pytest.mark.parametrize("signature", FUNCTIONS, ids=" ".join)
def test_function(signature):
    name, *specs = signature
    check(f"{name}({', '.join('abcd'[: len(specs)])})", partial(call, name), *specs)


@pytest.mark.parametrize("name", ["round", "trunc"])
@pytest.mark.parametrize("digits", [-1, 0, 1, 5])
def test_rounding_decimals(name, digits):
    spec = f"{MONEY}:0|1.55|-2.5|-0.05|994.99"
    check(f"{name}(a, {digits})", lambda a: call(name, a, Literal(digits, INTEGER)), spec)


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("unit", ["decade", "year", "quarter", "month", "week", "day", "hour"])
def test_units(unit, zone):
    part, type = Literal(unit, VARCHAR), "TIMESTAMP" if zone == "UTC" else "TIMESTAMPTZ"
    check(f"date_trunc('{unit}', a)", partial(call, "date_trunc", part), type, zone=zone)
    check(f"date_part('{unit}', a)", partial(call, "date_part", part), type, zone=zone)
    check(f"date_diff('{unit}', a, b)", partial(call, "date_diff", part), type, type, zone=zone)


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize(
    ("operator", "other"),
    [("+", "INTERVAL"), ("-", "INTERVAL"), ("-", "TIMESTAMPTZ"), ("<", "TIMESTAMP")],
)
def test_instants(operator, other, zone):
    infix(operator, "TIMESTAMPTZ", other, zone=zone)


@pytest.mark.parametrize("type", ["TIMESTAMP", "TIMESTAMPTZ"])
def test_at_time_zone(type):
    check(
        "timezone(b, a)",
        lambda a, b: call("timezone", b, a),
        type,
        "VARCHAR:Europe/Paris|asia/tokyo",
    )


@pytest.mark.parametrize("options", ["i", "g", "l"])
def test_regexp_options(options):
    constants = [Literal(value, VARCHAR) for value in ("(L).", "-", options)]
    check(
        f"regexp_replace(a, '(L).', '-', '{options}')",
        lambda a: call("regexp_replace", a, *constants),
        "VARCHAR",
    )


def test_regexp_group():
    constants = Literal(r"(\w+) (\w+)", VARCHAR), Literal(2, INTEGER)
    check(
        r"regexp_extract(a, '(\w+) (\w+)', 2)",
        lambda a: call("regexp_extract", a, *constants),
        "VARCHAR",
    )


@pytest.mark.parametrize("type", ["DATE", "TIMESTAMP", "TIMESTAMPTZ"])
def test_strftime(type):
    format = "{%Y-%m-%d %H:%M:%S.%f} %a %A %b %B %-d %-m %y %j %I %p %g %V %u %w %%"
    constant = Literal(format, VARCHAR)
    check(
        f"strftime(a, '{format}')",
        lambda a: call("strftime", a, constant),
        type,
        zone="Asia/Tokyo" if "TZ" in type else "UTC",
    )


@pytest.mark.parametrize("parameters", ["x", "x, i"])
@pytest.mark.parametrize(("name", "operator"), [("list_transform", "+"), ("list_filter", ">")])
def test_lambdas(name, operator, parameters):
    def build(a, b):
        x, i = Column.new("x", INTEGER), Column.new("i", BIGINT)
        used = (x, i) if "i" in parameters else (x,)
        body = call(operator, call("*", x, used[-1]), b)
        return call(name, a, Lambda(used, body, body.type))

    check(
        f"{name}(a, lambda {parameters}: x * {parameters[-1]} {operator} b)",
        build,
        "INTEGER[]",
        "COUNT",
    )


def test_fields():
    check("a.B", lambda a: call("struct_extract", a, Literal("B", VARCHAR)), STRUCT)
