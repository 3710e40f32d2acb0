import random
from contextlib import suppress

import pyarrow as pa
import pytest
from pyroaring import BitMap64

import nunatak
from nunatak.scan.position_deletes import vector_positions
from support.duck import assert_same
from support.handmade import Handmade, column, identity, rows_of, stored, struct_of, tuples

ID = column(1, "id", "long")
paths = pytest.mark.parametrize("suffix", [".parquet", "#1"], ids=["native", "fallback"])


def ids(table, rest=""):
    return sorted(id for (id,) in table.query(f"SELECT id FROM t {rest}"))


@paths
@pytest.mark.parametrize("kind", ["vector", "file"])
def test_positions_count_from_the_start_whatever_is_skipped(tmp_path, kind, suffix):
    table = Handmade(tmp_path, ID)
    data = table.add(rows_of(id=(1, range(400_000))), f"a{suffix}", {"row_group_size": 30_000})
    deleted = [0, 5, 350_001, 399_999]
    if kind == "vector":
        table.delete_by_vectors({data: deleted})
    else:
        table.delete_positions((data, position) for position in deleted)
    assert ids(table, "WHERE id BETWEEN 350000 AND 350002") == [350_000, 350_002]
    assert table.query("SELECT count(*), min(id), max(id), max(abs(id - _pos)) FROM t") == [
        (399_996, 1, 399_998, 0)
    ]
    assert table.query("SELECT id FROM t ORDER BY id DESC LIMIT 1") == [(399_998,)]


def test_one_puffin_file_holds_many_vectors(tmp_path):
    table = Handmade(tmp_path, ID)
    a, b, _ = (table.add(rows_of(id=(1, [n, n + 1]))) for n in (10, 20, 30))
    table.delete_by_vectors({a: [0], b: [1]})
    assert ids(table) == [11, 20, 30, 31]


def test_position_delete_files_add_up_until_a_vector_replaces_them(tmp_path):
    table = Handmade(tmp_path, ID)
    a, b = (table.add(rows_of(id=(1, range(n, n + 20)))) for n in (0, 100))
    table.delete_positions([(a, 0), (b, 0), ("/gone.parquet", 77), (a, 0)])
    table.delete_positions([(f"file://{a}", 19)])
    table.delete_by_vectors({b: [1]}, sequence_number=2)
    assert ids(table) == [*range(1, 19), 100, *range(102, 120)]


def test_limit_and_count_come_after_deletes(tmp_path):
    table = Handmade(tmp_path, ID)
    first = table.add(rows_of(id=(1, [1, 2, 3])))
    table.add(rows_of(id=(1, [4, 5, 6])))
    table.add(rows_of(id=(1, [7, 8])))
    table.delete_by_vectors({first: [0, 1, 2]})
    table.delete_equal(rows_of(id=(1, [4, 5, 6])), [1])
    assert ids(table, "LIMIT 2") == [7, 8]
    assert table.query("SELECT count(*) FROM t") == [(2,)]


@paths
def test_null_keys_match_and_keys_need_not_be_selected(tmp_path, suffix):
    table = Handmade(tmp_path, ID, column(2, "a", "string"), column(3, "b", "long"))
    a, b = ["x", "x", None, None], [1, None, 1, None]
    table.add(rows_of(id=(1, range(4)), a=(2, a), b=(3, b)), f"a{suffix}")
    narrow = pa.array([None, None], pa.int32())
    table.delete_equal(rows_of(extra=(1, [0, 2]), was_a=(2, ["x", None]), b=(3, narrow)), [3, 2])
    assert ids(table) == [0, 2]
    assert table.query(
        "SELECT x.id FROM t x JOIN t y ON x.b = y.b WHERE x.id = y.id ORDER BY 1"
    ) == [
        (0,),
        (2,),
    ]


def test_keys_that_were_dropped_added_or_are_in_a_struct(tmp_path):
    table = Handmade(
        tmp_path,
        ID,
        column(3, "added", "long", initial_default=7),
        column(4, "s", struct_of(column(5, "k", "long"), column(6, "other", "long"))),
        dropped=[column(2, "dropped", "long")],
    )
    struct = pa.struct([stored(5, "k", pa.int64())])
    keys = pa.array([{"k": 1}, {"k": 2}, None, {"k": 4}], struct)
    table.add(rows_of(id=(1, range(4)), dropped=(2, range(4)), s=(4, keys)))
    table.delete_equal(rows_of(dropped=(2, [0])), [2])
    table.delete_equal(rows_of(s=(4, pa.array([{"k": None}], struct))), [5])
    table.delete_equal(rows_of(id=(1, [1, 3]), added=(3, [7, 8])), [1, 3])
    assert ids(table) == [3]


@pytest.mark.parametrize("kind", ["vector", "equality", "both"])
def test_a_deleted_row_cannot_make_a_filter_fail(tmp_path, kind):
    table = Handmade(tmp_path, ID, column(2, "text", "string"))
    data = table.add(rows_of(id=(1, range(10)), text=(2, ["bad", *map(str, range(1, 10))])))
    if kind != "equality":
        table.delete_by_vectors({data: [0 if kind == "vector" else 1]})
    if kind != "vector":
        table.delete_equal(rows_of(id=(1, [0])), [1])
    assert ids(table, "WHERE text::INT > 7 AND id < 9") == [8]


@pytest.mark.parametrize("seed", range(12))
def test_any_history_gives_the_rows_that_a_model_gives(tmp_path, seed):
    rng = random.Random(seed)
    columns = ID, column(2, "k", "long"), column(3, "p", "string")
    table = Handmade(tmp_path, *columns, partition_by=[identity(3, "p")])
    live = {}
    for step in range(14):
        sequence = 1 + step // 2  # so that data and deletes share some
        partition = rng.choice([(), ("a",), ("b",), (None,)])
        entry = {"sequence_number": sequence, "partition": partition}
        keys = pa.array(rng.choices([1, 2, 3, 4, None], k=4), pa.int64())
        action = rng.choice(["add", "add", "equal", "position"])
        if action == "add":
            p = pa.array([partition[0] if partition else "a"] * 4, pa.string())
            rows = rows_of(id=(1, range(step * 4, step * 4 + 4)), k=(2, keys), p=(3, p))
            path = table.add(rows, f"data{step}{rng.choice(['.parquet'] * 3 + ['#1'])}", **entry)
            live |= {
                step * 4 + i: (path, sequence, partition, key)
                for i, key in enumerate(keys.to_pylist())
            }
        elif action == "equal":
            table.delete_equal(rows_of(k=(2, keys[:1])), [2], **entry)
            live = {
                id: (path, added, home, key)
                for id, (path, added, home, key) in live.items()
                if not (added < sequence and partition in ((), home) and key == keys[0].as_py())
            }
        elif live:
            id = rng.choice(list(live))
            path, _, home, _ = live.pop(id)
            table.delete_positions([(path, id % 4)], sequence_number=sequence, partition=home)
    with table.connect() as con:
        assert tuples(con.sql("SELECT id FROM t ORDER BY id")) == [(id,) for id in live]
        assert tuples(con.sql("SELECT count(*) FROM t")) == [(len(live),)]
        joined = con.sql("SELECT id FROM t JOIN (VALUES (2), (3)) v(n) ON k = n ORDER BY id")
        assert tuples(joined) == [(id,) for id, row in live.items() if row[3] in (2, 3)]


@pytest.mark.parametrize("kind", ["vector", "position", "equality"])
@pytest.mark.parametrize("damage", ["missing", "cut off", "overwritten"])
def test_an_unreadable_delete_file_never_brings_rows_back(tmp_path, kind, damage):
    table = Handmade(tmp_path, ID)
    data = table.add(rows_of(id=(1, [1, 2])))
    path = {
        "vector": lambda: table.delete_by_vectors({data: [0]}),
        "position": lambda: table.delete_positions([(data, 0)]),
        "equality": lambda: table.delete_equal(rows_of(id=(1, [1])), [1]),
    }[kind]()
    with table.connect() as con:
        assert tuples(con.sql("SELECT id FROM t")) == [(2,)]
        content = path.read_bytes()
        path.unlink()
        if damage != "missing":
            path.write_bytes(content[:20] if damage == "cut off" else b"\xff" * 30 + content[30:])
        with pytest.raises(nunatak.StorageError, match=str(path)):
            con.sql("SELECT id FROM t")


@pytest.mark.parametrize(
    ("delete", "cause"),
    [
        (lambda t, data: t.delete_by_vectors({data: [2]}), "row 2 of a file that has 2"),
        (lambda t, data: t.delete_by_vectors({data: [0]}, record_count=2), "manifest records 2"),
        (lambda t, data: t.delete_positions([(data, -1)]), "row -1"),
        (lambda t, data: t.delete_positions([(data, 0), (data, None)]), "null path or position"),
        (lambda t, _: t.add(rows_of(id=(1, [1])), content=1), "lacks the column"),
        (lambda t, _: t.delete_equal(rows_of(other=(9, [1])), [1]), "lacks its key"),
        (lambda t, _: t.delete_equal(rows_of(other=(9, [1])), [9]), "field 9"),
    ],
)
def test_deletes_that_make_no_sense_are_refused(tmp_path, delete, cause):
    table = Handmade(tmp_path, ID)
    path = delete(table, table.add(rows_of(id=(1, [1, 2]))))
    with pytest.raises(nunatak.CorruptFileError, match=f"{path}.*{cause}"):
        ids(table)


def test_a_damaged_bitmap_never_gives_a_position_outside_the_file():
    rng = random.Random(4)
    rows = 300_000
    sparse, dense = rng.sample(range(rows), 50), rng.sample(range(65_536), 9_000)
    bitmaps = [BitMap64(positions) for positions in (sparse, dense, range(10, 200_000), [])]
    accepted = 0
    for bitmap in bitmaps:
        bitmap.run_optimize()
        assert vector_positions(bitmap.serialize(), len(bitmap), rows).tolist() == list(bitmap)
    for _ in range(10_000):
        bitmap = rng.choice(bitmaps)
        data = bytearray(bitmap.serialize())
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(min(len(data), rng.choice([48, 10_000])))] = rng.randrange(256)
        if rng.random() < 0.2:
            del data[rng.randrange(len(data)) :]
        with suppress(ValueError):
            positions = vector_positions(bytes(data), len(bitmap), rows)
            assert len(positions) == len(bitmap)
            assert ((positions >= 0) & (positions < rows)).all()
            accepted += 1
    assert 0 < accepted < 5_000


SHAPES = [
    "SELECT id, _pos FROM t ORDER BY _pos DESC, id LIMIT 3",
    "SELECT count(*) FROM (SELECT _pos FROM t LIMIT 70)",
    "SELECT _pos % 3, count(DISTINCT _file), sum(id) FROM t GROUP BY ALL",
    "SELECT DISTINCT k FROM t WHERE _pos < 2",
    "SELECT a.id, b._pos FROM t a JOIN t b ON a._pos = b.id AND a._file <> b._file",
    "SELECT a.id, b.id FROM t a FULL JOIN t b ON a.id = b.k AND b._pos < 9",
    "SELECT id, rank() OVER (PARTITION BY _file ORDER BY _pos) FROM t",
    "SELECT _pos FROM t UNION SELECT id FROM t",
    "SELECT id FROM t WHERE k IS NULL AND _pos NOT IN (SELECT id FROM t WHERE id % 2 = 0)",
    "SELECT id, (SELECT max(_pos) FROM t b WHERE b.k = a.k) FROM t a",
    "SELECT unnest([id, _pos]) FROM t WHERE random() < 2",
    "SELECT list_transform([1, 2], x -> x + _pos) FROM t WHERE k = 1",
    "SELECT count(*) FROM t a, t b WHERE a._pos < b.k",
    "WITH RECURSIVE r(n) AS (SELECT 1::INT8 UNION SELECT _pos + 2 FROM r JOIN t ON id = n) FROM r",
]


@pytest.mark.parametrize("threads", [1, 5])
def test_deletes_and_positions_hold_under_any_operator(tmp_path, duck, threads):
    table = Handmade(tmp_path, ID, column(2, "k", "long"))
    keys = [None, 1, 2, 3, 4] * 10
    files = [table.add(rows_of(id=(1, range(n, n + 50)), k=(2, keys))) for n in (0, 50, 100)]
    table.delete_by_vectors({files[0]: [0, 11], files[1]: [49]})
    table.delete_equal(rows_of(k=(2, [4])), [2])
    duck.execute(
        "CREATE TABLE t AS SELECT id, k, filename AS _file, file_row_number AS _pos "
        "FROM read_parquet(?, file_row_number = true) "
        "WHERE id NOT IN (0, 11, 99) AND k IS DISTINCT FROM 4",
        [list(map(str, files))],
    )
    with nunatak.connect(threads=threads) as con:
        con.register_iceberg("t", table.commit())
        for sql in SHAPES:
            assert_same(con, duck, sql)
        assert "2 deletion vectors" in str(con.explain(SHAPES[4], analyze=True))
