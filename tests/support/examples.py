"""The examples of `duckdb_functions()`, as queries with their arguments varied."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import duckdb

from support.duck import Duck

# A message that quotes one byte of a character cannot be decoded.
DUCK_FAILURES = (duckdb.Error, UnicodeDecodeError)

# Calls for the names whose own example does not run in DuckDB, or is only a formula.
_STAND_INS = {
    "!__postfix": "4 !",
    "&&": "[1, 2, 3] && [2, 5]",
    "<->": "[1, 2, 3] <-> [1, 2, 5]",
    "<=>": "[1, 2, 3] <=> [1, 2, 5]",
    "<@": "[2, 3] <@ [1, 2, 3]",
    "@": "@ (-17.4)",
    "@>": "[1, 2, 3] @> [2, 3]",
    "^@": "'abc' ^@ 'a'",
    "~": "~ 15",
    "arg_max_nulls_last": "arg_max_nulls_last(a, b)",
    "arg_min_nulls_last": "arg_min_nulls_last(a, b)",
    "error": "CASE WHEN 1 = 2 THEN error('access_mode') ELSE 3 END",
    "factorial": "factorial(4)",
    "is_histogram_other_bin": "is_histogram_other_bin(1)",
    "ord": "ord('âbcd')",
    "row": "row(7, 7 % 4, 7 / 4)",
    "switch": "switch(1, MAP {1: 'a', 2: 'b'}, 'c')",
    "unicode": "unicode('âbcd')",
    "variant_normalize": "variant_normalize({'b': [1, 2, 3], 'a': 42}::VARIANT)",
    "variant_typeof": "variant_typeof({'a': 42, 'b': [1, 2, 3]}::VARIANT)",
    "st_asbinary": "st_asbinary('POINT(1 2)'::GEOMETRY)",
    "st_astext": "st_astext('POINT(1 2)'::GEOMETRY)",
    "st_aswkb": "st_aswkb('POINT(1 2)'::GEOMETRY)",
    "st_aswkt": "st_aswkt('POINT(1 2)'::GEOMETRY)",
    "st_geomfromwkb": "st_astext(st_geomfromwkb(unhex('0101' || repeat('0', 38))))",
}
_ABSENT_TYPES = re.compile(r"\bBIT\b|BITSTRING|TIMETZ|BIGNUM|VARINT|UHUGEINT", re.I)
_TOKEN = re.compile(r"'(?:[^']|'')*'|lambda [\w, ]+:|.", re.S)
_OTHER_VALUES = {
    r"VARCHAR": ["''", "'Ünï 🦆ß'"],
    r"BLOB": ["''::BLOB", r"'\xC3\xBC'::BLOB"],
    r"TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT": ["0::{type}", "(-2)::{type}"],
    r"FLOAT|DOUBLE|DECIMAL\(.*\)": ["0::{type}", "-({value})"],
    r"BOOLEAN": ["NOT {value}"],
    r"DATE|TIMESTAMP[A-Z_ ]*": ["'1969-12-31 23:59:58.5'::{type}"],
    r"INTERVAL": ["INTERVAL 0 DAY", "-({value})"],
    r"(INTEGER|DOUBLE|FLOAT)\[\]": ["[]::{type}", "[-1, NULL, -1]::{type}"],
    r"VARCHAR\[\]": ["[]::{type}", "['ü', NULL, '']"],
    r".*\[\]": ["[]::{type}"],
    r"MAP\(.*\)": ["map()::{type}"],
}
# For an aggregate: five values of each type, to be dealt out to groups.
_SAMPLES = (
    ("3", "-7", "0", "12", "1"),
    ("2.5::DOUBLE", "-7.25", "0", "12", "0.1"),
    ("'b'", "''", "'Ünï'", "'z'", "'a'"),
    ("true", "false", "true", "true", "false"),
)
_GROUPS = ((0, 1, None, 2, 0, 3, 4), (None,), (1,))


@dataclass(frozen=True)
class Example:
    """A call, cut into the text between its arguments and the arguments."""

    pieces: tuple[str, ...]
    args: tuple[str, ...]

    def with_args(self, changed: dict[int, str]) -> str:
        args = [changed.get(i, arg) for i, arg in enumerate(self.args)]
        return "".join(a + b for a, b in zip(self.pieces, [*args, ""], strict=True))


def queries_by_name(duck: Duck) -> dict[str, Iterator[str]]:
    listed = duck.execute(
        "SELECT function_name, any_value(function_type), min(len(parameters)),"
        " list_sort(list_distinct(flatten(list(examples))))"
        " FROM duckdb_functions() WHERE len(examples) > 0 GROUP BY 1 ORDER BY 1"
    ).fetchall()
    return {name: _queries(duck, name, *rest) for name, *rest in listed}


def _queries(duck: Duck, name: str, kind: str, arity: int, texts: list[str]) -> Iterator[str]:
    texts = [_STAND_INS[name]] if name in _STAND_INS else texts
    for text in (text.strip().rstrip(";") for text in texts):
        if kind == "aggregate":
            yield from _aggregate_queries(name, arity, text)
        elif not _ABSENT_TYPES.search(text):
            yield f"SELECT {text}"
            yield from _scalar_queries(duck, _cut(name, text))


def _aggregate_queries(name: str, arity: int, text: str) -> Iterator[str]:
    calls = [text]
    if not text.lower().startswith(f"{name}("):
        is_alias = re.match(rf"{name}\w*\(", text)
        arguments = text[text.index("(") :] if is_alias else ("(x)", "(y, x)")[arity - 1]
        calls.append(name + arguments)
    for values in _SAMPLES:
        rows = ", ".join(
            f"({g}, {'NULL' if i is None else values[i]}, {(n * 5) % 7 - 2})"
            for g, group in enumerate(_GROUPS)
            for n, i in enumerate(group)
        )
        table = f"(SELECT g, a, b, a AS x, b AS y FROM (VALUES {rows}) AS v(g, a, b))"
        yield f"SELECT g, {', '.join(calls)} FROM {table} GROUP BY g"
        yield f"SELECT {', '.join(calls)} FROM {table} WHERE g < 0"


def _cut(name: str, text: str) -> Example:
    if not name[0].isalpha():
        symbol = name.removesuffix("__postfix")
        left, _, right = (part.strip() for part in text.partition(symbol))
        if left and right:
            return Example(("(", f") {symbol} (", ")"), (left, right))
        return Example(("(", f") {symbol}") if left else (f"{symbol} (", ")"), (left or right,))
    if not (call := re.fullmatch(r"(\w+)\((.+)\)", text, re.S)):
        return Example((text,), ())
    pieces, args = [], []
    for i, argument in enumerate(_split(call[2])):
        label, value = re.findall(r"(?s)^(\w+\s*:=\s*)?(.*)$", argument)[0]
        # An alias often shows the example of the name that it stands for.
        head = call[1] if name in _STAND_INS else name
        pieces.append((", " if i else f"{head}(") + label)
        args.append(value)
    return Example((*pieces, ")"), tuple(args))


def _split(text: str) -> list[str]:
    args, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == "," and depth == 0:
            args.append("")
        else:
            args[-1] += token
    return [arg.strip() for arg in args]


def _scalar_queries(duck: Duck, example: Example) -> Iterator[str]:
    """Each argument in turn takes other values, first as constants and then as a column."""
    for i, value in enumerate(example.args):
        if not (type := _type_of(duck, value)):
            continue
        others = next((v for key, v in _OTHER_VALUES.items() if re.fullmatch(key, type)), [])
        values = [value, *(other.format(type=type, value=value) for other in others)]
        calls = {v: example.with_args({i: v}) for v in [*values, "NULL"]}
        good = [v for v, call in calls.items() if _runs(duck, call)]
        yield from (f"SELECT {call}" for v, call in calls.items() if v in values and v not in good)
        if good:
            yield f"SELECT {', '.join(calls[v] for v in good)}"
            yield _over_column(example.with_args({i: "v"}), good)


def _over_column(call: str, values: Sequence[str]) -> str:
    rows = ", ".join(f"({n}, {value})" for n, value in enumerate(values))
    return f"SELECT n, {call} FROM (VALUES {rows}) AS t(n, v)"


def _type_of(duck: Duck, value: str) -> str | None:
    try:
        return str(duck.execute(f"SELECT {value}").description[0][1])
    except DUCK_FAILURES:
        return None  # a lambda


def _runs(duck: Duck, call: str) -> bool:
    try:
        duck.execute(f"SELECT {call}").to_arrow_table()
    except DUCK_FAILURES:
        return False
    return True
