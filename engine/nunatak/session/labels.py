"""A catalog's labels, as two more columns of DESCRIBE."""

from collections.abc import Mapping, Sequence

from nunatak.catalog.protocol import Labels
from nunatak.iceberg.schema import Schema
from nunatak.iceberg.types import Field
from nunatak.scan.table import IcebergTable
from nunatak.session.stored_views import StoredView
from nunatak_sql.types import VARCHAR, SqlType, map_of

Rows = Sequence[Sequence[object]]

_COLUMNS = dict.fromkeys(("column_labels", "table_labels"), map_of(VARCHAR, VARCHAR))


def with_labels(
    columns: Mapping[str, SqlType], rows: Rows, described: object
) -> tuple[Mapping[str, SqlType], Rows]:
    """`rows` has one for each column of the table or view. Without labels, nothing is added."""
    if isinstance(described, IcebergTable) and described.labels:
        labels, schema = described.labels, described.schema
    elif isinstance(described, StoredView) and described.stored.labels:
        labels, schema = described.stored.labels, described.stored.metadata.schema
    else:
        return columns, rows
    own = sorted(labels.of_object.items())
    by_column = [_of_column(labels, schema, field) for field in schema.fields]
    if not own and not any(by_column):
        return columns, rows  # only dropped columns have any
    labelled = [(*row, found, own) for row, found in zip(rows, by_column, strict=True)]
    return {**columns, **_COLUMNS}, labelled


def _of_column(labels: Labels, schema: Schema, column: Field) -> list[tuple[str, str]]:
    """Those of a field inside the column have its path before their keys, as in `zip:pii`."""
    found: dict[str, str] = {}
    for id, texts in labels.of_fields.items():
        path = schema.paths.get(id)
        if path and path[0].id == column.id:
            prefix = ".".join(field.name for field in path[1:]) + ":" * (len(path) > 1)
            found |= {prefix + key: value for key, value in texts.items()}
    return sorted(found.items())
