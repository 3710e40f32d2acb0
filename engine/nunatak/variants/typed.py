"""Arrow arrays of any type as variants."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from nunatak.kernels.variants import END, KEY_END, KEY_START, PARENT, START, TYPE, Bytes, Integers
from nunatak.variants import tape
from nunatak.variants.documents import from_json
from nunatak.variants.scalars import contents
from nunatak_sql import arrow, types
from nunatak_sql.functions import variant_values as ids
from nunatak_sql.types import Kind, SqlType


def from_typed(values: pa.Array, type: SqlType | None = None) -> pa.Array:
    """As in DuckDB, a map becomes an array of objects with a key and a value."""
    type = type or arrow.sql_type(values.type)
    values = tape.flat(values)
    rows = np.flatnonzero(tape.is_valid(values))
    builder = _Builder()
    builder.add(values.drop_null(), type, rows, np.full(len(rows), -1))
    return tape.assemble(builder.finish(len(values)))


class _Builder:
    """Gathers nodes a column at a time, and sorts them by row at the end."""

    def __init__(self) -> None:
        self._data: list[Bytes] = [np.zeros(0, np.uint8)]
        self._nodes: list[Integers] = []
        self._rows: list[Integers] = []
        self._size = self._count = 0

    def add(
        self, values: pa.Array, type: SqlType, rows: Integers, parents: Integers, key: str = ""
    ) -> None:
        if type.kind in (Kind.JSON, Kind.VARIANT):
            variants = from_json(values) if type == types.JSON else values.cast(pa.binary())
            self._add_variants(variants, rows, parents, key)
            return
        nodes, valid = np.zeros((len(values), tape.COLUMNS), np.int64), tape.is_valid(values)
        nodes[:, PARENT], nodes[:, KEY_START:] = parents, self._key(key)
        own = self._append(nodes, rows)
        if type.kind is Kind.STRUCT:
            nodes[:, TYPE] = ids.OBJECT * valid
            fields = zip(values.drop_null().flatten(), type.children, type.names, strict=True)
            for field, child, name in fields:
                self.add(field, child, rows[valid], own[valid], name)
        elif type.is_nested:
            nodes[:, TYPE] = ids.ARRAY * valid
            offsets, items = arrow.list_parts(values)
            child, lengths = type.element, np.diff(offsets.to_numpy())
            if type.kind is Kind.MAP:
                child = types.struct_of(("key", type.children[0]), ("value", type.children[1]))
            self.add(items, child, rows.repeat(lengths), own.repeat(lengths))
        else:
            nodes[:, TYPE], data, offsets = contents(values, type)
            offsets += self._keep(data)
            nodes[:, START], nodes[:, END] = (
                offsets[:-1],
                np.where(valid, offsets[1:], offsets[:-1]),
            )

    def _add_variants(
        self, variants: pa.Array, rows: Integers, parents: Integers, key: str
    ) -> None:
        data, nodes, edges = tape.take_apart(variants.fill_null(ids.encode(None)))
        nodes[:, START:] += self._keep(data)
        nodes[:, PARENT] += self._count
        nodes[edges[:-1], PARENT], nodes[edges[:-1], KEY_START : KEY_END + 1] = (
            parents,
            self._key(key),
        )
        self._append(nodes, rows.repeat(np.diff(edges)))

    def _key(self, key: str) -> tuple[int, int]:
        return self._keep(tape.frozen(key.encode())), self._size

    def _keep(self, data: Bytes) -> int:
        self._data.append(data)
        self._size += len(data)
        return self._size - len(data)

    def _append(self, nodes: Integers, rows: Integers) -> Integers:
        self._nodes.append(nodes)
        self._rows.append(rows)
        self._count += len(nodes)
        return np.arange(self._count - len(nodes), self._count)

    def finish(self, length: int) -> tape.Tape:
        nodes, rows = np.concatenate(self._nodes), np.concatenate(self._rows)
        if len(self._nodes) > 1:
            order = np.argsort(rows, kind="stable")
            places = np.empty_like(order)
            places[order] = np.arange(len(order))
            nodes = nodes[order]
            nodes[:, PARENT] = np.where(nodes[:, PARENT] < 0, -1, places[nodes[:, PARENT]])
        edges = tape.offsets_of(np.bincount(rows, minlength=length))
        return tape.Tape(np.concatenate(self._data), nodes, edges)
