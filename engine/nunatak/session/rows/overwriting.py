"""Inserting rows in the place of others: those of a filter, or of the partitions that they fill."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from nunatak.iceberg.arrays import Mask
from nunatak.iceberg.partitioning import PartitionSpec
from nunatak.iceberg.transforms import IDENTITY, VOID
from nunatak.scan.delete_index import partitions_of
from nunatak.scan.planning import plan_scan
from nunatak.scan.pruning.witnesses import FileGroup
from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome, count
from nunatak.session.rows.changing import Changer
from nunatak.session.rows.narrowing import narrow
from nunatak.session.rows.target import Destination
from nunatak.write.edit import NewRows
from nunatak.write.file_change import FileChange, Guard
from nunatak_sql.bind.row_changes import bind_change
from nunatak_sql.bind.statements import bind_constant, bind_insert, position_of
from nunatak_sql.bind.stored_values import convert
from nunatak_sql.errors import BindError, NotSupportedError
from nunatak_sql.parse.syntax import Syntax
from nunatak_sql.plan.expressions import Column, Literal
from nunatak_sql.plan.nodes import Query, Scan, extend, select
from nunatak_sql.plan.row_statements import ChangeRows, InsertInto, Match, Verb, When


def partition_values(
    context: StatementContext, statement: InsertInto, destination: Destination
) -> dict[int, Literal]:
    """The constants of the PARTITION clause, by the position of their columns."""
    metadata, columns = destination.table.metadata, destination.columns
    sources = {field.source_id for field in metadata.spec.fields if field.transform == IDENTITY}
    values, seen = {}, set()
    for name, syntax in statement.partition:
        position = position_of(name, columns)
        if metadata.schema.fields[position].id not in sources:
            raise BindError(f'{destination.table.name} is not partitioned by "{name}" itself.')
        if position in seen:
            raise BindError(f'PARTITION names the column "{name}" twice.')
        seen.add(position)
        if syntax is not None:
            value = convert(bind_constant(syntax, context), columns[position].type, name)
            values[position] = context.evaluate(value)
    return values


def bind_rows(
    context: StatementContext,
    statement: InsertInto,
    destination: Destination,
    constants: dict[int, Literal],
) -> Query:
    """The rows to insert, whose query leaves out the columns that are `constants`."""
    columns = destination.columns
    free = [column for at, column in enumerate(columns) if at not in constants]
    plan = bind_insert(statement.insert, free, context).plan
    fixed = {at: Column.new(columns[at].name, columns[at].type) for at in constants}
    given = iter(plan.columns)
    ordered = [fixed[at] if at in fixed else next(given) for at in range(len(columns))]
    plan = extend(plan, ((fixed[at], value) for at, value in constants.items()))
    return Query(select(plan, ordered), tuple(column.name for column in columns))


def overwrite_where(
    context: StatementContext,
    destination: Destination,
    condition: Syntax | None,
    rows: NewRows,
) -> Outcome:
    clauses = (When(Match.MATCHED, Verb.DELETE),)
    delete = ChangeRows("delete", destination.written_as, clauses, condition=condition)
    change = bind_change(delete, destination.target, context)
    return Changer(context, destination, change, narrow(context, change), "delete").run(rows)


def overwrite_partitions(
    context: StatementContext, destination: Destination, rows: NewRows
) -> Outcome:
    table, spec = destination.table, destination.table.metadata.spec
    files = plan_scan(Scan(destination.rows, ())).files
    if not spec.is_unpartitioned and any(file.spec.id != spec.id for file in files):
        raise NotSupportedError(
            f"A dynamic overwrite of {table.name} is not supported while it has files of an "
            "earlier partition spec, whose rows would stay. Use rewrite_data_files first, or "
            "INSERT INTO ... REPLACE WHERE."
        )
    with context.transaction.editing(table.name) as edit:
        added = edit.write_data(rows)
        filled = {_key(spec, entry["partition"]) for entry in added}
        removed = [
            file
            for file in (files if added else ())
            if spec.is_unpartitioned or _key(spec, list(file.partition.values())) in filled
        ]
        guard = Guard(partial(_may_hold, spec, filled), new_rows=True, lost_rows=True)
        branch, summary = destination.branch, {"replace-partitions": "true"}  # for cherry-picks
        edit.change_files(FileChange(added, removed, branch=branch, guard=guard, summary=summary))
    return count(sum(entry["record_count"] for entry in added))


def _may_hold(spec: PartitionSpec, keys: set[str], group: FileGroup) -> Mask:
    if group.spec.id != spec.id:
        return np.ones(len(group), np.bool_)
    partitions = partitions_of(group.entries, spec)
    return np.array([_key(spec, list(each.values())) in keys for each in partitions], np.bool_)


def _key(spec: PartitionSpec, values: Sequence[object]) -> str:
    # By repr, since NaN differs from itself and 0.0 equals -0.0.
    pairs = zip(spec.fields, values, strict=True)
    return repr([value for field, value in pairs if field.transform != VOID])
