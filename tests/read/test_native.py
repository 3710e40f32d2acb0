"""DataFusion's Parquet reader: what reaches it, its traps, and files that are damaged."""

import math
import random
import re

import fastavro
import fsspec
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from datafusion import SessionContext

import nunatak
from nunatak.execution.options import EngineOptions
from nunatak.execution.scans.lowering import lower_scan
from nunatak.execution.stage import Stage
from nunatak.scan.table import IcebergTable
from nunatak.storage import Storage
from nunatak_sql.plan.expressions import Column, Literal, predicate
from nunatak_sql.plan.nodes import Scan
from nunatak_sql.types import BIGINT
from support.handmade import Handmade, column, rows_of, struct_of, tuples

ID = column(1, "id", "long")
NAN = float("nan")


def new_stage():
    return Stage(EngineOptions(2, 2**30))


def lower_ids(table, stage, above=0):
    """`SELECT id FROM t WHERE id > above`, and the name of its column."""
    id = Column.new("id", BIGINT)
    iceberg = IcebergTable.open("t", table.commit(), Storage())
    scan = Scan(iceberg, ((id, 0),), predicate(">", id, Literal(above, BIGINT)))
    return lower_scan(scan, stage), f"c{id.id}"


def claim_alp(path):
    """Make the footer list ALP (10) among a column's encodings, in place of RLE (3)."""
    content = path.read_bytes()
    patched = content.replace(b"\x19\x25\x06\x00", b"\x19\x25\x14\x00")
    assert patched != content
    path.write_bytes(patched)


def plain_datafusion(sql, *locations, options=""):
    ctx = SessionContext()
    ctx.sql("SET datafusion.execution.collect_statistics = false")
    listed = ", ".join(f"'{location}'" for location in locations)
    ctx.sql(f"CREATE EXTERNAL TABLE t (x DOUBLE) STORED AS PARQUET LOCATION ({listed}) {options}")
    return ctx.sql(sql).to_pydict()["x"]


@pytest.mark.parametrize("deletes", ["none", "vector", "equality"])
def test_filters_and_join_keys_reach_the_reader_of_every_layout(tmp_path, deletes):
    table = Handmade(tmp_path, ID)
    first = table.add(rows_of(id=(1, range(100))))
    table.add(rows_of(old=(1, pa.array(range(100), pa.int32()))))
    if deletes == "vector":
        table.delete_by_vectors({first: [0]})
    elif deletes == "equality":
        table.delete_equal(rows_of(id=(1, [0])), [1])
    stage = new_stage()
    lowered, name = lower_ids(table, stage, above=5)
    keys = stage.add_table(pa.table({"k": [0, 7]}))
    frame = stage.ctx.sql(f"SELECT k FROM {keys} JOIN ({lowered.sql}) ON k = {name}")
    leaves = re.findall(r".*file_type=parquet.*", frame.execution_plan().display_indent())
    assert len(leaves) == 2
    for leaf in leaves:
        assert "DynamicFilter" in leaf
        assert re.search(r"pruning_predicate=.*_max@\d+( AS Int64\))? > 5", leaf)
    assert frame.to_pydict() == {"k": [7, 7]}


def test_the_batches_of_one_large_row_group_are_dealt_out(tmp_path):
    table = Handmade(tmp_path, ID)
    table.add(rows_of(id=(1, range(600_000))))
    stage = new_stage()
    plan = stage.ctx.sql(lower_ids(table, stage)[0].sql).execution_plan()
    assert "RoundRobinBatch(2)" in plan.display_indent()


def test_datafusion_still_needs_positions_taken_beside_its_reader(tmp_path):
    pq.write_table(pa.table({"x": [1.0]}), tmp_path / "a.parquet")
    stage = new_stage()
    stage.ctx.register_parquet("t", tmp_path / "a.parquet")
    with pytest.raises(Exception, match="source dependent"):
        stage.ctx.sql("SELECT * FROM (SELECT file_row_index() + x AS y FROM t)").collect()


def test_pyarrow_still_renames_the_entries_of_a_map(tmp_path):
    pq.write_table(pa.table({"m": pa.nulls(1, pa.map_(pa.int32(), pa.int32()))}), tmp_path / "a")
    stage = new_stage()
    stage.ctx.register_parquet("t", tmp_path / "a", file_extension="")
    same = stage.add_function("same", lambda m: m, stage.ctx.table("t").schema().types, pa.null())
    with pytest.raises(Exception, match="Failed to coerce"):
        stage.ctx.sql(f"SELECT {same}(m) FROM t")


def test_a_footer_that_only_pyarrow_forgives(tmp_path):
    table = Handmade(tmp_path, ID)
    path = table.add(rows_of(id=(1, [7])), write={"use_dictionary": False})
    # The list of encodings now claims to hold 16-bit integers, which are spelt the same.
    path.write_bytes(path.read_bytes().replace(b"\x19\x25\x06\x00", b"\x19\x24\x06\x00"))
    assert "fallback (a footer that" in lower_ids(table, new_stage())[0].lines[-1]
    assert table.query("FROM t") == [(7,)]


def test_a_footer_that_only_datafusion_finds_damaged_is_named(tmp_path):
    table = Handmade(tmp_path, column(1, "code", "fixed[1]"))
    rows = rows_of(code=(1, pa.array([b"a"], pa.binary(1))))
    _, path = (table.add(rows, write={"use_dictionary": False}) for _ in range(2))
    path.write_bytes(path.read_bytes().replace(b"\x19\x25\x06\x00", b"\x19\x24\x06\x00"))
    with pytest.raises(nunatak.CorruptFileError, match=f"{path}.*list element type"):
        table.query("FROM t")


def test_a_large_file_is_split_among_threads_and_registered_once(tmp_path):
    table = Handmade(tmp_path, ID)
    table.add(rows_of(id=(1, range(600_000))), write={"row_group_size": 100_000})
    stage = new_stage()
    lowered, _ = lower_ids(table, stage)
    lower_ids(table, stage)
    assert len(stage.ctx.catalog().schema().names()) == 1
    assert "2 groups" in stage.ctx.sql(lowered.sql).execution_plan().display_indent()


def test_explain_gives_the_deletes_and_each_read_path(tmp_path):
    table = Handmade(tmp_path, ID, column(2, "x", "double"))
    first = table.add(rows_of(id=(1, [1, 2])))
    claim_alp(table.add(rows_of(x=(2, [0.5]), id=(1, [3])), write={"use_dictionary": ["id"]}))
    table.delete_by_vectors({first: [0]})
    assert lower_ids(table, new_stage())[0].lines == (
        "manifests: 3/3, files: 2/2",
        "deletes: 1 deletion vector",
        "read: native (Parquet), 1 file",
        "read: fallback (ALP encoding), 1 file",
    )
    assert table.query("SELECT * FROM t ORDER BY id") == [(2, None), (3, 0.5)]


def test_datafusion_still_refuses_alp(tmp_path):
    pq.write_table(pa.table({"x": [0.5]}), tmp_path / "a.parquet", use_dictionary=False)
    claim_alp(tmp_path / "a.parquet")
    with pytest.raises(Exception, match="Encoding"):
        plain_datafusion("SELECT x FROM t", tmp_path / "a.parquet")


@pytest.mark.parametrize("name", ["a.parquet", "streamed#1"])
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT x FROM t WHERE id = 1",
        "SELECT x FROM t WHERE x > 5",
        "SELECT x FROM t WHERE x <> 1 AND id < 3",
        "SELECT x FROM t WHERE NOT x < 5",
        "SELECT x FROM t WHERE x = 'NaN'",
        "SELECT s.y FROM t WHERE s.y > 5",
        "SELECT max(x) FROM t",
        "SELECT x FROM t ORDER BY x DESC LIMIT 1",
        "SELECT x FROM t JOIN (VALUES ('NaN'::DOUBLE), (9)) v(k) ON x = k",
    ],
)
def test_nan_is_not_lost_through_statistics(tmp_path, sql, name):
    table = Handmade(
        tmp_path, ID, column(2, "x", "double"), column(3, "s", struct_of(column(4, "y", "double")))
    )
    values = [2.0, 2.0, 2.0, 1.0, NAN, 1.0]
    inner = pa.struct([rows_of(y=(4, values)).field(0)])
    structs = pa.array([{"y": value} for value in values], inner)
    rows = rows_of(id=(1, [5, 4, 3, 2, 1, 0]), x=(2, values), s=(3, structs))
    table.add(rows, name, {"row_group_size": 3, "write_page_index": True})
    [(found,)] = table.query(sql)
    assert math.isnan(found)


def test_datafusion_still_loses_nan(tmp_path):
    pq.write_table(pa.table({"x": [1.0, NAN, 1.0]}), tmp_path / "a.parquet")
    assert plain_datafusion("SELECT x FROM t WHERE x > 5", tmp_path / "a.parquet") == []


def test_any_file_name_and_any_column_name(tmp_path):
    names = [
        "a[1].parquet",
        "a1.parquet",
        "b*",
        "c?",
        "d%41",
        "dA",
        "e'\\ é#",
        "k=v/f",
        "g\n",
        "h#1",
        ".i",
        "_j",
    ]
    table = Handmade(tmp_path / "t [x]", ID)
    files = [table.add(rows_of(**{"A\"b.'c": (1, [n, -1])}), name) for n, name in enumerate(names)]
    table.delete_by_vectors({file: [1] for file in files})
    assert table.query("SELECT id, _file FROM t ORDER BY id") == list(enumerate(map(str, files)))


def test_datafusion_still_takes_a_plain_path_for_a_pattern(tmp_path):
    pq.write_table(pa.table({"x": [1.0]}), tmp_path / "a[1].parquet")
    assert plain_datafusion("SELECT x FROM t", tmp_path / "a[1].parquet") == []


def test_datafusion_still_skips_a_missing_file(tmp_path):
    pq.write_table(pa.table({"x": [1.0]}), tmp_path / "a.parquet")
    urls = [(tmp_path / name).as_uri() for name in ("a.parquet", "missing.parquet")]
    assert plain_datafusion("SELECT x FROM t", *urls) == [1.0]


def test_a_file_that_is_listed_twice_is_read_twice(tmp_path):
    table = Handmade(tmp_path, ID)
    table.list_file(table.add(rows_of(id=(1, [1]))), record_count=1)
    assert table.query("SELECT id FROM t") == [(1,), (1,)]


def test_a_store_that_only_fsspec_reaches(tmp_path):
    table = Handmade(tmp_path, ID)
    memory = fsspec.filesystem("memory")
    for number in range(3):
        location = f"memory://{tmp_path}/{number}.parquet"
        path = table.add(rows_of(id=(1, [number])), file_path=location)
        memory.pipe(location, path.read_bytes())
        path.unlink()
    with table.connect() as con:
        con.sql("SET cache_size = 0")
        assert tuples(con.sql("SELECT id FROM t ORDER BY id")) == [(0,), (1,), (2,)]
        assert "fallback (ranged requests: small files)" in str(con.explain("FROM t"))
        memory.rm(location)
        with pytest.raises(nunatak.StorageError, match=r"2\.parquet.*missing"):
            con.sql("FROM t")
    memory.rm(str(tmp_path), recursive=True)


def add_sample(table, format, **entry):
    rows = rows_of(id=(1, range(3_000)), text=(2, [f"row {n}" for n in range(3_000)]))
    path = table.folder / {"streamed": "sample#1"}.get(format, f"sample.{format}")
    if format == "orc":
        pyarrow.orc.write_table(rows, path, compression="zstd")
    elif format == "avro":
        fields = [{"name": "id", "field-id": 1, "type": "long"}]
        fields += [{"name": "text", "field-id": 2, "type": "string"}]
        with path.open("wb") as file:
            schema = {"type": "record", "name": "r", "fields": fields}
            fastavro.writer(file, schema, rows.to_pylist(), "deflate", sync_marker=b"s" * 16)
    else:
        pq.write_table(rows, path, compression="zstd", row_group_size=1_000, store_schema=False)
    return table.list_file(path, **{"record_count": 3_000, **entry})


def two_columns(folder):
    table = Handmade(folder, ID, column(2, "text", "string"))
    table.add(rows_of(id=(1, [-1]), text=(2, ["intact"])))
    return table


formats = pytest.mark.parametrize("format", ["parquet", "streamed", "orc", "avro"])


@formats
@pytest.mark.parametrize("damage", ["missing", "empty", "cut off", "overwritten", "a folder"])
def test_a_damaged_data_file_is_named(tmp_path, format, damage):
    table = two_columns(tmp_path)
    path = add_sample(table, format)
    with table.connect() as con:
        assert con.sql("FROM t").num_rows == 3_001  # so that its footer is in every cache
        content = path.read_bytes()
        path.unlink()
        if damage == "a folder":
            path.mkdir()
        elif damage != "missing":
            overwritten = content[:4] + b"\xff" * 2_000 + content[2_004:]
            path.write_bytes({"empty": b"", "cut off": content[:-99]}.get(damage, overwritten))
        with pytest.raises(nunatak.StorageError, match=re.escape(str(path))):
            con.sql("FROM t")


@formats
@pytest.mark.parametrize("recorded", [2_999, 3_001])
def test_a_row_count_that_differs_from_the_manifest_is_an_error(tmp_path, format, recorded):
    table = two_columns(tmp_path)
    path = add_sample(table, format, record_count=recorded)
    with pytest.raises(nunatak.CorruptFileError, match=f"{path}.*3000 rows.*{recorded}"):
        table.query("FROM t")


@formats
def test_a_wrong_size_alone_does_no_harm(tmp_path, format):
    table = two_columns(tmp_path)
    add_sample(table, format, file_size_in_bytes=17)
    assert table.query("SELECT count(text) FROM t") == [(3_001,)]


@pytest.mark.parametrize("name", ["a.parquet", "streamed#1"])
def test_a_page_of_an_unknown_type_loses_no_rows_in_silence(tmp_path, name):
    table = Handmade(tmp_path, ID)
    options = {"use_dictionary": False, "max_rows_per_page": 100, "data_page_version": "1.0"}
    path = table.add(rows_of(id=(1, range(1_000))), name, options)
    content = bytearray(path.read_bytes())
    assert content[4:6] == b"\x15\x00"
    content[5] = 0x40
    path.write_bytes(content)
    with pytest.raises(nunatak.CorruptFileError, match=str(path)):
        table.query("SELECT id FROM t")


@formats
def test_random_damage_gives_every_row_or_names_the_file(tmp_path, format):
    table = two_columns(tmp_path)
    path = add_sample(table, format)
    content, rng, refused = path.read_bytes(), random.Random(5), 0
    with table.connect() as con:
        for _ in range(40):
            damaged = bytearray(content)
            for _ in range(4):
                damaged[rng.randrange(len(content))] = rng.randrange(256)
            path.write_bytes(damaged)
            try:
                assert con.sql("FROM t").num_rows == 3_001
            except (nunatak.CorruptFileError, nunatak.NotSupportedError) as error:
                assert str(path) in str(error)
                refused += 1
    assert refused
