"""Random schemas and rows. Values come from small pools, so that joins and filters find matches."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from fuzz.dice import Dice

Row = tuple[Any, ...]


class Type(NamedTuple):
    """A column type. Types of one `kind` mix in expressions. Values are Python's own, or text."""

    kind: str
    arrow: pa.DataType
    iceberg: str
    usual: tuple[Any, ...]
    extreme: tuple[Any, ...] = ()


_INTEGERS = (0, 1, 2, 3, 4, 5, -1, -3, 7, 10, 100)
_FLOATS = ("0.0", "1.0", "nan", "-0.0", "2.0", "0.5", "-1.5", "2.5", "3.0", "100.25", "inf", "-inf")
_TEXTS = ("a", "b", "", "ab", "A", "é", "abc", "日本", "1", " a ", "a%", "it's", "🧊", "ß")
_DAYS = ("2024-02-29", "2024-03-01", "2023-12-31", "2024-01-31", "1970-01-01", "1969-12-31")
_TIMES = (*(f"{day} 00:00:00" for day in _DAYS), "2024-02-29 23:59:59.999999")
_TIMES += ("1969-12-31 23:59:59.5", "2024-03-01 12:30:00")

TYPES = {
    "INTEGER": Type("int", pa.int32(), "int", _INTEGERS, (2**31 - 1, -(2**31))),
    "BIGINT": Type("int", pa.int64(), "long", _INTEGERS, (2**63 - 1, -(2**63), 2**53 + 1)),
    "DECIMAL(7,2)": Type(
        "decimal",
        pa.decimal128(7, 2),
        "decimal(7,2)",
        ("1.00", "0.00", "2.50", "-1.50", "0.01", "3.00", "19.99", "100.25"),
        ("99999.99", "-99999.99"),
    ),
    "DECIMAL(20,4)": Type(
        "decimal",
        pa.decimal128(20, 4),
        "decimal(20,4)",
        ("1.0000", "2.5000", "0.0000", "-0.0005", "3.1416", "19.9900"),
        ("9999999999999999.9999", "-9999999999999999.9999"),
    ),
    "DOUBLE": Type("float", pa.float64(), "double", _FLOATS, ("1.5e308", "-1.5e308", "5e-324")),
    "FLOAT": Type("float", pa.float32(), "float", _FLOATS, ("3e38", "0.1")),
    "VARCHAR": Type("text", pa.string(), "string", _TEXTS, ("z" * 40, "z" * 39 + "é", "a\\b\n")),
    "BOOLEAN": Type("bool", pa.bool_(), "boolean", (True, False)),
    "DATE": Type("date", pa.date32(), "date", _DAYS, ("0100-01-01", "9900-12-31")),
    "TIMESTAMP": Type("time", pa.timestamp("us"), "timestamp", _TIMES, ("9900-12-31 23:59:59",)),
    "INTEGER[]": Type("list", pa.list_(pa.int32()), "", ([1], [], [1, 2], [3, None, 3], [None])),
}
_COMMON = (*TYPES, "INTEGER", "INTEGER", "BIGINT", "VARCHAR", "VARCHAR", "DOUBLE")


@dataclass(frozen=True)
class Table:
    """The first column is a key. `storage` is one of storage.py's, whose details `seed` decides."""

    name: str
    columns: dict[str, str]
    rows: list[Row]
    storage: str = "frame"
    seed: int = 0

    def arrow(self, rows: list[Row] | None = None) -> pa.Table:
        rows = self.rows if rows is None else rows
        types = [TYPES[type].arrow for type in self.columns.values()]
        arrays = [pa.array([row[i] for row in rows]).cast(type) for i, type in enumerate(types)]
        return pa.table(arrays, names=list(self.columns))


def random_tables(dice: Dice) -> list[Table]:
    has_extremes = dice.chance(0.3)
    tables = []
    for number in range(4):
        types = [dice.one("INTEGER", "BIGINT"), *dice.choices(_COMMON, k=dice.randint(2, 5))]
        columns = {f"{TYPES[type].kind[0]}{i}": type for i, type in enumerate(types)}
        size = dice.weighted({0: 0.7, 1: 0.7, 4: 2, 9: 6, 20: 6})
        values = [_values(dice, type, size, has_extremes) for type in types]
        tables.append(_table(dice, f"t{number}", columns, values))
    return tables


def star_tables(dice: Dice) -> list[Table]:
    """Three dimensions, then two tables of facts whose `k0`, `k1` and `k2` refer to them."""
    tables = []
    attributes = {"grade": "INTEGER", "label": "VARCHAR", "born": "DATE", "alias": "INTEGER"}
    for number in range(3):
        size = dice.one(3, 6, 11)
        values = [_values(dice, type, size, False) for type in attributes.values()]
        tables.append(_table(dice, f"dim{number}", attributes, values))
    keys = {f"k{number}": dice.one("INTEGER", "INTEGER", "BIGINT") for number in range(3)}
    measures = {"units": "INTEGER", "price": "DECIMAL(7,2)", "weight": "DOUBLE"}
    for name, size in (("sales", 60), ("refunds", dice.one(0, 15, 15, 30))):
        values = [_values(dice, type, size, False) for type in keys.values()]
        values += [
            _values(dice, t, size, t != "DOUBLE" and dice.chance(0.2)) for t in measures.values()
        ]
        tables.append(_table(dice, name, keys | measures, values))
    return tables


def _table(dice: Dice, name: str, columns: dict[str, str], values: list[list[Any]]) -> Table:
    rows = [(id, *row) for id, row in enumerate(zip(*values, strict=True))]
    storage = dice.weighted({"frame": 3, "written": 4, "edited": 3})
    key = {"id": dice.one("INTEGER", "BIGINT")}
    return Table(name, key | columns, rows, storage, dice.randrange(1000))


def _values(dice: Dice, type: str, size: int, has_extremes: bool) -> list[Any]:
    pool = list(TYPES[type].usual[: dice.one(3, 6, 99, 99)])
    pool += TYPES[type].extreme if has_extremes and dice.chance(0.5) else ()
    skew = dice.one(0, 0, 1, 2)
    values = dice.choices(pool, [1 / (rank + 1) ** skew for rank in range(len(pool))], k=size)
    nulls = dice.weighted({0: 8, 0.15: 10, 0.5: 3, 1: 0.5})
    return [None if dice.chance(nulls) else value for value in values]
