"""The ways in which a table's rows reach Nunatak. DuckDB always gets the plain rows."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from fuzz.dice import Dice
from fuzz.tables import TYPES, Row, Table
from nunatak import Connection
from support import handmade

_TRANSFORMS = {
    "int": ("{}", "bucket(3, {})", "truncate(4, {})"),
    "decimal": ("{}", "bucket(2, {})"),
    "float": ("{}",),
    "text": ("{}", "bucket(3, {})", "truncate(1, {})"),
    "bool": ("{}",),
    "date": ("{}", "year({})", "month({})", "bucket(2, {})"),
    "time": ("day({})", "hour({})", "month({})"),
}
_NARROWER = {"BIGINT": pa.int32(), "DOUBLE": pa.float32(), "DECIMAL(20,4)": pa.decimal128(9, 4)}


def store(cons: Sequence[Connection], table: Table, folder: Path) -> None:
    """Make the table known to connections that share one catalog."""
    dice = Dice(table.seed)
    match table.storage:
        case "frame":
            frame = pa.concat_tables(map(table.arrow, _cut(dice, table.rows)))
            for con in cons:
                con.register(table.name, frame)
        case "written":
            _write(cons[0], table, dice)
        case _:
            location = _Edited(table, dice, folder / table.name).commit()
            for con in cons:
                con.register_iceberg(table.name, location)


def _cut(dice: Dice, rows: list[Row]) -> list[list[Row]]:
    ends = sorted(int(dice.random() * len(rows)) for _ in range(dice.randint(0, 2)))
    return [rows[a:b] for a, b in zip([0, *ends], [*ends, len(rows)], strict=True)]


def _write(con: Connection, table: Table, dice: Dice) -> None:
    """Our own writer's table, with partitions, a sort order and several snapshots."""
    kinds = {n: TYPES[t].kind for n, t in table.columns.items() if TYPES[t].kind in _TRANSFORMS}
    columns = ", ".join(f"{name} {type}" for name, type in table.columns.items())
    create = f"CREATE TABLE {table.name} ({columns})"
    if dice.chance(0.6):
        name = dice.choice(list(kinds)[1:] or list(kinds))
        create += f" PARTITIONED BY ({dice.choice(_TRANSFORMS[kinds[name]]).format(name)})"
    if dice.chance(0.4):
        create += f" SORTED BY ({dice.choice(list(kinds))}{dice.one('', ' DESC')})"
    con.sql(create)
    for rows in _cut(dice, table.rows):
        con.register("incoming", table.arrow(rows))
        con.sql(f"INSERT INTO {table.name} FROM incoming")


class _Edited:
    """A table with a past: extra rows that are deleted again, and files of older schemas."""

    def __init__(self, table: Table, dice: Dice, folder: Path) -> None:
        self._table, self._dice = table, dice
        self._types = list(table.columns.values())
        fields = [
            handmade.column(id, name, TYPES[type].iceberg or handmade.list_of(100 + id, "int"))
            for id, (name, type) in enumerate(table.columns.items(), 1)
        ]
        partition = handmade.identity(2, fields[1]["name"])
        self._is_partitioned = dice.chance(0.5)
        self._files = handmade.Handmade(folder, *fields, partition_by=[partition])
        self._next_key = -1

    def commit(self) -> str:
        for rows in _cut(self._dice, self._table.rows):
            partitions: defaultdict[Row, list[Row]] = defaultdict(list)
            is_partitioned = self._is_partitioned and self._dice.chance(0.7)
            for row in rows:
                partitions[row[1:2] if is_partitioned else ()].append(row)
            for partition, members in partitions.items():
                self._add(members, partition)
        return self._files.commit()

    def _add(self, rows: list[Row], partition: Row) -> None:
        dice, rows = self._dice, list(rows)
        deletes = dice.one("none", "positions", "vector", "equality")
        for _ in range(0 if deletes == "none" else dice.randint(1, 3)):
            values = [dice.choice(TYPES[type].usual) for type in self._types[1:]]
            values[: len(partition)] = partition
            rows.insert(dice.randint(0, len(rows)), (self._next_key, *values))
            self._next_key -= 1
        data = self._table.arrow(rows)
        write = {"row_group_size": dice.one(2, 100)}
        path = self._files.add(self._aged(data), write=write, partition=partition, **_metrics(data))
        dead = [position for position, row in enumerate(rows) if row[0] < 0]
        if deletes == "positions":
            self._files.delete_positions([(path, at) for at in dead], partition=partition)
        elif deletes == "vector":
            self._files.delete_by_vectors({path: dead}, partition=partition)
        elif deletes == "equality":
            keys = handmade.rows_of(id=(1, data["id"].take(dead).combine_chunks()))
            self._files.delete_equal(keys, [1], partition=dice.one(partition, ()))

    def _aged(self, data: pa.Table) -> pa.Table:
        """The rows as a file from before columns were added, renamed or widened."""
        fields, arrays = [], []
        is_old = self._dice.chance(0.5)
        for id, (type, array) in enumerate(zip(self._types, data.columns, strict=True), 1):
            name = data.column_names[id - 2 if is_old else id - 1]
            if is_old and array.null_count == len(array):
                continue
            if is_old and type in _NARROWER:
                array = _narrowed(array, _NARROWER[type])
            if pa.types.is_list(array.type):
                array = array.cast(pa.list_(handmade.stored(100 + id, "element", pa.int32())))
            fields.append(handmade.stored(id, name, array.type))
            arrays.append(array)
        return pa.table(arrays, schema=pa.schema(fields))


def _narrowed(array: pa.ChunkedArray, type: pa.DataType) -> pa.ChunkedArray:
    try:
        narrow = array.cast(type)
    except pa.ArrowInvalid:
        return array
    return narrow if repr(narrow.cast(array.type).to_pylist()) == repr(array.to_pylist()) else array


def _metrics(data: pa.Table) -> dict[str, dict[int, Any]]:
    """Counts for the flat columns, and bounds for the integers."""
    names = ("value_counts", "null_value_counts", "lower_bounds", "upper_bounds")
    counts, nulls, lower, upper = {}, {}, {}, {}
    for id, array in enumerate(data.columns, 1):
        if not pa.types.is_list(array.type):
            counts[id], nulls[id] = len(array), array.null_count
        if pa.types.is_integer(array.type) and (values := array.drop_null().to_pylist()):
            layout = "<i" if array.type == pa.int32() else "<q"
            lower[id], upper[id] = (struct.pack(layout, end(values)) for end in (min, max))
    return dict(zip(names, (counts, nulls, lower, upper), strict=True))
