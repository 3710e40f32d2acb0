"""Text, Unicode, similarity, encodings and paths give DuckDB's answers."""

import datetime as dt
import math
import random
import time

import pytest

from nunatak_sql.errors import LimitExceededError, NotSupportedError
from support.combinations import compare

TEXTS = [
    "",
    "a",
    "Hello World",
    " pad\t",
    "straße İΣǅ",
    "e\u0301é한",
    "🇩🇪👩‍👩‍👧x",
    "a\r\nb",
    "é\r\n",
    "a\0b",
]
PIECES = ["", "a", "l", "lo", "aab", "é", "e", "\u0301", " "]
COUNTS = [-20, -2, -1, 0, 1, 2, 20]
BYTES = [b"", b"a", b"ab", b"\x00\xff'", "é".encode(), b"0123456789abcdefg"]
BROKEN = b"a\x80\xa9\xc0\xc3\xe2\xed\xf0\xff"
INTEGERS = [-(2**63), -1025, -1, 0, 1, 255, 999, 1000, 1023, 1024, 1999, 10**7, 2**63 - 1]
PATHS = ["", "/", "a", "/a", "a/", "//a", "/a//b/", "a/b.tar.gz", r"c:\é\x.y", ".b", "a.b/c", "//"]
SEPARATORS = ["system", "both_slash", "forward_slash", "backslash", "other"]
UUIDS = [f"018f3f7e-0000-{version}000-8000-000000000000" for version in "147f"]
WORDS = ["".join(random.Random(n).choices("abcé", k=n % 13)) for n in range(40)]
OF_TEXT = """upper lower length strlen bit_length ascii unicode reverse length_grapheme trim
    nfc_normalize strip_accents encode hex bin md5 sha1 sha256 md5_number_lower md5_number_upper
    url_encode regexp_escape hash to_json"""
OF_TWO = "starts_with ends_with contains instr trim ltrim rtrim string_split concat hash"
MEASURES = "levenshtein damerau_levenshtein hamming jaccard jaro_similarity jaro_winkler_similarity"
HASHED = "TINYINT SMALLINT INTEGER UTINYINT UINTEGER UBIGINT HUGEINT BOOLEAN FLOAT DECIMAL(4,1) \
    DECIMAL(9,1) DECIMAL(18,1) DECIMAL(30,1)"

CASES = [
    *((f"{name}(a)", TEXTS) for name in OF_TEXT.split()),
    *((f"{name}(a, b)", TEXTS, PIECES) for name in OF_TWO.split()),
    *((f"{name}(a, b)", WORDS, WORDS) for name in MEASURES.split()),
    ("jaro_winkler_similarity(a, b, c)", WORDS[:14], WORDS[:14], [0.0, 0.71, 0.9, 2.0]),
    *(
        (f"{name}(a, b)", TEXTS, COUNTS)
        for name in ("left", "right", "repeat", "substr", "left_grapheme", "right_grapheme")
    ),
    ("substring_grapheme(a, b)", TEXTS, COUNTS),
    ("substring_grapheme(a, b, c)", TEXTS, COUNTS, COUNTS[3:]),
    ("substring_grapheme(a, b, c)", TEXTS, COUNTS[2:], COUNTS[:3]),
    ("substring(a, b, c)", TEXTS, COUNTS, COUNTS),
    ("translate(a, b, c)", TEXTS, PIECES, PIECES),
    ("replace(a, b, c)", TEXTS, PIECES, PIECES),
    ("split_part(a, b, c)", TEXTS, PIECES, COUNTS),
    ("lpad(a, b::INT, c)", TEXTS, COUNTS, PIECES),
    ("rpad(a, b::INT, c)", TEXTS, COUNTS, PIECES),
    ("chr(a::INT)", [-1, 0, 65, 233, 0xD800, 0x1F600, 0x110000]),
    *((f"{name}(a)", BYTES) for name in ("hex", "base64", "decode", "sha1", "md5", "hash")),
    (
        "decode(a, 'replace')",
        [bytes(random.Random(n).choices(BROKEN, k=n % 7)) for n in range(300)],
    ),
    ("decode(a, b)", [b"a\xffb\x80", "é".encode()], ["ignore", "strict", "REPLACE"]),
    ("octet_length(a || b)", BYTES, BYTES),
    ("repeat(a, b)", [[], [1, None]], COUNTS),
    ("repeat(a, b)", BYTES, COUNTS),
    *(
        (f"{name}(a::{type})", INTEGERS)
        for name in ("hex", "bin")
        for type in ("INTEGER", "BIGINT", "UBIGINT", "HUGEINT")
    ),
    *((f"hash(a::{type})", INTEGERS) for type in HASHED.split()),
    ("hash(a, b, NULL)", [0.0, -0.0, 1.5, math.nan, -math.nan], INTEGERS),
    ("hash(a, a::DATE, a::TIME)", [dt.datetime(1960, 1, 1, 5), dt.datetime(2024, 2, 29)]),
    ("unhex(a)", ["", "a", "0aFf", "abc", "g", " 1", "0x1", "1_0"]),
    ("unbin(a)", ["", "1", "01100001", "100000001", "2"]),
    ("to_base(a, b::INT, c::INT)", INTEGERS, [1, 2, 36, 37], [-1, 0, 8, 65]),
    (
        "from_base64(a)",
        ["", "YQ==", "YWI=", "YWJj", "YQ", "YR==", "YQ=a", "Y===", "YQ==YQ==", "é=="],
    ),
    ("url_decode(a)", ["", "a+b%20c", "%", "%2", "%zz%41", "%c3%A9", "%ff", "é"]),
    ("uuid_extract_version(a::UUID)", UUIDS),
    ("uuid_extract_timestamp(a::UUID)", UUIDS),
    *((f"parse_{part}(a, b)", PATHS, SEPARATORS) for part in ("dirname", "dirpath", "filename")),
    *((f"parse_path(a, {separator!r})", PATHS) for separator in SEPARATORS),
    ("parse_path(a, b)", PATHS, ["both_slash"]),
    ("parse_dirname(a, NULL)", PATHS),
    ("parse_filename(a, b, c)", PATHS, [True, False], SEPARATORS),
    ("[parse_filename(a), parse_filename(a, true), parse_dirpath(a)]", PATHS),
    ("[format_bytes(a), formatReadableDecimalSize(a)]", INTEGERS),
    (
        "parse_formatted_bytes(a)",
        ["1.5 KiB", " 1e3kb ", "2 m", "1 gigabytes", "1", "-1b", "", "9e99b"],
    ),
    ("bar(a, 0, b, c)", [-1, 0.33, 5, math.nan, math.inf], [0, 1, 10.0], [0, 1, 2.5, 7, 1001]),
    ("bar(a, 0, 20)", COUNTS),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_agrees_with_duckdb(both, case):
    compare(both, *case)


def test_uuids_are_distinct_and_carry_their_version(con):
    before = time.time()
    [row] = con.sql(
        """SELECT count(DISTINCT a) AS a, count(DISTINCT b) AS b,
            min(uuid_extract_version(a)) AS v4, max(uuid_extract_version(b)) AS v7,
            min(uuid_extract_timestamp(b)) AS made
        FROM (SELECT uuid() AS a, uuidv7() AS b FROM range(500))"""
    ).to_pylist()
    assert before - 1 <= row.pop("made").timestamp() <= time.time()
    assert row == {"a": 500, "b": 500, "v4": 4, "v7": 7}


@pytest.mark.parametrize(
    "call",
    [
        "repeat('ab', 9223372036854775807)",
        "repeat('ab'::BLOB, 10000000000)",
        "lpad('a', 2000000000, 'x')",
        "rpad('a', (range + 10000000)::INT, 'x')",
        "format('{:999999999}', range)",
        "levenshtein(repeat('a', 20000), repeat('b', 20000))",
    ],
)
def test_huge_arguments_are_refused(con, call):
    with pytest.raises(LimitExceededError):
        con.sql(f"SELECT {call} FROM range(1000)")


@pytest.mark.parametrize("call", ["hash([1])", r"decode('\xE2a'::BLOB, 'ignore')"])
def test_what_cannot_be_exact_is_refused_by_name(con, call):
    with pytest.raises(NotSupportedError, match=call.partition("(")[0]):
        con.sql(f"SELECT {call}")
