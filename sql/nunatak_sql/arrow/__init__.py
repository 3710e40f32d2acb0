"""SQL types and values as Arrow has them."""

from nunatak_sql.arrow.arrays import conform, conform_batch, list_parts, matching
from nunatak_sql.arrow.data_types import (
    NULL_KEY,
    WkbType,
    carried_schema,
    extension_of,
    physical_type,
    result_schema,
    result_type,
    sql_type,
)
from nunatak_sql.arrow.values import by_distinct, to_array, to_literal, to_values

__all__ = [
    "NULL_KEY",
    "WkbType",
    "by_distinct",
    "carried_schema",
    "conform",
    "conform_batch",
    "extension_of",
    "list_parts",
    "matching",
    "physical_type",
    "result_schema",
    "result_type",
    "sql_type",
    "to_array",
    "to_literal",
    "to_values",
]
