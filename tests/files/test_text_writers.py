import csv
import io
import json
import random

import duckdb
import pyarrow as pa
import pytest

from nunatak.files.text_writers import CsvStyle, write_csv, write_json
from nunatak_sql.errors import ProgrammingError


def written(write, table, *arguments):
    output = io.BytesIO()
    assert write(table.to_reader(max_chunksize=7), output, *arguments) == len(table)
    return output.getvalue().decode()


def awkward_table():
    rng = random.Random(0)
    pieces = [*"a,;|\"'\\ \t\n\r\x1b\x08é\u2028", "NA"]
    texts = ["".join(rng.choices(pieces, k=rng.randrange(4))) for _ in range(300)]
    return pa.table({'a "b"': [None, *texts], "c": [*texts, None]})


@pytest.mark.parametrize(
    "style",
    [
        CsvStyle(),
        CsvStyle(delimiter="\t", null="NA", newline="\r\n"),
        CsvStyle(delimiter=";", quote="'", escape="\\", header=False),
        CsvStyle(force_quote=["C"]),
    ],
)
def test_duckdb_reads_back_the_same_text(tmp_path, style):
    table = awkward_table()
    (path := tmp_path / "f.csv").write_bytes(written(write_csv, table, style).encode())
    rows = duckdb.connect().execute(
        "FROM read_csv(?, delim = ?, quote = ?, escape = ?, nullstr = ?, header = ?, new_line = ?,"
        " auto_detect = false, allow_quoted_nulls = false, columns = {a: 'TEXT', c: 'TEXT'})",
        [
            *(str(path), style.delimiter, style.quote, style.escape or style.quote),
            *(style.null, style.header, repr(style.newline)[1:-1]),
        ],
    )
    assert rows.fetchall() == [tuple(row.values()) for row in table.to_pylist()]


def test_formulas_are_escaped_in_cells_and_headers_but_numbers_stay():
    cells = ["=1+1", "+1", "-1", "@a", "\t=1", " =1", "\r1", "＝1"]
    table = pa.table({"=h": [*cells, "a=1"], "n": [-1] * 9})
    text = written(write_csv, table, CsvStyle(escape_formulas=True))
    assert list(csv.reader(io.StringIO(text, newline=""))) == [
        ["'=h", "n"],
        *(["'" + cell, "-1"] for cell in cells),
        ["a=1", "-1"],
    ]
    other_delimiter = pa.table({"a": ["x;=1"]})
    assert written(write_csv, other_delimiter, CsvStyle(escape_formulas=True)) == 'a\n"x;=1"\n'


@pytest.mark.parametrize(
    "options", [{"delimiter": ""}, {"delimiter": '"'}, {"null": "a,b"}, {"newline": "x"}]
)
def test_a_style_that_cannot_be_read_back_is_refused(options):
    with pytest.raises(ProgrammingError):
        CsvStyle(**options)


@pytest.mark.parametrize("count", [0, 301])
def test_json_reads_back(count):
    table = awkward_table().slice(0, count)
    assert json.loads(written(write_json, table, True)) == table.to_pylist()
    assert list(map(json.loads, written(write_json, table).splitlines())) == table.to_pylist()


def test_spaces_at_the_ends_can_be_quoted():
    table = pa.table({"a": [" x", "x\t", "x y", None]})
    assert written(write_csv, table, CsvStyle(quote_spaces=True)) == 'a\n" x"\n"x\t"\nx y\n\n'
