"""Columns that are built only if a query reads them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from nunatak_sql import types
from nunatak_sql.arrow import to_array
from nunatak_sql.records import record
from nunatak_sql.types import SqlType


@record(slots=True)
class Lazy:
    type: SqlType
    build: Callable[[], pa.Array]


@record(slots=True)
class Content:
    rows: int
    columns: Mapping[str, Lazy]


def of_rows(columns: Mapping[str, SqlType], rows: Sequence[Sequence[Any]]) -> Content:
    """From rows whose values are spelt as Literals'."""

    def build(position: int, type: SqlType) -> pa.Array:
        return to_array([row[position] for row in rows], type)

    numbered = enumerate(columns.items())
    return Content(len(rows), {name: Lazy(t, partial(build, at, t)) for at, (name, t) in numbered})


def struct(fields: Mapping[str, Lazy]) -> Lazy:
    return Lazy(
        types.struct_of(*((name, field.type) for name, field in fields.items())),
        lambda: pa.StructArray.from_arrays([f.build() for f in fields.values()], list(fields)),
    )
