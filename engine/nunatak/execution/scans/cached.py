"""Cached columns as a table of a stage."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from nunatak.execution.stage import Stage
from nunatak.execution.streams import Batches
from nunatak_sql.plan.expressions import TRUE, Column, columns_in

if TYPE_CHECKING:
    from nunatak.scan.cached.scan import CachedScan


_PARTS_ON_ONE_THREAD = 2
_READ_AT_ONCE = 2**17  # rows; fewer are not worth DataFusion calling back for


def cached_schema(cached: CachedScan, columns: Sequence[Column]) -> pa.Schema:
    fields = [(f"c{column.id}", cached.type_of(column)) for column in columns]
    return pa.schema(fields or [("nothing", pa.null())])


def cached_select(stage: Stage, cached: CachedScan, wanted: Sequence[Column]) -> str:
    """A SELECT of the wanted columns, and of those that `cached.rest` reads."""
    columns = list(dict.fromkeys([*wanted, *sorted(columns_in(cached.rest), key=hash)]))
    schema, parts = cached_schema(cached, columns), cached.parts()
    if sum(part.rows for part in parts) <= _READ_AT_ONCE:
        batches = cached.batches(parts, columns, schema)
        source = stage.add_table(pa.Table.from_batches(batches, schema))
    else:
        shares = [parts[first :: stage.threads] for first in range(min(stage.threads, len(parts)))]
        source = stage.add_stream(
            schema, [partial(cached.batches, s, columns, schema) for s in shares]
        )
    return f"SELECT {', '.join(schema.names)} FROM {source}"


def cached_rows(cached: CachedScan, wanted: Sequence[Column]) -> Batches | None:
    """The scan's rows without DataFusion, where it is small and leaves nothing for it to test."""
    parts = cached.parts()
    if cached.rest != TRUE or len(parts) > _PARTS_ON_ONE_THREAD:
        return None
    return partial(cached.batches, parts, wanted, cached_schema(cached, wanted))
