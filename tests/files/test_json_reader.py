import io
import json
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import numpy as np
import pytest

from nunatak.files.format import InputFile, Request
from nunatak.files.json import blocks, reader
from nunatak.files.sampling import SampleTooSmallError, sampling_everything
from nunatak.kernels import json_members, json_records
from nunatak.variants.nesting import as_result
from nunatak_sql import arrow
from nunatak_sql.bind.types import bind_type
from nunatak_sql.errors import DataError, ProgrammingError
from nunatak_sql.parse.statements import parse_type_name
from nunatak_sql.tables import TableColumn


def read(content, target=None, **options):
    """The types by name, and the rows."""
    data = content.encode() if isinstance(content, str) else content
    file = InputFile("f.json", lambda: io.BytesIO(data))
    if target:
        target = [TableColumn(n, bind_type(parse_type_name(t))) for n, t in target.items()]
    opened = reader.open_reader(Request([file], options, target, threads=2))
    rows = []
    for batch in opened.batches(file, range(len(opened.columns))):
        batch.validate(full=True)
        columns = [
            as_result(
                arrow.conform(a, arrow.physical_type(c.type)), c.type, arrow.result_type(c.type)
            )
            for a, c in zip(batch.columns, opened.columns, strict=True)
        ]
        rows += zip(*(c.to_pylist(maps_as_pydicts="strict") for c in columns), strict=True)
    return {column.name: str(column.type) for column in opened.columns}, rows


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 64)


def lines(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('{"a":1,"b":"x"}\n{"b":null,"c":[1,2.5]}\n{}', {}),
        ('[{"a":{"x":1}},{"a":{"y":[{"z":true}]}},null,{"a":null,}]', {}),
        ('{"a":1}{"a":"x"} {"a":[1,{"b":2}]}{"a":null}', {}),
        ('{"n":null,"e":[],"o":{},"h":18446744073709551615,"":1,"f":-1e3}', {}),
        ('{"a":1,"A":2}', {}),
        ('{"d":"2024-02-29","e":"2024-1-2","f":"24-03-2024","g":"03-24-2024"}', {}),
        ('{"a":"2024-01-02T03:04:05+02:00","b":"2024-01-02T03:04:05.123Z"}', {}),
        ('{"a":"2024-01-02 03:04:05","t":"12:30:01","s":"2024/01/02","z":"007"}', {}),
        ('{"u":"123e4567-e89b-12d3-a456-426614174000"}{"u":null}', {}),
        ('{"d":"2024-02-30"}', {}),
        ('{"d":"2024-02-03"}{"d":""}', {}),
        ("[1,2,null]", {}),
        ("[1,2]\n[3]\n", {}),
        ('"a"\n"\\ud83d\\ude00\\u0000"', {}),
        ('{"a":1}\n2', {}),
        ('{"a":1}\n{"b":2}', {"records": "false"}),
        ('{"a":{"b":{"c":1}}}', {"maximum_depth": 1}),
        ('{"a":{"b":{"c":1}}}', {"maximum_depth": 2}),
        ('[{"a":1}]\n', {"format": "newline_delimited"}),
        ('{"m":{"a":1,"b":2,"c":3}}', {"map_inference_threshold": 2}),
        ('{"d":"03/04/2024"}', {"dateformat": "%d/%m/%Y"}),
        ('{"d":"03/04/2024 01:02"}', {"timestampformat": "%m/%d/%Y %H:%M"}),
        ('{"a":"1","b":2,"x":0}{"a":2.5,"b":[1]}', {"columns": {"a": "INT", "b": "VARCHAR"}}),
        ('{"a":1.25,"b":{"k":1}}', {"columns": {"a": "DECIMAL(4,2)", "b": "MAP(TEXT, INT)"}}),
        ('{"a":1}\n{"a":}\n{"a":3}\n', {"ignore_errors": True, "format": "newline_delimited"}),
        ('{"a":1}\n{"a":"x"}\n', {"ignore_errors": True, "columns": {"a": "INT"}}),
    ],
)
def test_reads_as_duckdb_does(tmp_path, text, options):
    (path := tmp_path / "f.json").write_text(text)
    arguments = "".join(f", {name} = {value!r}" for name, value in options.items())
    peer = duckdb.connect().sql(f"FROM read_json('{path}'{arguments})")
    types = dict(zip(peer.columns, map(str, peer.types), strict=True))
    assert read(text, **options) == (types, peer.fetchall())


RECORDS = [{"id": i, "name": f'é "}}],\\{i}😀', "at": {"xs": [i, None]}} for i in range(9)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize(
    "text",
    [
        lines(*RECORDS),
        "\r\n" * 50 + lines(*RECORDS).replace("\n", "\r\n \r\n"),
        lines(*RECORDS).replace("\n", ",\n"),
        lines(*RECORDS).replace("\n", "\n\ufeff"),
        lines(*RECORDS).replace("\n", ""),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2, ensure_ascii=False),
        "\n".join(json.dumps(record, indent="\t") for record in RECORDS),
    ],
    ids=["lines", "crlf", "commas", "marks", "joined", "array", "pretty array", "pretty"],
)
def test_every_layout_gives_the_same_rows(small_blocks, text, encoding):
    assert read(text.encode(encoding))[1] == [tuple(record.values()) for record in RECORDS]


@pytest.mark.parametrize(
    ("numbers", "type", "last"),
    [
        ("1 0.30000000000000004", "DOUBLE", 0.30000000000000004),
        ("1 1.000000000000000056e-01", "DOUBLE", 0.1),
        ("1 99999999999999.99", "DECIMAL(38,2)", Decimal("99999999999999.99")),
        ("0.5 9007199254740993", "DECIMAL(38,1)", 9007199254740993),
        ("9007199254740993 0.5", "DECIMAL(38,1)", 0.5),
        ("1 123456789012345678901234567890", "HUGEINT", 123456789012345678901234567890),
        ("1.5 1e-5 99999999999999.99", "DECIMAL(38,5)", Decimal("99999999999999.99")),
        ("1 " + "9" * 50, "JSON", "9" * 50),
        ("1.5 1e999", "JSON", "1e999"),
        ("1.5 1e-999", "JSON", "1e-999"),
        ("1.5 -Infinity", "DOUBLE", float("-inf")),
    ],
)
def test_no_number_loses_digits(small_blocks, numbers, type, last):
    types, rows = read("".join(f'{{"n":{number}}}\n' * 30 for number in numbers.split()))
    assert (types["n"], rows[-1][0]) == (type, last)


@pytest.mark.parametrize(
    ("early", "late", "key"),
    [
        ('"a":1', '"a":1.5', "a"),
        ('"a":1', '"a":"007"', "a"),
        ('"a":1', '"a":true', "a"),
        ('"a":1', '"a":9223372036854775808', "a"),
        ('"a":1.5', '"a":9007199254740993', "a"),
        ('"a":1.5', '"a":0.12345678901234567890', "a"),
        ('"a":1', '"b":1', "b"),
        ('"a":[{"x":1}]', '"a":[{"y":1}]', "a.y"),
        ('"a":"2024-01-02"', '"a":"2024-01-02 03:04:05"', "a"),
        ('"a":"2024-01-02 03:04:05"', '"a":"2024-01-02 03:04:05.123456789"', "a"),
    ],
)
def test_a_surprise_after_the_sample_is_named(small_blocks, early, late, key):
    text = f"{{{early}}}\n" * 40 + f"{{{late}}}\n" + f"{{{early}}}\n" * 3
    with pytest.raises(DataError, match=f'f.json, line 41, key "{key}": .*sample_size = -1'):
        read(text, sample_size=10)
    assert len(read(text, sample_size=-1)[1]) == 44


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a":1}\n{"a":tru}\n', 'line 2: malformed JSON: expecting value after `{"a":`'),
        ('{"a":1\n{"a":2}\n', "line 2: malformed .* starts on line 1"),
        ('{"a":"x\n{"a":2}\n', "line 1: malformed"),
        ('[{"a":1},\n{"a":2}', "line 2: the array has no closing bracket"),
        ('[{"a":1}\n{"a":2}]', "line 2: .*comma"),
        ('[{"a":1}]\n{"a":2}', "line 2: text follows"),
        ('[{"a":1},,{"a":2}]', "line 1: malformed"),
        ('{"a":1}\n{"b":1,\n"a":1,"a":2}', 'line 2, key "a": the object has it twice'),
        ('{"a":"\\udc00"}', "line 1: .*surrogate"),
        (b'{"a":1}\n{"a":"\xe9"}', "line 2: the text is not UTF-8"),
        ('{"a":' + "[" * 100_000, "line 1: JSON nests over 200 levels"),
        ('{"d":"03-04-2024"}', "\"d\", '03-04-2024' may have .* dateformat = '%d-%m-%Y'"),
    ],
    ids=range(12),
)
def test_a_fault_is_named(content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_a_late_key_asks_for_a_larger_sample(small_blocks, monkeypatch):
    monkeypatch.setattr(reader, "_SAMPLE_RECORDS", 1)
    monkeypatch.setattr(reader, "_SAMPLE_BYTES", 1)
    text = '{"a":1}\n' * 40 + '{"b":2}'
    with pytest.raises(SampleTooSmallError):
        read(text)
    with sampling_everything():
        assert read(text)[1][-1] == (None, 2)


def test_a_record_has_a_limit(small_blocks):
    with pytest.raises(DataError, match=r"line 2: .*maximum_object_size"):
        read('{"a":1}\n{"a":[' + "1," * 500, maximum_object_size=100)


def test_options_settle_what_is_unclear():
    assert read('{"d":"03-04-2024"}', dateformat="iso")[1] == [("03-04-2024",)]
    assert read('{"d":"03-04-2024"}', dateformat="%m-%d-%Y")[1] == [(date(2024, 3, 4),)]
    assert read(b'{"a":"\xe9"}', encoding="windows-1252")[1] == [("é",)]


@pytest.mark.parametrize(
    "options",
    [{"nope": 1}, {"format": "x"}, {"sample_size": 0}, {"columns": 1}, {"encoding": "hex"}],
)
def test_a_bad_option_is_refused(options):
    with pytest.raises(ProgrammingError, match=next(iter(options))):
        read("{}", **options)


def test_a_target_gives_the_types():
    target = {"id": "INT", "v": "VARIANT", "e": "FLOAT[2]", "at": "TIMESTAMPTZ", "x": "DATE"}
    text = lines({"ID": "7", "v": {"k": [1]}, "e": [1, 0.5], "at": "2024-01-02T03:00:00+01:00"}, {})
    moment = datetime(2024, 1, 2, 2, tzinfo=UTC)
    assert read(text, target)[1] == [(7, '{"k":[1]}', [1, 0.5], moment, None), (None,) * 5]
    assert read('{"k":1}\n[2]', {"doc": "VARIANT"})[1] == [('{"k":1}',), ("[2]",)]


@pytest.mark.parametrize(
    ("type", "value"),
    [
        ("FLOAT[2]", "[1,2,3]"),
        ("FLOAT", "1e50"),
        ("DOUBLE", "1e999"),
        ("INT", "3000000000"),
        ("UTINYINT", "-1"),
        ("DECIMAL(4,2)", "123.4"),
        ("DECIMAL(4,2)", '"1e9999"'),
        ("DECIMAL(4,2)", "1e90"),
        ("DATE", '"2024-02-30"'),
        ("TIMESTAMP", "17"),
        ("STRUCT(x INT)", "1"),
    ],
)
def test_a_value_must_fit_its_target(type, value):
    with pytest.raises(DataError, match='line 3, key "a"'):
        read(f'{{"a":null}}\n{{\n"a":{value}}}', {"a": type})


def test_a_target_drops_no_key_unasked():
    with pytest.raises(DataError, match=r'line 1, key "b": .*ignore_unknown_keys'):
        read('{"a":1,"b":2}', {"a": "INT"})
    assert read('{"a":1,"b":2}', {"a": "INT"}, ignore_unknown_keys=True)[1] == [(1,)]


def test_plain_records_need_no_python_values(monkeypatch):
    monkeypatch.setattr(reader._JsonReader, "_by_value", None)
    record = {"id": 2**60, "x": 0.1 + 0.2, "d": "2024-01-02", "n": None, "s": [{"t": "é"}]}
    assert len(read(json.dumps([record] * 3, indent=1))[1]) == 3
    text = '{"j": {"k": [1.50, "\\u00e9 "]}, "v": [1]}\n{"j": true, "v": null}{}'
    rows = [('{"k":[1.50,"é "]}', "[1]"), ("true", None), (None, None)]
    assert read(text, {"j": "JSON", "v": "VARIANT"})[1] == rows


def _random_value(rng, shape):
    if rng.random() < 0.25:
        return None
    if isinstance(shape, dict):
        keys = rng.sample(sorted(shape), rng.randint(1, len(shape)))
        return {key: _random_value(rng, shape[key]) for key in keys}
    if isinstance(shape, list):
        return [_random_value(rng, shape[0]) for _ in range(rng.randrange(4))]
    return rng.choice(shape)


def _random_shape(rng, depth=0):
    if depth == 0 or (depth < 3 and rng.random() < 0.25):
        return {key: _random_shape(rng, depth + 1) for key in "abc"}
    if depth < 4 and rng.random() < 0.3:
        return [_random_shape(rng, depth + 1)]
    return rng.choice(
        [(1, -(2**63)), (0.1 + 0.2, 2, 1e300), ('"\\', "é]"), (True, False), (None,), (1, "x")]
    )


def _outcome(content):
    try:
        return read(content)
    except DataError:
        return None


@pytest.mark.parametrize("seed", range(4))
def test_both_parsers_agree_on_whole_and_damaged_files(monkeypatch, seed):
    rng = random.Random(seed)
    for _ in range(60):
        shape = _random_shape(rng)
        records = [_random_value(rng, shape) or {} for _ in range(rng.randint(1, 12))]
        data = bytearray(rng.choice([lines(*records), json.dumps(records, indent=1)]).encode())
        is_damaged = rng.random() < 0.5
        for _ in range(is_damaged * rng.randint(1, 2)):
            at = rng.randrange(len(data))
            data[at : at + rng.randrange(2)] = rng.choices(
                b'"\\,:[]{}\n0e.-\xef', k=rng.randrange(2)
            )
        monkeypatch.setattr(blocks, "BLOCK_BYTES", rng.choice([64, 300, 10_000]))
        quick = _outcome(bytes(data))
        with monkeypatch.context() as patch:
            patch.setattr(reader, "read_columns", lambda *_, **__: None)
            assert _outcome(bytes(data)) == quick, data
        assert is_damaged or len(quick[1]) == len(records)


def test_cutting_a_member_stays_inside_its_arrays():
    rng = random.Random(0)
    for _ in range(1000):
        value = _random_value(rng, _random_shape(rng))
        text = bytearray(json.dumps({"b": 1, "a": value}, indent=rng.choice([None, 1])).encode())
        text[rng.randrange(1, len(text))] = rng.choice(b'"\\,:[]{} 0')
        data, key = np.frombuffer(bytes(text), np.uint8), np.frombuffer(b"a", np.uint8)
        outcomes = []
        for cut in (json_members.cut, json_members.cut.py_func):
            out, offsets = np.zeros(len(data), np.uint8), np.zeros(2, int)
            is_plain = cut(data, np.array([[0, len(data)]]), key, data.copy(), out, offsets)
            outcomes.append(is_plain and json.loads(out[: offsets[1]].tobytes() or "null"))
        assert outcomes == [is_plain and json.loads(text).get("a")] * 2


def test_the_scanner_stays_inside_its_arrays():
    rng = random.Random(0)
    pieces = [*'"\\,:[]{}\n -', "\ufeff", "1e999", "1e", "eee", "1234567890123456", "null"]
    for _ in range(3000):
        text = "".join(rng.choices(pieces, k=rng.randrange(16))).encode()[: rng.randrange(40)]
        arguments = rng.randrange(6), rng.random() < 0.5, rng.random() < 0.5
        outcomes = []
        for split in (json_records.split, json_records.split.py_func):  # which checks its bounds
            data = np.frombuffer(bytearray(text), np.uint8)
            records, numbers = np.zeros((3, 2), int), np.zeros((len(text) // 4 + 1, 2), int)
            outcomes.append((split(data, *arguments, records, numbers), records.tolist()))
        assert outcomes[0] == outcomes[1]
