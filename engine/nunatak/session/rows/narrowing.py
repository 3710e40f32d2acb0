"""Which of the target's files a change must read: those that its condition and its keys allow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from nunatak.execution.held import HeldTable, Holder
from nunatak.scan.addresses import AddressedTable
from nunatak.scan.description import DataFile
from nunatak.scan.planning import plan_scan
from nunatak.scan.pruning.conditions import Condition, to_condition
from nunatak.session.context import StatementContext
from nunatak.session.rows.spreading import Source, place_source
from nunatak_sql.arrow import conform, physical_type, to_literal, to_values
from nunatak_sql.bind.row_changes import Action, RowChange
from nunatak_sql.functions.resolve import resolve_aggregate
from nunatak_sql.optimize.facts import equi_keys
from nunatak_sql.optimize.simplify import simplify
from nunatak_sql.plan.expressions import (
    FALSE,
    TRUE,
    Column,
    Expr,
    InKeys,
    Literal,
    all_of,
    columns_in,
    conjuncts,
    has_subquery,
    is_volatile,
    predicate,
)
from nunatak_sql.plan.nodes import (
    Aggregate,
    Filter,
    Node,
    Project,
    Query,
    Scan,
    With,
    extend,
    is_empty,
    map_inputs,
    scan_of,
    select,
    walk_plan,
)
from nunatak_sql.types import Kind, SqlType

_MOST_LISTED_KEYS = 2_000
_HELD_SHARE = 0.15  # of the memory limit; more of the source goes to a mapped file


@dataclass(frozen=True, slots=True)
class Narrowed:
    plan: Node  # the change's query, over `files` alone
    files: Sequence[DataFile]
    whole_files: Sequence[DataFile]  # that a DELETE covers, which need not be read
    condition: Condition  # true of every row that the statement looks for
    source: Node | None  # the source's rows, if they were run first and can be read again
    keys: Sequence[Column]  # the columns of those rows that the target is matched on


def narrow(context: StatementContext, change: RowChange, hold: bool | None = None) -> Narrowed:
    """With `hold`, the source is run first. By default it is if its keys can prune the target."""
    scan, plan = change.scan, change.query.plan
    terms = [] if change.reads_every_row else conjuncts(change.condition)
    steady = [term for term in terms if not is_volatile(term) and not has_subquery(term)]
    own = [term for term in steady if columns_in(term) <= scan.column_set]
    hints: list[Expr] = []
    source: Node | None = None
    keys: list[Column] = []
    if change.source is not None:
        pairs, _ = equi_keys(steady, scan, change.source)
        if hold or (hold is None and pairs and _stands_alone(plan, change.source)):
            keys = [e if isinstance(e, Column) else Column.new("key", e.type) for _, e in pairs]
            computed = [(c, e) for c, (_, e) in zip(keys, pairs, strict=True) if c is not e]
            rows, values = extend(change.source, computed), [value for value, _ in pairs]
            place = place_source(context, _under_ctes(plan, rows))
            if place is Source.AGAIN:
                source = _under_ctes(plan, rows)
                hints = _key_ranges(context, source, values, keys)
            elif place is Source.HELD or hold:
                source, hints = _hold(context, change, rows, values, keys)
                unread = change.source.column_set - source.column_set
                filled = extend(source, [(c, Literal(None, c.type)) for c in unread])
                plan = _replaced(plan, change.source, filled)
    pruning = replace(scan, filter=_simplified(context, scan, own), hint=all_of(hints))
    files, whole = plan_scan(pruning).files, tuple[DataFile, ...]()
    if change.source is None and change.actions == {Action.DELETE} and len(own) == len(terms):
        whole = tuple(file for file in files if file.all_match)
        files = tuple(file for file in files if not file.all_match)
    table = scan.table
    assert isinstance(table, AddressedTable)
    fields = {column: table.fields[position] for column, position in scan.fields}
    condition = to_condition(all_of([pruning.filter, *hints]), fields)
    plan = _replaced(plan, scan, replace(scan, table=table.over(files)))
    return Narrowed(plan, files, whole, condition, source, keys)


def _simplified(context: StatementContext, scan: Scan, terms: Sequence[Expr]) -> Expr:
    if not terms:
        return TRUE
    plan = simplify(Filter(scan, all_of(terms)), lambda exprs: list(map(context.evaluate, exprs)))
    if is_empty(plan):
        return FALSE
    assert isinstance(plan, Filter | Scan)
    return plan.condition if isinstance(plan, Filter) else plan.filter


def _stands_alone(plan: Node, source: Node) -> bool:
    """Whether the source can be run first. A subquery elsewhere might read its CTEs or streams."""
    while isinstance(plan, With):
        plan = plan.body
    rest = set(walk_plan(plan)) - set(walk_plan(source))
    return not any(has_subquery(*node.expressions) for node in rest)


def _hold(
    context: StatementContext,
    change: RowChange,
    rows: Node,
    values: Sequence[Expr],
    keys: Sequence[Column],
) -> tuple[Scan, list[Expr]]:
    """A scan of the source's rows, and tests that the values of any matching target row pass."""
    assert change.source is not None
    needed = _columns_read(change.query.plan, change.source) | set(keys)
    columns = [column for column in rows.columns if column in needed]
    plan = _under_ctes(change.query.plan, select(rows, columns))
    schema = pa.schema([(f"c{column.id}", physical_type(column.type)) for column in columns])
    batches = (
        pa.RecordBatch.from_arrays(list(map(conform, batch.columns, schema.types)), schema=schema)
        for batch in context.stream(Query(plan, tuple(schema.names)))
    )
    settings = context.settings
    budget = int(settings.memory_limit * _HELD_SHARE)
    table = Holder(budget, settings.temp_directory).hold("source", columns, batches)
    tests = [
        test
        for value, key in zip(values, keys, strict=True)
        for test in _key_tests(value, table, columns.index(key))
    ]
    return scan_of(table, columns), tests


def _key_ranges(
    context: StatementContext, rows: Node, values: Sequence[Expr], keys: Sequence[Column]
) -> list[Expr]:
    """Such tests for a source that is not held."""
    ends = [
        (value, test, resolve_aggregate(function, [key]))
        for value, key in zip(values, keys, strict=True)
        if _is_ordered(key.type) or key.type.kind is Kind.VARCHAR
        for test, function in ((">=", "min"), ("<=", "max"))
    ]
    if not ends:
        return []
    plan = Aggregate(rows, (), tuple((Column.new("end", call.type), call) for *_, call in ends))
    [found] = context.run(Query(plan, tuple(f"c{column.id}" for column in plan.columns)))
    return [
        FALSE if end.value is None else predicate(test, value, end)
        for (value, test, _), end in zip(ends, found, strict=True)
    ]


def _is_ordered(type: SqlType) -> bool:
    return type.is_integer or type.is_timestamp or type.kind in (Kind.DATE, Kind.DECIMAL)


def _columns_read(plan: Node, source: Node) -> set[Column]:
    """The columns that the statement may read outside its source."""
    if not _stands_alone(plan, source):
        return set(source.columns)
    rest = set(walk_plan(plan)) - set(walk_plan(source))
    defined = (e for node in rest if isinstance(node, Project) for c, e in node.items if c != e)
    tested = (e for node in rest if not isinstance(node, Project) for e in node.expressions)
    return columns_in(*defined, *tested)


def _key_tests(value: Expr, source: HeldTable, position: int) -> list[Expr]:
    type, keys = value.type, source.rows[position]
    if keys.null_count == len(keys):
        return [FALSE]
    if source.key_set(position) is not None:
        return [InKeys(value, source, position)]
    is_ordered = _is_ordered(type)
    if not is_ordered and type.kind not in (Kind.VARCHAR, Kind.BLOB, Kind.UUID):
        return []
    if not is_ordered:
        keys = keys.cast(pa.large_string() if type.kind is Kind.VARCHAR else pa.large_binary())
    is_few = len(pc.unique(keys.slice(0, 2 * _MOST_LISTED_KEYS))) <= _MOST_LISTED_KEYS
    if is_few and len(distinct := pc.unique(keys).drop_null()) <= _MOST_LISTED_KEYS:
        return [predicate("in", value, *(Literal(key, type) for key in to_values(distinct, type)))]
    lower, upper = (to_literal(end, type) for end in pc.min_max(keys).values())
    return [predicate(">=", value, lower), predicate("<=", value, upper)]


def _under_ctes(statement: Node, body: Node) -> Node:
    if not isinstance(statement, With):
        return body
    return statement.with_inputs((statement.definition, _under_ctes(statement.body, body)))


def _replaced(plan: Node, old: Node, new: Node) -> Node:
    return new if plan is old else map_inputs(plan, lambda part: _replaced(part, old, new))
