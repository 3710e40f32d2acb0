"""Writing variants: shredding, annotations and bounds."""

import json
import random

import pyarrow.parquet as pq
import pytest

import nunatak
from nunatak.scan.table import IcebergTable
from nunatak.storage import Storage
from nunatak_sql import types
from nunatak_sql.functions.variant_values import Scalar, decode
from support.handmade import Handmade, column, rows_of, tuples
from support.stored_variants import SCALARS, data_files, maker, source_of, spelt, stored_trees


def leaves(con, table="t"):
    return {leaf.path for leaf in pq.ParquetFile(data_files(con, table)[0]).schema}


def latest(con, table="t"):
    folder = data_files(con, table)[0].parent.parent
    return str(max(folder.glob("metadata/*.metadata.json")))


def bounds(con):
    table = IcebergTable.open("t", latest(con), Storage())
    [manifest] = table.files.all_data()[0].manifests
    id = table.schema.fields[-1].id
    found = [manifest.metric(f"{side}_bounds", id)[0].as_py() for side in ("lower", "upper")]
    lower, upper = (decode(each) if each else {} for each in found)
    return {key: (lower[key].value, upper[key].value) for key in lower | upper}


@pytest.mark.parametrize("seed", range(6))
def test_shredding_changes_no_value_here_or_in_duckdb(con, duck_iceberg, tmp_path, seed):
    dice = random.Random(seed)
    make = maker(dice)
    trees = [... if dice.random() < 0.05 else make() for _ in range(300)]
    con.register_iceberg("source", source_of(tmp_path, trees))
    limit = "TBLPROPERTIES ('write.parquet.row-group-limit' = '128'"
    con.sql(f"CREATE TABLE t {limit}) AS FROM source")
    con.sql(f"CREATE TABLE whole {limit}, 'write.parquet.shred-variants' = 'false') AS FROM t")
    assert leaves(con, "whole") == {"id", "v.metadata", "v.value"} < leaves(con)
    assert (
        stored_trees(con, "t") == stored_trees(con, "whole") == dict(enumerate(map(spelt, trees)))
    )

    def in_duckdb(table):
        sql = "SELECT v::JSON FROM iceberg_scan(?) ORDER BY id"
        rows = duck_iceberg.execute(sql, [latest(con, table)]).fetchall()
        return [json.loads(text or "null") for (text,) in rows]

    assert in_duckdb("t") == in_duckdb("whole")


def test_each_type_is_shredded_as_itself(con, duck, tmp_path):
    trees = [
        {
            f"k{at}": Scalar(type, some[row % len(some)])
            for at, (type, some) in enumerate(SCALARS.items())
        }
        for row in range(100)
    ]
    con.register_iceberg("source", source_of(tmp_path, trees))
    con.sql("CREATE TABLE t AS FROM source")
    [path] = data_files(con, "t")
    assert "v (Variant(1))" in str(pq.ParquetFile(path).schema)
    fields = pq.read_table(path)["v"][0].as_py()["typed_value"]
    assert len(fields) == len(SCALARS)
    assert all(field["value"] is None for field in fields.values())
    assert stored_trees(con, "t") == dict(enumerate(map(spelt, trees)))
    kinds = ", ".join(f"variant_typeof(v.k{at})" for at in range(1, 7))
    expected = ("INT8", "INT16", "INT32", "INT64", "FLOAT", "DOUBLE")
    assert duck.sql(f"SELECT DISTINCT {kinds} FROM '{path}'").fetchall() == [expected]


@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_types_survive_changes_and_compaction(con, tmp_path, mode):
    dice = random.Random(7)
    makers = [maker(dice) for _ in range(3)]
    trees = [None, ..., *(make() for make in makers for _ in range(120))]
    con.register_iceberg("source", source_of(tmp_path, trees))
    con.sql(f"""
        CREATE TABLE t (id BIGINT, n INT, v VARIANT)
        TBLPROPERTIES ('write.update.mode' = '{mode}', 'write.merge.mode' = '{mode}');
        INSERT INTO t SELECT id, 0, v FROM source WHERE id < 120;
        INSERT INTO t SELECT id, 0, v FROM source WHERE id BETWEEN 120 AND 250;
        UPDATE t SET n = 1 WHERE id % 3 = 0;
        MERGE INTO t USING source s ON t.id = s.id
            WHEN MATCHED AND s.id % 2 = 0 THEN UPDATE SET v = s.v
            WHEN NOT MATCHED THEN INSERT VALUES (s.id, 2, s.v);
        CALL system.rewrite_data_files(table => 't', options => map('rewrite-all', 'true'))
    """)
    assert len(data_files(con, "t")) == 1
    assert stored_trees(con, "t") == dict(enumerate(map(spelt, trees)))


def test_variants_inside_structs_lists_and_maps(con, duck_iceberg):
    rows = """
        SELECT i AS id, CASE WHEN i % 5 > 0 THEN {'n': i, 'v': v} END AS s,
            CASE WHEN i % 7 > 0 THEN [v, NULL, v] END AS l, MAP {'k': v} AS m
        FROM (SELECT i, CASE WHEN i % 3 > 0 THEN {'a': i}::VARIANT END AS v FROM range(300) r(i))
    """
    con.sql(f"CREATE TABLE t AS {rows}")
    assert {"s.v", "l.list.element", "m.key_value.value"} == {
        leaf.removesuffix(".typed_value.a.typed_value")
        for leaf in leaves(con)
        if leaf.endswith("a.typed_value")
    }
    query = "SELECT s.n, s.v.a::INT, l[3].a::INT, len(l), m['k'].a::INT FROM {} ORDER BY id"
    expected = tuples(con.sql(query.format(f"({rows})")))
    assert tuples(con.sql(query.format("t"))) == expected
    query = "SELECT s.n, s.v.a::INT, l[3].a::INT, len(l) FROM iceberg_scan(?) ORDER BY id"
    assert duck_iceberg.execute(query, [latest(con)]).fetchall() == [row[:4] for row in expected]


def test_a_required_variant_below_a_null_struct(con, tmp_path):
    struct = {"type": "struct", "fields": [column(2, "v", "variant", required=True)]}
    table = Handmade(tmp_path, column(1, "s", struct))
    con.sql("CREATE TABLE t (s STRUCT(v VARIANT)); ALTER TABLE t ALTER s.v SET NOT NULL")
    con.sql(
        "INSERT INTO t SELECT CASE WHEN i % 2 = 0 THEN {'v': i::VARIANT} END FROM range(400) r(i)"
    )
    table.list_file(data_files(con, "t")[0], record_count=400)
    assert table.query("SELECT count(s), sum(s.v::INT) FROM t") == [(200, 39800)]


def test_bounds_are_for_paths_of_one_type(con, tmp_path):
    def row(i):
        number, text = Scalar(types.INTEGER, i), Scalar(types.VARCHAR, f"{i:03}" + "x" * 20)
        return {
            "n": number if i else None,
            "it's": {"text": text},
            "mixed": text if i == 250 else number,
            "nan": Scalar(types.DOUBLE, float("nan" if i == 7 else i)),
            "list": [number],
            "or list": [{"n": number}] if i == 5 else {"n": number},
        }

    con.register_iceberg("source", source_of(tmp_path, [row(i) for i in range(300)]))
    con.sql("CREATE TABLE t TBLPROPERTIES ('write.parquet.row-group-limit' = '128') AS FROM source")
    assert bounds(con) == {
        "$['n']": (1, 299),
        "$['it\\'s']['text']": ("000" + "x" * 13, "299" + "x" * 12 + "y"),
    }
    con.sql("""
        DROP TABLE t;
        CREATE TABLE t TBLPROPERTIES ('write.metadata.metrics.default' = 'counts') AS FROM source
    """)
    assert bounds(con) == {}


def test_a_malformed_variant_commits_nothing(con, tmp_path):
    table = Handmade(tmp_path, column(1, "doc", "variant"))
    values = [b"\x0c\x01"] * 200 + [b"\x18\x01"]
    table.add(rows_of(doc=(1, [{"metadata": b"\x01\x00\x00", "value": each} for each in values])))
    con.register_iceberg("source", table.commit())
    con.sql("CREATE TABLE t (v VARIANT)")
    with pytest.raises(nunatak.Error, match=r'"doc".*cut off'):
        con.sql("INSERT INTO t FROM source")
    assert tuples(con.sql("SELECT count(*) FROM t.snapshots")) == [(0,)]


def test_partitions_and_the_columns_after_a_variant(con):
    con.sql("""
        CREATE TABLE t (k INT, v VARIANT, g GEOGRAPHY, n INT) PARTITIONED BY (k);
        INSERT INTO t SELECT i % 2, CASE i % 2 WHEN 0 THEN {'a': i}::VARIANT ELSE i::VARIANT END,
            ST_Point(1, 2)::GEOGRAPHY, i FROM range(400) r(i)
    """)
    shredded = set()
    for path in data_files(con, "t"):
        group = pq.read_metadata(path).row_group(0)
        chunks = {c.path_in_schema: c for c in map(group.column, range(group.num_columns))}
        assert [name for name, chunk in chunks.items() if chunk.is_geo_stats_set] == ["g"]
        shredded |= {name for name in chunks if name.endswith("typed_value")}
    assert shredded == {"v.typed_value", "v.typed_value.a.typed_value"}
    assert tuples(con.sql("SELECT min(n), max(n) FROM t")) == [(0, 399)]
