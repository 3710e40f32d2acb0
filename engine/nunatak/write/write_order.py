"""A table's write order, which may hold `hilbert` terms that Iceberg's sort order cannot.

An unknown transform there would stop other engines from writing. So the sort order has the terms
before the first such one, and a property has them all.
"""

import json
from collections.abc import Mapping
from itertools import takewhile

from nunatak.catalog import changes
from nunatak.iceberg.metadata import TableMetadata
from nunatak.iceberg.partitioning import SortField, SortOrder
from nunatak.iceberg.transforms import Transform
from nunatak.iceberg.types import SPATIAL
from nunatak_sql.errors import Error

HILBERT = Transform("hilbert")
ORDER_PROPERTY = "nunatak.write.sort-order"


def write_order(metadata: TableMetadata) -> tuple[SortField, ...]:
    """The property lapses if another engine changes the sort order or drops a column of it."""
    standard = metadata.sort_order.fields
    if ORDER_PROPERTY not in metadata.properties:
        return standard
    try:
        order = SortOrder.from_json(
            {"order-id": 0, "fields": json.loads(metadata.properties[ORDER_PROPERTY])}
        )
    except (Error, ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return standard  # no answer depends on the order of rows
    is_current = standard_part(order).fields == standard
    fits = all(_fits(term, metadata) for term in order.fields)
    return order.fields if is_current and fits else standard


def _fits(term: SortField, metadata: TableMetadata) -> bool:
    path = metadata.schema.paths.get(term.source_id)
    if not path or any(step.type.name in ("list", "map") for step in path):
        return False
    type = path[-1].type
    return type.name in SPATIAL if term.transform == HILBERT else term.transform.accepts(type)


def standard_part(order: SortOrder) -> SortOrder:
    fields = tuple(takewhile(lambda term: term.transform != HILBERT, order.fields))
    return SortOrder(fields, order.id if fields else 0)


def order_properties(order: SortOrder) -> dict[str, str]:
    if standard_part(order).fields == order.fields:
        return {}
    return {ORDER_PROPERTY: json.dumps(order.to_json()["fields"], separators=(",", ":"))}


def property_updates(order: SortOrder, properties: Mapping[str, str]) -> list[changes.Update]:
    if wanted := order_properties(order):
        return [changes.set_properties(wanted)]
    return [changes.remove_properties([ORDER_PROPERTY])] if ORDER_PROPERTY in properties else []
