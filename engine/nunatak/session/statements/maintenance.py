"""Looking after a table without changing its rows."""

from collections.abc import Sequence

from nunatak.iceberg.theta import ThetaSketch, can_sketch
from nunatak.scan.table import IcebergTable
from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome, count
from nunatak.write.statistics import NewStatistics
from nunatak_sql.errors import BindError, NotSupportedError, ProgrammingError, suggestion
from nunatak_sql.plan.expressions import Column
from nunatak_sql.plan.maintenance_statements import Optimize
from nunatak_sql.plan.nodes import Query, Scan
from nunatak_sql.plan.statements import Analyze


def analyze(context: StatementContext, statement: Analyze) -> Outcome:
    if context.state.registry.table(statement.table) is not None:
        raise ProgrammingError(
            f'"{statement.table[0]}" is registered on this connection, so it is read-only, '
            "and ANALYZE cannot store statistics in it."
        )
    name = context.qualify(statement.table)
    loaded = context.transaction.load_table(name)
    table = context.catalog.readable(loaded)
    positions = _positions(table, statement.columns)
    if loaded.metadata_location is None:  # its snapshot gets another id when it is committed
        raise NotSupportedError(
            f"ANALYZE of {name} is not supported while it has uncommitted changes. Commit first."
        )
    if table.snapshot is None or not positions:
        return count()
    columns = [Column.new(table.columns[at].name, table.columns[at].type) for at in positions]
    scan = Scan(table, tuple(zip(columns, positions, strict=True)))
    rows = context.stream(Query(scan, tuple(column.name for column in columns)))
    sketches = {table.fields[at].id: ThetaSketch() for at in positions}
    for batch in rows:
        for sketch, column in zip(sketches.values(), batch.columns, strict=True):
            sketch.update(column)
    context.transaction.set_statistics(name, NewStatistics(table.snapshot, sketches))
    return count()


def _positions(table: IcebergTable, names: Sequence[str] | None) -> list[int]:
    fields = table.schema.fields
    if names is None:
        return [at for at, field in enumerate(fields) if can_sketch(field.type)]
    positions = set()
    for name in names:
        found = [at for at, field in enumerate(fields) if field.name == name]
        found += [at for at, field in enumerate(fields) if field.name.lower() == name.lower()]
        if not found:
            hint = suggestion(name, [field.name for field in fields])
            raise BindError(f'Table {table.name} has no column "{name}".{hint}')
        if not can_sketch(fields[found[0]].type):
            type = table.columns[found[0]].type
            raise NotSupportedError(f'ANALYZE of the {type} column "{name}" is not supported.')
        positions.add(found[0])
    return sorted(positions)


def optimize(context: StatementContext, statement: Optimize) -> Outcome:
    from nunatak.session.upkeep import optimize  # readers need not load Parquet's writer

    return optimize.optimize(context, statement)


HANDLERS = {Analyze: analyze, Optimize: optimize}
