"""Constants as DataFusion SQL."""

from __future__ import annotations

import pyarrow as pa

from nunatak.execution.expressions.fragments import type_name
from nunatak.execution.stage import Stage
from nunatak_sql import arrow
from nunatak_sql.plan.expressions import Literal
from nunatak_sql.types import Kind, quote_text


def literal_sql(literal: Literal, stage: Stage) -> str:
    value, type = literal.value, literal.type
    name = type_name(type)
    if name is None or (type.is_nested and value is not None):
        return _folded_function(literal, stage)
    if value is None:
        return "NULL" if type.kind is Kind.NULL else f"arrow_cast(NULL, {quote_text(name)})"
    if isinstance(value, str):
        return quote_text(value)
    match type.kind:
        case Kind.BOOLEAN:
            return "true" if value else "false"
        case Kind.BIGINT:
            return str(value) if value >= 0 else f"({value})"
        case Kind.BLOB | Kind.VARIANT | Kind.GEOMETRY | Kind.GEOGRAPHY:
            return f"X'{value.hex()}'"
        case Kind.UUID:
            source = f"X'{value.hex()}'"
        case Kind.DECIMAL:
            source = f"'{value:f}'"
        case Kind.HUGEINT | Kind.FLOAT | Kind.DOUBLE:
            source = f"'{value}'"
        case Kind.INTERVAL:
            source = "'{} months {} days {} microseconds'".format(*value)
        case _:
            source = str(value)
    return f"arrow_cast({source}, '{name}')"


def _folded_function(literal: Literal, stage: Stage) -> str:
    # DataFusion calls it once, while planning. That spares it parsing a long list.
    array = arrow.to_array([literal.value], literal.type)

    def constant(rows: pa.Array) -> pa.Array:
        return pa.concat_arrays([array] * len(rows) or [array[:0]])

    return f"{stage.add_function(literal, constant, [pa.bool_()], array.type)}(true)"
