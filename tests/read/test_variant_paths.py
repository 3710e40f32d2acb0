"""Paths into variants: what is read for them, and that pruning changes no answer."""

import random
from decimal import Decimal

import fsspec
import pyarrow.parquet as pq
import pytest

import nunatak
from nunatak_sql import types
from nunatak_sql.functions.variant_values import Scalar, encode
from support.handmade import Handmade, column, rows_of, tuples
from support.stored_variants import KEYS, data_files, maker, source_of, unshredded

SMALL_GROUPS = (
    "TBLPROPERTIES ('write.parquet.row-group-limit' = '100', 'write.delete.mode' = 'merge-on-read')"
)


def plainly(query):
    """Through a list, which hides the paths from the scan."""
    return query.replace("FROM t", "FROM (SELECT id, [v][1] AS v FROM source)")


@pytest.fixture
def events(con):
    con.sql(f"CREATE TABLE t (id BIGINT, v VARIANT) {SMALL_GROUPS}")
    for start in range(0, 1200, 400):
        con.sql(f"""
            INSERT INTO t SELECT i, {{'user': {{'id': i}}, 'name': printf('n%04d', i)}}::VARIANT
            FROM range({start}, {start + 400}) r(i)
        """)
    return con


@pytest.mark.parametrize(
    "condition",
    [
        "v.user.id::INT = 450",
        "TRY_CAST(v.user.id AS DOUBLE) BETWEEN 449.5 AND 450.5",
        "v.user.id = 450",
        "v.user.id BETWEEN 449.99 AND 450.01",
        "450 IN (v.user.id::BIGINT) OR v.name::VARCHAR = 'zzz'",
        "v.name = 'n0450'",
    ],
)
def test_a_path_prunes_files_and_row_groups(events, condition):
    assert tuples(events.sql(f"SELECT id FROM t WHERE {condition}")) == [(450,)]
    metrics = events.last_metrics
    assert (metrics.files_read, metrics.row_groups_pruned) == (1, 3)


def test_a_path_reads_only_its_own_column(events):
    for path in data_files(events, "t"):
        data, footer = bytearray(path.read_bytes()), pq.read_metadata(path)
        for group in map(footer.row_group, range(footer.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                if chunk.path_in_schema != "v.typed_value.user.typed_value.id.typed_value":
                    data[chunk.data_page_offset : chunk.data_page_offset + 8] = b"\xff" * 8
        path.write_bytes(data)
    assert tuples(events.sql("SELECT sum(v.user.id::INT) FROM t")) == [(719400,)]
    with pytest.raises(nunatak.Error, match="corrupt"):
        events.sql("SELECT max(v.name::VARCHAR) FROM t")


def test_paths_through_joins_unions_and_deletes(events):
    events.sql("DELETE FROM t WHERE v.user.id::INT BETWEEN 2 AND 1197")
    rows = events.sql("""
        WITH both_sides AS (SELECT * FROM t UNION ALL SELECT * FROM t WHERE v.user.id = 1)
        SELECT a.v.user.id::INT AS n, b.v.name::VARCHAR, b._pos
        FROM both_sides a LEFT JOIN t b ON a.id + 1 = b.v.user.id::INT ORDER BY n
    """)
    none = (None, None)
    assert tuples(rows) == [
        (0, "n0001", 1),
        (1, *none),
        (1, *none),
        (1198, "n1199", 399),
        (1199, *none),
    ]


def test_paths_in_a_remote_store(events, tmp_path):
    table = Handmade(tmp_path, column(1, "id", "long"), column(2, "v", "variant"))
    for path in data_files(events, "t"):
        location = f"memory://{tmp_path}/{path.name}"
        fsspec.filesystem("memory").pipe(location, path.read_bytes())
        table.list_file(path, record_count=400, file_path=location)
    with table.connect() as con:
        con.sql("SET cache_size = 0")
        found = con.sql("SELECT id, v.user FROM t WHERE v.name::VARCHAR = 'n0450'")
        assert tuples(found) == [(450, '{"id":450}')]
        assert con.last_metrics.row_groups_pruned == 11


def test_bounds_of_an_arrays_elements_do_not_rule_out_its_text(tmp_path):
    table = Handmade(tmp_path, column(1, "v", "variant"))
    bound = {1: encode({"$['a']": Scalar(types.VARCHAR, "x")})}
    rows = rows_of(v=(1, [unshredded({"a": [Scalar(types.VARCHAR, "x")]})]))
    table.add(rows, lower_bounds=bound, upper_bounds=bound)
    table.add(rows, lower_bounds={1: b"\x01\x09"}, upper_bounds={1: b""})
    assert table.query("SELECT count(*) FROM t WHERE v.a::VARCHAR LIKE '[%'") == [(2,)]


@pytest.mark.parametrize("seed", range(2))
def test_a_path_is_the_same_however_it_is_stored(con, duck, tmp_path, seed):
    dice = random.Random(seed)
    make = maker(dice)
    con.register_iceberg("source", source_of(tmp_path, [make() for _ in range(300)] + [..., None]))
    con.sql(f"CREATE TABLE t {SMALL_GROUPS} AS FROM source")
    steps = [*(f'."{key}"' for key in KEYS), "[1]", "[2]"]
    paths = steps + ["".join(dice.choices(steps, k=dice.randint(2, 3))) for _ in range(20)]
    items = ", ".join(f"v{path}, variant_typeof(v{path})" for path in paths)
    query = f"SELECT {items} FROM t ORDER BY id"
    assert tuples(con.sql(query)) == tuples(con.sql(plainly(query)))

    copy = tmp_path / "duckdb" / "copy.parquet"
    mapping = [{"field-id": 1, "names": ["id"]}, {"field-id": 2, "names": ["v"]}]
    table = Handmade(
        copy.parent, column(1, "id", "long"), column(2, "v", "variant"), name_mapping=mapping
    )
    copy.parent.mkdir(exist_ok=True)
    duck.execute(f"COPY (FROM '{data_files(con, 't')[0]}') TO '{copy}'")
    table.list_file(copy, record_count=302)
    assert table.query(query) == table.query(plainly(query).replace("source", "t"))


def near(dice, type, centre):
    number = centre + dice.randint(0, 3)
    if type == types.VARCHAR:
        return Scalar(type, f"{number}" + dice.choice(["", ".5", " " * 20]))
    if type == types.DOUBLE:
        return Scalar(
            type, float("nan") if dice.random() < 0.003 else number + dice.choice([0, 0.5])
        )
    return Scalar(type, Decimal(number) + Decimal("0.50") if type.scale else number)


@pytest.mark.parametrize("seed", range(2))
def test_pruning_changes_no_answer(con, tmp_path, seed):
    dice = random.Random(seed)
    kinds = [types.TINYINT, types.BIGINT, types.DOUBLE, types.decimal(9, 2), types.VARCHAR]
    trees = []
    for _ in range(6):
        usual = {"any": dice.choice(kinds), "n": dice.choice(kinds[:-1])}
        for _ in range(2):
            centre = dice.randint(-5, 20)
            rows = [{key: near(dice, usual[key], centre) for key in usual} for _ in range(100)]
            stray = {
                "any": near(dice, dice.choice(kinds), 9),
                "n": near(dice, dice.choice(kinds[:-1]), 9),
            }
            rows[0] = dice.choice([rows[0], rows[0], stray, {}, {"n": None}, [stray], ...])
            trees += rows
    con.register_iceberg("source", source_of(tmp_path, trees))
    con.sql(f"CREATE TABLE t (id BIGINT, v VARIANT) {SMALL_GROUPS}")
    for file in range(6):
        con.sql(f"INSERT INTO t FROM source WHERE id // 200 = {file} ORDER BY id")

    def condition():
        type = dice.choice(
            ["INT", "TINYINT", "DOUBLE", "DECIMAL(9,2)", "DECIMAL(5,0)", "VARCHAR", "", ""]
        )
        path = f"TRY_CAST(v.{dice.choice(['any', 'n'])} AS {type})" if type else "v.n"
        constant = (
            f"{dice.randint(-6, 24)}{dice.choice(['', '', '.5', '.49', '.99999999999999999'])}"
        )
        constant = f"'{constant}'" if type == "VARCHAR" else constant
        test = f"{path} {dice.choice(['=', '=', '<', '<=', '>', '>=', '<>'])} {constant}"
        return dice.choice(
            [test, test, test, f"NOT ({test})", f"({test}) IS NULL", f"{path} IS NULL"]
        )

    conditions = [
        dice.choice([" AND ", " OR "]).join(condition() for _ in range(dice.choice([1, 1, 2])))
        for _ in range(25)
    ]
    sums = ", ".join(f"sum(id + 1) FILTER ({each})" for each in conditions)
    [expected] = tuples(con.sql(plainly(f"SELECT {sums} FROM t")))
    files = row_groups = 0
    for each, total in zip(conditions, expected, strict=True):
        assert tuples(con.sql(f"SELECT sum(id + 1) FROM t WHERE {each}")) == [(total,)], each
        files += 6 - con.last_metrics.files_read
        row_groups += con.last_metrics.row_groups_pruned
    assert files and row_groups
