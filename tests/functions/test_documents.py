"""JSON functions, operators and casts give DuckDB's answers, with the kernel and without."""

import json
import random

import pyarrow as pa
import pytest

from nunatak.execution.expressions import json_arrays
from nunatak.execution.expressions.text_arrays import KERNEL_ROWS
from nunatak_sql.errors import LimitExceededError
from nunatak_sql.functions.json_values import parse_path
from support.combinations import compare, literal

DOCUMENTS = [
    *(
        "1",
        "-0",
        "2.50",
        "null",
        "true",
        '"é\\n"',
        "[]",
        "{}",
        "[1, -1, null]",
        "[1, 2.5,]",
        "",
        "[,]",
    ),
    "[1e2, 1E21, 1e20, 1e-6, 1e-7, -0.0, 18446744073709551616, 1e999, NaN, -inf]",
    '{"a": {"b": [1, {"b": null}], "c": "x"}, "b": [{"a": 2}, {"c": [3]}], "1": false}',
    '{"a": 1, "a": "twice", "b c": "\\u001f\\/\\ud83d\\ude00", "": 0, "a/b": 1}',
    '{"a": null}',
    '"\\ud83d"',
]
PATHS = ["$", "", "a", "1", "b c", "a/b", "$.a", "$.a.b[1].b", '$."b c"', "$[0]", "$[#-1]", "$[-2]"]
PATHS += ["$[#]", "/a/b/0", "/", "/a~1b", "/1", "$.", "$[x]", "$a"]
WILD = ["$.*", "$[*]", "$.b[*].a", "$..b", "$.**", "$..*", "$..[0]", "$.**.b", "$.**[*]", "$..**"]
LOOKUPS = ["json_extract", "json_extract_string", "json_value", "json_exists", "json_type"]
LOOKUPS += ["json_keys", "json_array_length"]
CAST = ["1", "2.5", "-1", '"7"', '"07"', '"2.5"', '"x"', "true", "null", "[1, null]", '["a", [1]]']
CAST += ['{"a": 1}', '{"a": "x", "b": [2]}', '{"A": 1}', '"2020-01-02"', "1e30", "300", "NaN"]
TYPES = ["TINYINT", "BIGINT", "DOUBLE", "DECIMAL(5,1)", "BOOLEAN", "DATE", "VARCHAR", "INT[]"]
TYPES += [
    "VARCHAR[]",
    "JSON[]",
    "INT[2]",
    "STRUCT(a INT)",
    "STRUCT(a TEXT, b INT[])",
    "MAP(TEXT, INT)",
]
STRUCTURES = ['"INT"', '["VARCHAR"]', '{"a": "VARCHAR"}', '{"a": "JSON", "b": ["DOUBLE"]}', "[]"]
CASES = [
    *((f"{name}(a, b)", DOCUMENTS, PATHS) for name in LOOKUPS),
    *(
        (f"{name}(a, {path})", DOCUMENTS)
        for name in LOOKUPS
        for path in ("'a'", "'$.*'", "['a', '$[0]']")
    ),
    *((f"a -> {literal(path)}", DOCUMENTS) for path in WILD),
    ("a ->> b", DOCUMENTS, [-9, -1, 0, 1]),
    ("a -> 'a' -> 'b' ->> 0", DOCUMENTS),
    ("(a::JSON).a.b[1]", DOCUMENTS),
    *(
        (f"{name}(a)", DOCUMENTS)
        for name in (
            "json",
            "json_valid",
            "json_structure",
            "json_type",
            "json_keys",
        )
    ),
    ("json_pretty(a)", [text for text in DOCUMENTS if "NaN" not in text]),
    ("json_contains(a, b)", DOCUMENTS, [*DOCUMENTS, '{"b": [1]}', "[3]"]),
    ("json_merge_patch(a, b)", DOCUMENTS, DOCUMENTS),
    ('json_merge_patch(a, b, \'{"a": {"c": null}}\')', DOCUMENTS, DOCUMENTS),
    ("TRY_CAST(a AS JSON)", DOCUMENTS),
    ("json_array(a::JSON, a, [a::JSON])", DOCUMENTS),
    ("json_object(a, b, 'c', {'x': [b], 'y': b > 0}, 'd', NULL)", ["", 'é"\n'], [1, -1]),
    ("[to_json(a), a::JSON, to_json(a::FLOAT), to_json(MAP {a: (1, a)})]", [0.1, 1e21, 1e-7, 1e16]),
    ("[json_array(), json_object(), to_json(NULL), json_quote(a), array_to_json([a])]", [1]),
    *((f"{cast}(a::JSON AS {type})", CAST) for cast in ("CAST", "TRY_CAST") for type in TYPES),
    *(
        (f"{name}(a, {literal(structure)})", CAST)
        for name in ("from_json", "json_transform_strict")
        for structure in STRUCTURES
    ),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_agrees_with_duckdb(both, case):
    compare(both, *case)


def test_aggregates(both):
    both.register(t={"g": [1, 1, 2], "k": ["a", 'b"', "c"], "v": [1.5, None, 3.0]})
    calls = "json_group_array(v) a, json_group_object(k, v) b, json_group_structure({'v': v}) c"
    both.check(f"SELECT g, {calls} FROM t GROUP BY g")
    both.check(f"SELECT {calls} FROM t WHERE g > 2")


@pytest.mark.parametrize("function", ["json_each", "json_tree"])
@pytest.mark.parametrize("path", ["", ", '$.a'", ", '$.b[1]'"])
def test_rows_of_a_document(both, function, path):
    both.register(t={"j": [*DOCUMENTS[:10], *DOCUMENTS[12:16], None]})
    both.check(f"SELECT j, e.* FROM t, {function}(j{path}) e")


def test_nesting_past_the_limit_is_refused(con):
    with pytest.raises(LimitExceededError, match="nested JSON"):
        con.sql("SELECT json_valid(repeat('[', 100000) || repeat(']', 100000))")


def random_value(generator, depth):
    kind = generator.randrange(7 if depth else 4)
    if kind > 3:
        items = [random_value(generator, depth - 1) for _ in range(generator.randrange(4))]
        return items if kind == 4 else {generator.choice(["a", "b", "", "é"]): v for v in items}
    number = round(generator.uniform(-9, 9), generator.randrange(18)) * 10 ** generator.randint(
        -8, 18
    )
    text = "".join(generator.choices('ab "\\/\n\x1fé€😀', k=generator.randrange(4)))
    return [number, int(number), text, generator.choice([None, True, False])][kind]


def random_documents(count):
    """Half of them are damaged."""
    generator = random.Random(7)
    for _ in range(count):
        style = {"ensure_ascii": generator.random() < 0.5, "indent": generator.choice([None, 1])}
        text = json.dumps(random_value(generator, 3), **style)
        if generator.random() < 0.5:
            at = generator.randrange(len(text) + 1)
            inserted = generator.choice(["", *'[]{},:"\\0.e-u ', "nan", "00", "\\u"])
            text = text[:at] + inserted + text[at + generator.choice([0, 0, 1, 999]) :]
        yield text


def test_the_kernel_reads_random_documents_as_duckdb_does(duck):
    texts = pa.array(["skipped", *random_documents(8000), "[" * 99 + "]" * 99, None])[1:]
    duck.register("t", pa.table({"j": texts}))
    valid = json_arrays.are_valid(texts)
    assert (
        valid.to_pylist() == duck.sql("SELECT json_valid(j) FROM t").to_arrow_table()[0].to_pylist()
    )
    texts = texts.filter(valid.fill_null(True))
    assert len(texts) > KERNEL_ROWS
    duck.register("t", pa.table({"j": texts}))
    lengths = json_arrays.lengths(json_arrays.extract(texts, ())).to_pylist()
    assert lengths == [n for (n,) in duck.sql("SELECT json_array_length(j) FROM t").fetchall()]
    for path in ("$", "a", "é", "/", "$.a.b", "$[1]", "$[#-1].a", "$[-3]", "/0/a"):
        for operator in ("->", "->>"):
            theirs = duck.sql(f"SELECT j {operator} '{path}' FROM t").fetchall()
            ours = json_arrays.extract(texts, parse_path(path), as_text=operator == "->>")
            ours.validate(full=True)
            assert ours.to_pylist() == [value for (value,) in theirs], path
