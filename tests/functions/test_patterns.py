"""Regular expressions, LIKE and GLOB give DuckDB's answers."""

import random

import pytest

from nunatak_sql.errors import DataError
from support.combinations import compare, literal

TEXTS = ["", "aab", "Hello World", "a,,b,", "é1 ٣2\nÉ", "ab(c) 10%", "abcdefghij"]
PATTERNS = [
    *("", "a", "^a", "a*", ",*", "$", r"\b", r"\w+", r"(\d+)(%)?", "(a)|b", "é|.$", "(?i)(L+)o"),
    *(r"[(](c)\)", r"(?P<x>a)(?:a|(b))", r"[[:alpha:](]+", r"\Q(c", "(.)" * 9, r"(?m)^\pL"),
]
EVERY_GROUP = "".join(f"\\{group}" for group in range(9, -1, -1))
REPLACEMENTS = ["", "é", r"<\0>", r"\2\\\1", r"x\qy", "x\\", EVERY_GROUP]


def random_texts(alphabet, count, longest):
    generator = random.Random(alphabet)
    return ["".join(generator.choices(alphabet, k=n % longest)) for n in range(count)]


CASES = [
    *(
        (expression, TEXTS, PATTERNS)
        for expression in (
            "regexp_matches(a, b)",
            "regexp_matches(a, b, 'l')",
            "regexp_full_match(a, b, 'is')",
            "a SIMILAR TO b",
            "a !~ b",
            "regexp_split_to_array(a, b)",
            "regexp_split_to_array(a, b, 'i')",
            *(f"regexp_extract(a, b, {group})" for group in (0, 1, 2, 9, "NULL::INT")),
            *(f"regexp_extract_all(a, b, {group})" for group in (-1, 0, 1, 2)),
        )
    ),
    ("regexp_extract_all(a, b)", ["a\x01a"], PATTERNS),
    ("regexp_replace(a, b, c)", TEXTS, PATTERNS, REPLACEMENTS),
    ("regexp_replace(a, b, c, 'g')", TEXTS, PATTERNS, REPLACEMENTS),
    *(
        (f"{name}(a, {literal(pattern)}, {names})", TEXTS)
        for name in ("regexp_extract", "regexp_extract_all")
        for pattern in (r"(\w)(b)?", "(a)")
        for names in ("['x', 'y z']", "['x', 'X']")
    ),
    ("regexp_matches(a, b)", TEXTS, ["a)(b", "(?=a)"]),
    ("regexp_extract(a, '(')", TEXTS),
    ("regexp_matches(a, 'a', b)", TEXTS, ["i"]),
    ("regexp_matches(a, 'a', 'g')", TEXTS),
    ("regexp_extract(a, 'a', 10)", TEXTS),
    ("a GLOB b", random_texts("ab-]é!\\", 40, 4), random_texts("ab*?[[]]!-\\é", 400, 7)),
    ("a GLOB b", [*"abc-]![^"], ["[a-c]", "[!a]", "[]]", "[]-a]", "[a-]", "[a-]]", "[!]", "[^a]"]),
    ("a LIKE b", random_texts("aé%\\\n", 30, 4), random_texts("aé%_\\", 60, 5)),
    ("a ILIKE b", random_texts("aAéÉ%", 30, 4), random_texts("aÉ%_", 60, 5)),
    ("a LIKE b ESCAPE '$'", ["a%", "a$", "ab", "\\"], ["a$%", "a$$", "$a_", "\\"]),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_agrees_with_duckdb(both, case):
    compare(both, *case)


def test_a_character_is_never_cut_in_two(con):
    with pytest.raises(DataError, match="no valid text"):
        con.sql(r"SELECT regexp_extract('é', '\C')")


def test_splitting_into_rows(both):
    both.check("SELECT regexp_split_to_table('a b  c', ' +') AS v")
