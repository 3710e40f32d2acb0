"""CSV as people save it gives the rows of a clean file, or an error that says what to do."""

import csv
import io
import random
from datetime import UTC, date, datetime, time
from decimal import ROUND_HALF_UP, Context, Decimal
from uuid import UUID

import pytest

import nunatak
from nunatak.files.csv import decoding

CLEAN = (
    "id,name,zip,amount,day\n"
    "1,Zoë,01234,1234.5,2024-03-04\n"
    "2,José,90210,-17.25,2024-12-25\n"
    "3,,00501,0.5,1999-01-31\n"
)
NAMES = ["id", "name", "zip", "amount", "day"]
ROWS = [
    (1, "Zoë", "01234", 1234.5, date(2024, 3, 4)),
    (2, "José", "90210", -17.25, date(2024, 12, 25)),
    (3, None, "00501", 0.5, date(1999, 1, 31)),
]
SEMICOLONS = CLEAN.replace(",", ";")
QUOTED = "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines())
SAVED = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    **{name: CLEAN.encode(name) for name in ("utf-16", "utf-16-le", "utf-16-be", "cp1252")},
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last break": CLEAN.rstrip(),
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "sep line": "sep=~\r\n" + CLEAN.replace(",", "~"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234,5", "1.234,5"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("1234,5", "1\u00a0234,5"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "brackets": CLEAN.replace("-17.25", "(17.25)"),
    "title": "Sales\n" + CLEAN,
    "padded title": "Sales in 2024,,,,\n,,,,\n" + CLEAN,
    "details": "Report\nExported:,2024-01-01\nBy:,Ann\n\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n2", "\n\n  \n,,,,\n2") + ",,,,\n\n",
    "spaces": CLEAN.replace(",", " , "),
    "quoted": QUOTED,
    "quoted and spaced": QUOTED.replace(",", ", "),
    "trailing": CLEAN.replace("\n", ",\n"),
    "trailing in the header": CLEAN.replace("\n", ",\n", 1),
    "trailing in the rows": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.csv"


@pytest.fixture
def read(con, path):
    def read(content, options=""):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return con.sql(f"FROM read_csv('{path}'{options and ', '}{options})")

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(decoding, "_CHUNK_BYTES", 256)


def rows(table):
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def one_column(values):
    return "n;v\n" + "".join(f"1;{value}\n" for value in values)


@pytest.mark.parametrize("way", SAVED)
def test_ways_of_saving(read, way):
    table = read(SAVED[way])
    assert (table.column_names, rows(table)) == (NAMES, ROWS)


@pytest.mark.parametrize(
    ("texts", "options", "expected"),
    [
        (["31/01/2024", "3/4/2024"], "", [date(2024, 1, 31), date(2024, 4, 3)]),
        (["1/31/24", "3/4/99"], "", [date(2024, 1, 31), date(1999, 3, 4)]),
        (["03.04.2024"], "", [date(2024, 4, 3)]),
        (["2024/3/4"], "", [date(2024, 3, 4)]),
        (["4 March 2024", "05-Mar-24"], "", [date(2024, 3, 4), date(2024, 3, 5)]),
        (["Mar 4, 2024"], "", [date(2024, 3, 4)]),
        (["03/04/2024"], "dateformat='%m/%d/%Y'", [date(2024, 3, 4)]),
        (["20240304"], "dateformat='%Y%m%d'", [date(2024, 3, 4)]),
        (["03/04/2024 9:30"], "dateformat='%d/%m/%Y'", [datetime(2024, 4, 3, 9, 30)]),
        (["4.3.24 09h"], "timestampformat='%d.%m.%y %Hh'", [datetime(2024, 3, 4, 9)]),
        (["1/31/2024 12:05 AM"], "", [datetime(2024, 1, 31, 0, 5)]),
        (["2024-01-31 10:00:00 +0200"], "", [datetime(2024, 1, 31, 8, tzinfo=UTC)]),
        (["1:05 pm", "23:59:59.5"], "", [time(13, 5), time(23, 59, 59, 500_000)]),
        (["1.234", "0.5"], "", [1.234, 0.5]),
        (["1.234", "1.234.567"], "", [1234, 1234567]),
        (["1.234"], "decimal_separator=','", [1234]),
        (["1,234"], "thousands=','", [1234]),
        (["1'234.5", "−2"], "", [1234.5, -2]),
        (["9007199254740993"], "", [9007199254740993]),
        (["TRUE", "false"], "", [True, False]),
        (["NA", "7"], "nullstr=['NA', '-']", [None, 7]),
        (["007", "12.0", "+3"], "types={'v': 'INT'}", [7, 12, 3]),
        (["1,005", "2,5"], "types={'v': 'DECIMAL(5,2)'}", [Decimal("1.01"), Decimal("2.5")]),
        (["1.5e-25", "-0.005"], "types={'v': 'DECIMAL(5,2)'}", [0, Decimal("-0.01")]),
        ([str(UUID(int=7)), ""], "types={'v': 'UUID'}", [UUID(int=7), None]),
        (["yes", "0"], "types={'V': 'BOOLEAN'}", [True, False]),
        (['" a "', " b "], "", [" a ", "b"]),
        ([" b "], "trim=false", [" b "]),
        (['""', ""], "allow_quoted_nulls=false", ["", None]),
        (['"a\\"b"', '"c:\\d"'], "", ['a"b', "c:\\d"]),
        (['5" disk', '"a\nb"'], "", ['5" disk', "a\nb"]),
        (['"a'], "quote=''", ['"a']),
        (["a\n# it's \"odd", "b#c"], "comment='#'", ["a", "b#c"]),
    ],
)
def test_spellings(read, texts, options, expected):
    assert read(one_column(texts), options)["v"].to_pylist() == expected


@pytest.mark.parametrize(
    "texts",
    [
        ["007", "8"],
        ["12345678901234567890123"],
        ["9007199254740993", "0.5"],
        ["0x1F"],
        ["12E345"],
        ["+4915112345678"],
        ["192.168.100.200"],
        ["1.2.10"],
        ["2024-02-30"],
        ["31/01/2024", "01/31/2024"],
        ["2024-01-31 10:00Z", "2024-01-31 10:00"],
        ["NO", "no"],
    ],
)
def test_what_a_type_would_change_stays_text(read, texts):
    assert read(one_column(texts))["v"].to_pylist() == texts


@pytest.mark.parametrize(
    ("content", "names", "expected"),
    [
        ("a,,A\n1,2,3\n", ["a", "column1", "A_1"], [(1, 2, 3)]),
        (",a\n0,x\n1,y\n", ["column0", "a"], [(0, "x"), (1, "y")]),
        ("1,x\n2,y\n", ["column0", "column1"], [(1, "x"), (2, "y")]),
        ("land,2023,2024\nFR,1,2\n", ["land", "2023", "2024"], [("FR", 1, 2)]),
        ("name\nAnn\nDoe, Jo\nBob\n", ["name"], [("Ann",), ("Doe, Jo",), ("Bob",)]),
        ("a;b\nx;1,5\n", ["a", "b"], [("x", 1.5)]),
        ("a,b\n1.234,2\n", ["a", "b"], [(1.234, 2)]),
        ("a;b\n1.234;2,5\n", ["a", "b"], [(1234, 2.5)]),
        ("a,b\n3/4/2024,3/14/2024\n", ["a", "b"], [(date(2024, 3, 4), date(2024, 3, 14))]),
        ('"a\nb",c\n1,2\n', ["a\nb", "c"], [(1, 2)]),
        ("1,x;y\n2,z;w\n", ["column0", "column1"], [(1, "x;y"), (2, "z;w")]),
        ("My list\n\nn\n1\n", ["n"], [(1,)]),
        ("# By me\na,b\nx,y\n", ["a", "b"], [("x", "y")]),
        ("a,b\n", ["a", "b"], []),
    ],
)
def test_shapes(read, content, names, expected):
    table = read(content)
    assert (table.column_names, rows(table)) == (names, expected)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a,b\n1,03/04/2024\n", "", "Line 2 .*'b'.* ambiguous.*dateformat='%d/%m/%Y' for 2024-04"),
        ("a;b\n1;2\n1;1.234\n", "", "Line 3 .* ambiguous.*decimal_separator=',' for 1234"),
        ('a,b\n1,"1,234"\n', "", "ambiguous.*decimal_separator"),
        ("name\nDoe, Jo\nRoe, Al\n", "", "ambiguous.*skip=0"),
        ("a,b\n1,2\n3\n", "", "Line 3 .* has 1 field, .*null_padding"),
        ("a,b\n1,2,3\n4,5,6\n", "", "Line 2 .* has 3 fields"),
        ('a,b\n1,"x\n2,y\n', "", "Line 2 .* never closed"),
        ('a,b\n1,"x\n2,"y"\n3,z\n', "", "Line 2 .* does not end at a delimiter"),
        ("a,b\n1,1.500\n", "types={'b': 'INT'}", "'1.500' is not a valid INTEGER"),
        ("a,b\n1,300\n", "types={'b': 'TINYINT'}", "'300' is not a valid TINYINT"),
        ("a,b\n1,Привет\n".encode("cp1251"), "", "Line 2 .*encoding="),
        ("a,b\n1,é\n2,é\n".encode() + b"3,\xe9\n", "", "Line 4 .* not UTF-8"),
        ("a\n123456789012345678\n", "types=['DECIMAL(38,25)']", "not a valid DECIMAL"),
        ("a\n[1]\n", "types=['INT[]']", "as VARCHAR, and cast"),
        ("id,,\n1,,\nx,y,z\n2,3,4\n", "", "ambiguous.*skip=0 or skip=2"),
        ("a,b\nx,y,z\nu,v,3\n", "", "ambiguous.*skip=0 or skip=1"),
        ("name,,\nAnn,x,y\nBob,1,2\n", "", "ambiguous.*skip=0 or skip=1"),
        (b"PK\x03\x04", "", "Excel workbook"),
        ("", "", "is empty"),
        ("a\n1\n", "delimeter=','", 'Did you mean "delim"'),
        ("a\n1\n", "skip=-1", "skip.* takes a whole number from 0, not -1"),
        ("a\n1\n", "sep=''", '"sep" of CSV takes one ASCII character'),
        ("a\n1\n", "sep=';', delim=';'", "delim, sep of CSV mean the same"),
        ("a\n1\n", "header=NULL", "cannot be NULL"),
        ("a\n1\n", "types={'b': 'INT'}", 'no column "b"'),
        ("a\n1\n", "dateformat='%Q'", "%Q"),
    ],
)
def test_refusals(read, content, options, message):
    with pytest.raises(nunatak.DatabaseError, match=message):
        read(content, options)


@pytest.mark.parametrize("late", ["007", "123456789012345678901"])
def test_a_late_code_keeps_its_digits(con, read, path, small_blocks, late):
    texts = [*map(str, range(300)), late]
    assert read(one_column(texts), "sample_size=5")["v"].to_pylist() == texts
    con.sql("BEGIN")
    con.sql(f"CREATE TABLE t AS FROM read_csv('{path}', sample_size=5)")
    con.sql("COMMIT")
    assert sorted(con.sql("FROM t")["v"].to_pylist()) == sorted(texts)
    with pytest.raises(nunatak.DataError, match=r"Line 302 .*sample_size=-1"):
        con.stream(f"FROM read_csv('{path}', sample_size=5)").read_all()


def test_late_rows_settle_the_order_of_dates_and_the_encoding(read, small_blocks):
    content = "d,s\n" + "01/02/2024,a\n" * 200 + "01/13/2024,é\n"
    table = read(content.encode("cp1252"), "sample_size=5")
    assert (table["d"][0].as_py(), table["s"][200].as_py()) == (date(2024, 1, 2), "é")


def test_a_bad_value_names_its_line_and_commits_nothing(con, path):
    path.write_text("My list\n\nnote,n\n" + '"two\nlines",1\n\n' * 300_000 + '"a\nb",oops\n')
    con.sql("CREATE TABLE t (note VARCHAR, n INTEGER)")
    with pytest.raises(nunatak.DataError, match=r"Line 900,005 .*column 'n': 'oops'"):
        con.sql(f"COPY t FROM '{path}'")
    assert rows(con.sql("SELECT count(*) FROM t")) == [(0,)]


@pytest.mark.parametrize("content", ["code,n\n12,007\n", "N;Code\n7;12\n", "12,7\n"])
def test_copy_follows_the_table(con, path, content):
    path.write_text(content)
    con.sql(f"CREATE TABLE t (code VARCHAR, n INTEGER); COPY t FROM '{path}'")
    assert rows(con.sql("FROM t")) == [("12", 7)]


def test_a_clean_file_is_read_as_duckdb_reads_it(read, duck, path):
    content = "a,b,c,d,e,f,g\n1,2.5,x,2024-01-31,2024-01-31 10:00:01.5,10:00:00,true\n2,,,,,,\n"
    ours = read(content)
    assert ours.equals(duck.execute(f"FROM '{path}'").to_arrow_table())


@pytest.mark.parametrize("seed", range(30))
def test_what_python_writes_is_read_back(read, small_blocks, seed):
    chance = random.Random(seed)
    texts = ["x" + "".join(chance.choices('ab ,;"\n\r\\é', k=seed % 7)) + "y" for _ in range(200)]
    expected = list(zip(range(100), texts[:100], texts[100:], strict=True))
    out = io.StringIO(newline="")
    quoting = chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
    writer = csv.writer(out, delimiter=chance.choice(",;\t|"), quoting=quoting)
    writer.writerows([("n", "a", "b"), *expected])
    assert rows(read(out.getvalue().encode(chance.choice(["utf-8", "utf-16"])))) == expected


def test_damaged_files_give_rows_or_a_data_error(read, small_blocks):
    chance, outcomes = random.Random(0), set()
    for _ in range(150):
        content = bytearray(chance.choice([CLEAN, QUOTED, SAVED["details"]]).encode())
        for _ in range(chance.randint(1, 6)):
            start = chance.randrange(len(content))
            content[start : start + chance.randint(0, 9)] = chance.choices(
                b',;"\n\r \\0.-\xff', k=2
            )
        try:
            read(bytes(content)).validate(full=True)
            outcomes.add("rows")
        except nunatak.DataError:
            outcomes.add("error")
    assert outcomes == {"rows", "error"}


@pytest.mark.parametrize(("precision", "scale"), [(5, 2), (18, 0), (38, 0), (38, 10), (38, 37)])
def test_decimals_round_or_are_refused(read, precision, scale):
    chance, option = random.Random(scale), f"types={{'v': 'DECIMAL({precision},{scale})'}}"
    for _ in range(25):
        sizes = chance.choice([1, 3, precision - scale, 39]), chance.choice([0, 2, scale + 1, 45])
        text = ".".join("".join(chance.choices("0599", k=size)) for size in sizes)
        exact = Decimal(text).quantize(Decimal(f"1e-{scale}"), ROUND_HALF_UP, Context(100))
        if exact < 10 ** (precision - scale):
            assert read(f"n,v\n1,{text}\n", option)["v"].to_pylist() == [exact]
        else:
            with pytest.raises(nunatak.DataError, match="not a valid DECIMAL"):
                read(f"n,v\n1,{text}\n", option)
