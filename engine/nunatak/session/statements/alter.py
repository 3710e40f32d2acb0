"""ALTER TABLE."""

from collections.abc import Callable
from functools import partial

from nunatak.catalog import changes
from nunatak.catalog.changes import Update
from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg.contents import list_manifests
from nunatak.iceberg.conversion import to_sql_type
from nunatak.iceberg.metadata import MAIN, TableMetadata
from nunatak.session.context import StatementContext
from nunatak.session.drafts import check_version
from nunatak.session.outcome import Outcome, count
from nunatak.session.required import check_rows_fit, point_branch
from nunatak.session.targets import as_location
from nunatak.write.alter import layout, refs
from nunatak.write.alter.columns import SchemaEditor, evolve
from nunatak.write.alter.properties import change_properties, version_after
from nunatak.write.alter.step import Alteration, alter
from nunatak.write.edit import updated
from nunatak.write.file_change import FileChange
from nunatak.write.snapshots import NewSnapshot
from nunatak_sql.bind.statements import bind_column, bind_constant, bind_default
from nunatak_sql.bind.types import bind_type
from nunatak_sql.errors import AlreadyExistsError, BindError, SnapshotNotFoundError
from nunatak_sql.plan import alter_statements as actions
from nunatak_sql.plan.alter_statements import AlterTable, ColumnChange, PutRef
from nunatak_sql.types import VARCHAR


def alter_table(context: StatementContext, statement: AlterTable) -> Outcome:
    qualified, action = context.qualify(statement.name), statement.action
    transaction = context.transaction
    transaction.refuse_view(qualified)
    table = context.stored_table(statement.name)
    apply = partial(alter, transaction, table)
    match action:
        case actions.ChangeColumns():
            _change_columns(context, table, action)
        case actions.ChangePartitioning():
            apply(partial(layout.change_partitioning, action), "partitioning")
        case actions.SetWriteOrder():
            apply(partial(layout.set_write_order, action), "write order")
        case actions.ChangeProperties(wanted, removals):
            context.check_new((), wanted)
            version = version_after(dict(wanted), table.metadata)
            check_version(context.settings, table.name, version, table.metadata.format_version)
            apply(partial(change_properties, dict(wanted), removals), "format version")
        case actions.SetLocation(text):
            location = as_location(text, "LOCATION").rstrip("/")
            context.check_external(location, "LOCATION")
            apply(lambda _: [changes.set_location(location)], "location")
        case actions.RenameTo(name):
            transaction.rename_table(table.name, context.beside(table.name, name))
        case actions.PutRef():
            _put_ref(context, table, action)
        case actions.DropRef():
            apply(partial(refs.drop_ref, action, table.metadata), "branches or tags")
    return count()


def _change_columns(
    context: StatementContext, table: CatalogTable, action: actions.ChangeColumns
) -> None:
    seen = table.metadata
    drops = any(isinstance(change, actions.DropColumn) for change in action.changes)
    unused = _unused_specs(table) if drops else set()
    editor, edits = SchemaEditor(seen, unused), []
    for change in action.changes:
        edits.append(_bind(context, editor, change))
        edits[-1](editor)
    result = updated(table, editor.updates())
    relies_on_rows = check_rows_fit(context, result, seen.schema)
    relies_on_rows |= result.metadata.specs != seen.specs

    def derive(metadata: TableMetadata) -> list[Update]:
        is_same = metadata.refs == seen.refs and metadata.snapshots.keys() <= seen.snapshots.keys()
        if relies_on_rows and not is_same:
            raise BindError("its rows are no longer those that were checked")
        return evolve(edits, metadata, unused)

    alter(context.transaction, table, derive, "schema")


def _unused_specs(table: CatalogTable) -> set[int]:
    """The old partition specs that no snapshot has a manifest of."""
    metadata = table.metadata
    unused = metadata.specs.keys() - {metadata.spec.id}
    for snapshot in metadata.snapshots.values():
        if unused:
            unused -= {m.spec_id for m in list_manifests(table.storage, metadata, snapshot)}
    return unused


def _bind(
    context: StatementContext, editor: SchemaEditor, change: ColumnChange
) -> Callable[[SchemaEditor], None]:
    """The change as a call, with its types and values worked out once."""
    match change:
        case actions.AddColumn(path, clause, place, excused):
            column = bind_column(clause, context)
            return lambda schema: schema.add(path, column, place, excused)
        case actions.DropColumn(path, excused):
            return lambda schema: schema.drop(path, excused)
        case actions.RenameColumn(path, name):
            return lambda schema: schema.rename(path, name)
        case actions.MoveColumn(path, target):
            return lambda schema: schema.move(path, target)
        case actions.SetType(path, syntax):
            return lambda schema: schema.set_type(path, bind_type(syntax))
        case actions.SetNullable(path, nullable):
            return lambda schema: schema.set_nullable(path, nullable)
        case actions.SetDefault(path, value):
            default = bind_default(value, to_sql_type(editor.find(path).type), path[-1], context)
            return lambda schema: schema.set_default(path, default)
        case actions.SetComment(path, comment):
            return lambda schema: schema.set_comment(path, comment)
        case actions.SetIdentifiers(paths):
            return lambda schema: schema.set_identifiers(paths)
        case actions.DropIdentifiers(paths):
            return lambda schema: schema.drop_identifiers(paths)


def _put_ref(context: StatementContext, table: CatalogTable, clause: PutRef) -> None:
    metadata = table.metadata
    if clause.name in metadata.refs and not clause.replace:
        is_branch = metadata.refs[clause.name].is_branch
        if clause.if_not_exists and is_branch == (clause.kind == "branch"):
            return
        kind = "branch" if is_branch else "tag"
        raise AlreadyExistsError(f'Table {table.name} already has a {kind} "{clause.name}".')
    if clause.version is not None:
        version = bind_constant(clause.version, context)
        if version.value is None or not (version.type.is_integer or version.type == VARCHAR):
            raise BindError("AS OF VERSION takes a snapshot id, or a branch's or a tag's name.")
        snapshot = refs.snapshot_of(metadata, version.value)
    elif MAIN in metadata.refs:
        snapshot = refs.snapshot_of(metadata, MAIN)
    elif clause.kind == "branch" and clause.create and clause.name not in metadata.refs:
        _create_empty_branch(context, table, clause)
        return
    else:
        raise SnapshotNotFoundError(f"Table {table.name} has no snapshot for the {clause.kind}.")
    derive = partial(refs.put_ref, clause, snapshot.id, metadata)
    if clause.kind == "branch":
        point_branch(context, table, snapshot, derive)
    else:
        alter(context.transaction, table, derive, "tags")


def _create_empty_branch(context: StatementContext, table: CatalogTable, clause: PutRef) -> None:
    """A branch needs a snapshot, so it gets one without files, as in Java."""

    def check_absent(metadata: TableMetadata) -> list[Update]:
        if clause.name in metadata.refs:
            raise AlreadyExistsError(f'"{clause.name}" exists')
        return []

    with context.transaction.editing(table.name) as edit:
        first = NewSnapshot(FileChange(branch=clause.name), edit.origin, edit.names)
        ref = changes.set_ref(clause.name, clause.kind, first.snapshot_id, dict(clause.retention))
        edit.add(Alteration(table.metadata, check_absent, "branches"))
        edit.add(first)
        edit.add(Alteration(table.metadata, lambda _: [ref], "branches"))


HANDLERS = {AlterTable: alter_table}
