"""The forms of expressions, by the kind of their result.

`{int}` stands for any expression of that kind, `{same}` for one of the result's kind, and `{any}`
for one of a kind that is drawn once for the whole form. The other names are in WORDS.

No form tells -0.0 from 0.0, since either may stand for a group or be the minimum.
"""

KINDS = {"int": 10, "text": 4, "decimal": 2, "float": 2, "bool": 1.5, "date": 1.5, "time": 0.7}

WORDS = {
    "compare": ("=", "=", "<>", "<", "<=", ">", ">="),
    "small": ("1", "2", "3"),
    "signed": ("0", "1", "2", "-1", "-2", "5"),
    "not": ("", "NOT "),
    "pattern": ("'a%'", "'%b%'", "'_'", "'%'", "'%é'", "'a_c'", "''", "'日%'"),
    "regex": ("'^a'", "'[a-c]+'", "'.$'", "'b|é'"),
    "part": ("year", "month", "day", "quarter", "dayofweek", "dayofyear", "week"),
    "unit": ("year", "month", "day"),
    "integer": ("INTEGER", "BIGINT", "SMALLINT"),
}

LITERALS = {
    "int": ("1", "0", "2", "3", "5", "(-1)", "10", "4"),
    "text": ("'a'", "''", "'b'", "'ab'", "'é'", "'日本'", "'A'", "'it''s'"),
    "decimal": ("1.00", "2.5", "0.0", "(-1.5)", "19.99", "0.005"),
    "float": ("1e0", "0e0", "2.5e0", "(-1.5e0)", "'nan'::DOUBLE", "'inf'::DOUBLE", "0.5::FLOAT"),
    "bool": ("true", "false"),
    "date": ("DATE '2024-02-29'", "DATE '1970-01-01'", "DATE '2024-01-01'", "DATE '2024-03-01'"),
    "time": ("TIMESTAMP '2024-03-01 00:00:00'", "TIMESTAMP '1969-12-31 23:59:59.5'"),
    "list": ("[1, 2]", "[3, NULL]", "[]::INTEGER[]"),
}

TYPE_NAMES = {
    "int": "INTEGER",
    "text": "VARCHAR",
    "decimal": "DECIMAL(7,2)",
    "float": "DOUBLE",
    "bool": "BOOLEAN",
    "date": "DATE",
    "time": "TIMESTAMP",
    "list": "INTEGER[]",
}

OF_ANY_KIND = (
    "coalesce({same}, {same})",
    "nullif({same}, {same})",
    "CASE WHEN {bool} THEN {same} ELSE {same} END",
    "CASE WHEN {bool} THEN {same} END",
    "CASE {any} WHEN {any} THEN {same} WHEN {any} THEN {same} END",
    "greatest({same}, {same})",
    "least({same}, {same})",
)

SCALARS = {
    "int": (
        *("({int} + {int})", "({int} - {int})", "({int} * {int})", "({int} + {small})") * 2,
        *("({int} // {int})", "({int} % {int})", "({int} % {small})", "(- {int})", "abs({int})"),
        *("sign({int})", "({int} & {int})", "length({text})", "strpos({text}, {text})"),
        *("{part}({date})", "{part}({time})", "({date} - {date})", "len({list})"),
        *("date_diff('{unit}', {date}, {date})", "({list})[{signed}]"),
        *("CAST({int} AS BIGINT)", "CAST({bool} AS INTEGER)", "CAST({decimal} AS BIGINT)"),
        *("TRY_CAST({float} AS {integer})", "TRY_CAST({int} AS {integer})"),
        *("TRY_CAST({text} AS INTEGER)", "struct_pack(a := {int}, b := {any}).a"),
    ),
    "decimal": (
        *("({decimal} + {decimal})", "({decimal} - {int})", "({decimal} * {small})"),
        *("({decimal} * {decimal})", "(- {decimal})", "abs({decimal})", "floor({decimal})"),
        *("round({decimal}, {signed})", "TRY_CAST({int} AS DECIMAL(9,1))"),
        *("TRY_CAST({decimal} AS DECIMAL(4,1))", "coalesce({decimal}, {int})"),
    ),
    "float": (
        *("({float} + {float})", "({float} - {int})", "({float} * {float})", "(- {float})"),
        *("({float} / nullif({float}, 0))", "({int} / {int})", "({decimal} / {small})"),
        *("abs({float})", "floor({float})", "ceil({float})", "round({float})"),
        *("sqrt(abs({float}))", "CAST({int} AS DOUBLE)", "CAST({float} AS DOUBLE)"),
    ),
    "text": (
        *("({text} || {text})", "concat({text}, {int})", "upper({text})", "lower({text})"),
        *("substring({text}, {signed}, {small})", "left({text}, {signed})", "trim({text})"),
        *("right({text}, {signed})", "replace({text}, {text}, {text})", "lpad({text}, 3, 'é')"),
        *("concat_ws('-', {text}, {text})", "regexp_replace({text}, {regex}, 'x')"),
        *("CAST({int} AS VARCHAR)", "CAST({decimal} AS VARCHAR)", "CAST({date} AS VARCHAR)"),
        *("CAST({time} AS VARCHAR)", "CAST({bool} AS VARCHAR)", "strftime({date}, '%Y-%m')"),
    ),
    "bool": (
        *("({any} {compare} {any})",) * 12,
        *("({bool} AND {bool})", "({bool} OR {bool})", "(NOT {bool})") * 3,
        *("({any} IS {not}NULL)", "({any} IS {not}DISTINCT FROM {any})") * 2,
        *("({any} {not}BETWEEN {any} AND {any})", "({any} {not}IN ({any}, {any}, {any}))") * 2,
        *("({int} {compare} {decimal})", "({float} {compare} {int})", "({date} {compare} {time})"),
        *("({text} {not}LIKE {pattern})", "({text} ILIKE {pattern})", "({bool} IS {not}TRUE)"),
        *("starts_with({text}, {text})", "contains({text}, {text})", "isnan({float})"),
        *("regexp_matches({text}, {regex})", "list_contains({list}, {int})"),
        "(({bool} AND {bool}) OR ({bool} AND {bool}))",
    ),
    "date": (
        *("({date} + {signed})", "CAST({time} AS DATE)", "last_day({date})"),
        "CAST(date_trunc('{unit}', {date}) AS DATE)",
    ),
    "time": (
        *("({time} + INTERVAL {small} {unit})", "({date} - INTERVAL {small} {unit})"),
        *("date_trunc('{unit}', {time})", "CAST({date} AS TIMESTAMP)"),
    ),
    "list": ("[{int}, {int}]", "[{int}]", "list_concat({list}, {list})", "range({small})"),
}

# A function, its argument, and what is wrapped around the call. Sums of floats take small whole
# numbers, which add up alike in any order, and a pass through FLOAT drops a mean's last bits.
_ROUNDED = "CAST(CAST({} AS FLOAT) AS DOUBLE)"
AGGREGATES = {
    "int": (
        *(("count", "*", "{}"), ("count", "{any}", "{}"), ("sum", "{int}", "{}")) * 3,
        *(("bit_or", "{int}", "{}"), ("count_if", "{bool}", "{}")),
    ),
    "decimal": (("sum", "{decimal}", "{}"),) * 2,
    "float": (
        *(("avg", "{int}", _ROUNDED), ("avg", "{decimal}", _ROUNDED)),
        *(("sum", "floor({float} % 64)", "{}"), ("median", "{int} % 64", "{}")),
        ("stddev_samp", "{int} % 64", "round({}, 5)"),
    ),
    "bool": (("bool_and", "{bool}", "{}"), ("bool_or", "{bool}", "{}")),
}
