"""Random variants, tables that hold them unshredded, and what a table's files hold."""

from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from nunatak.scan.variants.assembly import read_variants
from nunatak_sql import types
from nunatak_sql.functions.variant_values import Scalar, decode, encode
from support.handmade import Handmade, column, rows_of

SCALARS = {
    types.BOOLEAN: [True, False],
    types.TINYINT: [-128, 1, 2],
    types.SMALLINT: [-300, 1, 32767],
    types.INTEGER: [-70000, 1, 3],
    types.BIGINT: [-(2**63), 0, 1, 2**53 + 1],
    types.FLOAT: [-1.5, 2.0],
    types.DOUBLE: [-0.0, 1.0, 2.5, 1e300, float("inf")],
    types.decimal(9, 2): [Decimal("-1.25"), Decimal("1.00")],
    types.decimal(9, 1): [Decimal("2.5")],
    types.decimal(18, 3): [Decimal("-123456789012.345")],
    types.decimal(38, 3): [Decimal("-" + "9" * 30 + ".125"), Decimal("0.001")],
    types.VARCHAR: ["", "1", "é", "x" * 63, "y" * 64, "z" * 300],
    types.BLOB: [b"", b"\x00\xff"],
    types.UUID: [bytes(range(16))],
    types.DATE: [-400, 20000],
    types.TIME: [0, 45_000_000_001],
    types.TIMESTAMP: [-1, 10**15],
    types.TIMESTAMPTZ: [10**15],
    types.TIMESTAMP_NS: [10**18 + 1],
}
KEYS = ["a", "b", "A", "it's", "x.y", "é", "value", "typed_value"]


def maker(dice, depth=0):
    """A source of trees that are mostly alike."""
    roll, noise = dice.random(), dice.choice([0, 0, 0.2])
    if depth < 3 and roll < (0.9, 0.25, 0.2)[depth]:
        fields = {key: maker(dice, depth + 1) for key in dice.sample(KEYS, dice.randint(1, 6))}
        shares = {key: dice.choice([1, 1, 0.5, 0.05]) for key in fields}

        def usual():
            return {key: make() for key, make in fields.items() if dice.random() < shares[key]}
    elif depth < 3 and roll > 0.8:
        element = maker(dice, depth + 1)

        def usual():
            return [element() for _ in range(dice.randint(0, 3))]
    else:
        type = dice.choice(list(SCALARS))

        def usual():
            return Scalar(type, dice.choice(SCALARS[type]))

    def make():
        if dice.random() >= noise:
            return usual()
        return None if dice.random() < 0.3 else maker(dice, depth + 1)()

    return make


def unshredded(tree):
    variant = encode(tree)
    width = (variant[0] >> 6) + 1
    text = 1 + width * (int.from_bytes(variant[1 : 1 + width], "little") + 2)
    end = text + int.from_bytes(variant[text - width : text], "little")
    return {"metadata": variant[:end], "value": variant[end:]}


def source_of(folder, trees):
    """The metadata file of a table of `id` and `v`. An ellipsis stands for SQL's NULL."""
    table = Handmade(folder, column(1, "id", "long"), column(2, "v", "variant"))
    groups = [None if tree is ... else unshredded(tree) for tree in trees]
    table.add(rows_of(id=(1, range(len(trees))), v=(2, groups)))
    return table.commit()


def data_files(con, table):
    paths = con.sql(f"SELECT file_path FROM {table}.data_files")["file_path"].to_pylist()
    return [Path(path.removeprefix("file://")) for path in paths]


def stored_trees(con, table):
    """By id, spelt so that types and the sign of zero count."""
    found = {}
    for path in data_files(con, table):
        for batch in pq.ParquetFile(path).iter_batches():
            variants = read_variants(batch["v"], "v").cast(pa.binary()).to_pylist()
            trees = [... if each is None else decode(each) for each in variants]
            found |= zip(batch["id"].to_pylist(), map(spelt, trees), strict=True)
    return found


def spelt(tree):
    return tree if tree is ... else encode(tree)
