"""SHOW CREATE and SHOW TBLPROPERTIES."""

from collections.abc import Iterable, Iterator, Mapping

from nunatak.catalog.protocol import CatalogTable, CatalogView, Namespace, TableName
from nunatak.iceberg.conversion import to_sql_type
from nunatak.iceberg.metadata import TableMetadata
from nunatak.iceberg.schema import Schema
from nunatak.iceberg.transforms import IDENTITY, VOID, Transform
from nunatak.iceberg.types import (
    Field,
    IcebergType,
    ListType,
    MapType,
    StructType,
    least_format_version,
)
from nunatak.iceberg.v4.draft import DRAFT_PROPERTY
from nunatak.iceberg.vectors import LENGTH_PREFIX
from nunatak.scan.table import IcebergTable
from nunatak.session.context import StatementContext
from nunatak.session.information_schema import default_text
from nunatak.session.outcome import Outcome, listing
from nunatak.session.registry import TemporaryView
from nunatak.session.stored_views import OWN_DIALECT, SPARK_QUERY_NAMES
from nunatak.storage.secrets import HIDDEN, is_secret
from nunatak.write.definition import dotted_name, partition_name
from nunatak.write.write_order import HILBERT, ORDER_PROPERTY, write_order
from nunatak_sql.errors import BindError, NotSupportedError, suggestion
from nunatak_sql.parse.keywords import FUNCTION_NAMES, RESERVED
from nunatak_sql.plan.alter_statements import ShowCreate, ShowProperties
from nunatak_sql.plan.statements import Name
from nunatak_sql.types import VARCHAR, quote_identifier, quote_text

# Words that open a clause where one of the statements below has a name.
_CLAUSE_WORDS = frozenset({"IF", "PARTITION", "LIKE", "INTO", "VALUES"})
_STORE_PREFIXES = ("s3.", "adls.", "gcs.", "client.", "fs.", "header.")


def show_create(context: StatementContext, statement: ShowCreate) -> Outcome:
    registered = context.state.registry.table(statement.name)
    if isinstance(registered, TemporaryView):
        text = registered.text
    elif isinstance(found := _find(context, statement.name), CatalogView):
        text = _create_view(found, context.names.namespace)
    else:
        text = ";\n".join([_create_table(found), *_alterations(found)])
    return listing({"createtab_stmt": VARCHAR}, [(text,)])


def show_properties(context: StatementContext, statement: ShowProperties) -> Outcome:
    metadata = _find(context, statement.name).metadata
    properties = dict(metadata.properties)
    if isinstance(metadata, TableMetadata):
        current = metadata.current_snapshot
        properties |= {
            "current-snapshot-id": str(current.id) if current else "none",
            "format": "iceberg/" + properties.get("write.format.default", "parquet"),
            "format-version": str(metadata.format_version),
        }
    if (key := statement.key) is not None and key not in properties:
        hint = suggestion(key, properties)
        raise BindError(f"{'.'.join(statement.name)} has no property '{key}'.{hint}")
    rows = [(k, _shown(k, str(v))) for k, v in sorted(properties.items()) if key in (None, k)]
    return listing({"key": VARCHAR, "value": VARCHAR}, rows)


def _shown(key: str, value: str) -> str:
    """Some writers leave a store's keys among a table's properties."""
    return HIDDEN if key.startswith(_STORE_PREFIXES) and is_secret(key) else value


def _find(context: StatementContext, name: Name) -> CatalogTable | CatalogView:
    if context.state.registry.table(name) is not None:
        if not isinstance(table := context.table(name, None), IcebergTable):
            raise BindError(f'"{name[0]}" is neither an Iceberg table nor a view of the catalog.')
        return CatalogTable(TableName((), table.name), table.metadata, None, table.storage)
    qualified = context.qualify(name)
    transaction = context.transaction
    found = transaction.find_exactly(qualified) or transaction.find_view(qualified)
    return found or transaction.load_table(qualified)


def _create_table(table: CatalogTable) -> str:
    """Without LOCATION, lest a copy share the folder of the original."""
    metadata, schema = table.metadata, table.metadata.schema
    columns = (f"{_name(f.name)} {_type(f.type)}{_options(f)}" for f in schema.fields)
    lines = [f"CREATE TABLE {_table_name(table.name)} {_block(columns)}", "USING iceberg"]
    parts = []
    for part in metadata.spec.fields:
        if part.transform != VOID:
            usual = partition_name(dotted_name(schema, part.source_id), part.transform, set())
            alias = "" if part.name == usual else f" AS {_name(part.name)}"
            parts.append(_term(schema, part.source_id, part.transform) + alias)
    if parts:
        lines.append(f"PARTITIONED BY ({', '.join(parts)})")
    order = [
        f"{_term(schema, term.source_id, term.transform)} {'DESC' if term.descending else 'ASC'} "
        f"NULLS {'FIRST' if term.nulls_first else 'LAST'}"
        for term in write_order(metadata)
    ]
    if order:
        lines.append(f"WRITE ORDERED BY ({', '.join(order)})")
    # Some writers put defaults in a table of version 2.
    version = max(metadata.format_version, least_format_version(schema.struct))
    properties = {**metadata.properties, "format-version": str(version)}
    properties.pop(ORDER_PROPERTY, None)
    properties.pop(DRAFT_PROPERTY, None)
    return "\n".join([*lines, *_properties(properties)])


def _alterations(table: CatalogTable) -> Iterator[str]:
    """What CREATE TABLE has no words for."""
    schema, alter = table.metadata.schema, f"ALTER TABLE {_table_name(table.name)}"
    for id, (*above, field) in schema.paths.items():
        if not above:
            continue
        is_key = isinstance(above[-1].type, MapType) and field is above[-1].type.key
        is_in_vector = isinstance(above[-1].type, ListType) and above[-1].type.length > 0
        changes = ["SET NOT NULL"] * (field.required and not is_key and not is_in_vector)
        if field.doc is not None:
            changes.append(f"COMMENT {quote_text(str(field.doc))}")
        if (default := default_text(field)) is not None:
            changes.append(f"SET DEFAULT {default}")
        if changes:
            yield f"{alter} ALTER COLUMN {_path(schema, id)} {' '.join(changes)}"
    if ids := schema.identifier_field_ids:
        yield f"{alter} SET IDENTIFIER FIELDS {', '.join(_path(schema, id) for id in ids)}"


def _create_view(view: CatalogView, current: Namespace) -> str:
    metadata = view.metadata
    if not metadata.sql:
        raise NotSupportedError(f"View {view.name} is not defined in SQL.")
    dialect = OWN_DIALECT if OWN_DIALECT in metadata.sql else next(iter(metadata.sql))
    columns = (_name(field.name) + _options(field, True) for field in metadata.schema.fields)
    lines = [f"CREATE VIEW {_table_name(view.name)} {_block(columns)}"]
    lines += _properties({k: v for k, v in metadata.properties.items() if k != SPARK_QUERY_NAMES})
    home = metadata.default_namespace or view.name.namespace
    notes = [f"in the dialect {dialect!r}"] * (dialect != OWN_DIALECT)
    notes += [f"with the names of the schema {'.'.join(home)!r}"] * (home != current)
    lines.append(f"AS -- {', '.join(notes)}" if notes else "AS")
    return "\n".join([*lines, metadata.sql[dialect]])


def _options(field: Field, only_comment: bool = False) -> str:
    comment = "" if field.doc is None else f" COMMENT {quote_text(str(field.doc))}"
    if only_comment:
        return comment
    default = default_text(field)
    return " NOT NULL" * field.required + (f" DEFAULT {default}" if default else "") + comment


def _properties(properties: Mapping[str, str]) -> list[str]:
    lines = [f"COMMENT {quote_text(str(properties['comment']))}"] if "comment" in properties else []
    pairs = [
        f"{quote_text(k)} = {quote_text(str(_shown(k, v)))}"
        for k, v in sorted(properties.items())
        if k != "comment" and not k.startswith(LENGTH_PREFIX)
    ]
    return [*lines, f"TBLPROPERTIES {_block(pairs)}"] if pairs else lines


def _type(type: IcebergType) -> str:
    match type:
        case StructType(fields, is_file=False):
            return f"STRUCT({', '.join(f'{_name(f.name)} {_type(f.type)}' for f in fields)})"
        case ListType(element, length):
            return f"{_type(element.type)}[{length or ''}]"
        case MapType(key, value):
            return f"MAP({_type(key.type)}, {_type(value.type)})"
    if type.name == "unknown":
        raise NotSupportedError("SHOW CREATE of a column of the type unknown is not supported.")
    return str(to_sql_type(type))


def _term(schema: Schema, source_id: int, transform: Transform) -> str:
    if not transform.is_known and transform != HILBERT:
        raise NotSupportedError(f"SHOW CREATE of the transform {transform} is not supported.")
    column = _path(schema, source_id)
    if transform == IDENTITY:
        return column
    return f"{transform.name}({f'{transform.width}, ' if transform.width else ''}{column})"


def _block(items: Iterable[str]) -> str:
    return "(\n  " + ",\n  ".join(items) + ")"


def _table_name(name: TableName) -> str:
    return ".".join(map(_name, (*name.namespace, name.name)))


def _path(schema: Schema, field_id: int) -> str:
    return ".".join(_name(step.name) for step in schema.paths[field_id])


def _name(name: str) -> str:
    is_word = any(name.upper() in words for words in (RESERVED, FUNCTION_NAMES, _CLAUSE_WORDS))
    is_plain = name.isascii() and name.isidentifier() and not is_word
    return name if is_plain else quote_identifier(name)


HANDLERS = {ShowCreate: show_create, ShowProperties: show_properties}
