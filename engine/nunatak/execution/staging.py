"""Cut a plan where a result is worth having early, and run those parts first.

A CTE with several uses, each round of a recursion, a one-row subquery and a filtered dimension are
stages. Their true sizes then order the joins, and their values prune the scans that follow.
"""

from collections.abc import Generator, Hashable, Iterator, Sequence

import pyarrow as pa

from nunatak.execution.held import HeldTable, Holder
from nunatak.execution.itinerary import Domains, Itinerary
from nunatak.execution.join_passes import hold_within_memory, run_within_memory
from nunatak.execution.runner import Runner
from nunatak.execution.spatial_join.holding import hold_indexed_sides
from nunatak.scan.metadata_answers import answer_from_metadata
from nunatak_sql.arrow import conform, physical_type
from nunatak_sql.errors import OutOfMemoryError
from nunatak_sql.limits import deep_recursion
from nunatak_sql.optimize.driver import Optimizer
from nunatak_sql.optimize.estimates import Estimator
from nunatak_sql.optimize.facts import has_one_row
from nunatak_sql.optimize.find_nearest import find_nearest
from nunatak_sql.optimize.hold_small_inputs import hold_small_inputs, volume
from nunatak_sql.optimize.push_domain import same_values
from nunatak_sql.optimize.try_first_keys import try_first_keys
from nunatak_sql.plan.copying import fresh
from nunatak_sql.plan.expressions import (
    Column,
    Expr,
    Literal,
    all_of,
    is_volatile,
    substitute,
)
from nunatak_sql.plan.nodes import (
    Aggregate,
    CteRef,
    Join,
    JoinKind,
    Node,
    Project,
    Recursion,
    Scan,
    With,
    extend,
    map_inputs,
    one_row,
    passed,
    scan_of,
    select,
    walk_plan,
    where,
)

# A stage costs a few milliseconds, which a join of fewer rows than this would not win back.
WORTH_STAGING = 200_000


class NormalizedQuery:
    """A normalised plan, and what its runs have left for the next."""

    def __init__(self, plan: Node) -> None:
        self.plan = plan
        self.runs = 0
        self.itinerary: Itinerary | None = None
        self.varies = False  # its stages differ from run to run, as a sum of floats may


class StagedQuery:
    def __init__(self, runner: Runner, disabled_rules: frozenset[str], worth_staging: int) -> None:
        self._worth_staging = worth_staging
        self._runner = runner
        self._disabled = disabled_rules
        self.optimizer = Optimizer(self.evaluate, disabled_rules, worth_staging)
        self._ctes: dict[int, HeldTable] = {}
        self._inputs: dict[Hashable, HeldTable] = {}
        self._holder = Holder(runner.memory.held_bytes, runner.options.temp_directory)
        self._stages = 0
        self._itinerary: Itinerary | None = None  # the one that this run writes

    def evaluate(self, exprs: Sequence[Expr]) -> list[Literal]:
        """The values of expressions that read no column."""
        plan = Project(one_row(), tuple((Column.new("constant", e.type), e) for e in exprs))
        rows = pa.Table.from_batches(list(self._runner.run(plan, "")))
        return HeldTable("constants", plan.columns, rows).first_row()

    def batches(self, query: NormalizedQuery) -> Generator[pa.RecordBatch, None, None]:
        with deep_recursion():
            plan = self._as_before(query) or self._afresh(query)
        runner = self._runner
        if not (job := runner.cluster and runner.cluster.place(runner, plan, "Result")):
            yield from run_within_memory(runner, plan, "Result")
        elif runner.sink:
            job.drain(*runner.sink)
        else:
            yield from job.batches()

    def release(self) -> None:
        self._holder.release()

    def finish(self, plan: Node) -> Node:
        """The plan as it will run, if no more stages are cut from it."""
        if "answer_from_metadata" not in self._disabled:
            plan = answer_from_metadata(plan)
        return self.optimizer.choose(plan)

    def searches(self, plan: Node) -> list[str]:
        """For EXPLAIN, the top-k searches that running the plan would begin with."""
        found = [search for search in map(find_nearest, walk_plan(plan)) if search]
        if not found or "search_nearest" in self._disabled:
            return []
        from nunatak.execution.nearest.search import can_search, describe_search

        return [describe_search(search) for search in found if can_search(search)]

    def _as_before(self, query: NormalizedQuery) -> Node | None:
        if (itinerary := query.itinerary) is None:
            return None
        plan = itinerary.follow(self._run_stage)
        if plan is None:
            query.itinerary, query.varies = None, True
        return plan

    def _afresh(self, query: NormalizedQuery) -> Node:
        query.runs += 1
        if query.runs > 1 and not query.varies:  # so that a one-off query pays nothing
            self._itinerary = Itinerary()
        plan = self._prepare(query.plan, is_result=True)
        if self._itinerary is not None:
            self._itinerary.finish(plan)
            query.itinerary = self._itinerary
        return plan

    def _prepare(self, plan: Node, is_result: bool = False) -> Node:
        substituted: list[Node] = []
        plan = self._run_shared(plan, substituted)
        if substituted:
            plan = self.optimizer.tighten(plan)
        if "search_nearest" not in self._disabled:
            plan = self._run_searches(plan)
        if "stage_dimensions" not in self._disabled:
            plan = hold_small_inputs(plan, self._hold_input, self._worth_staging)
        if is_result and "try_first_keys" not in self._disabled:
            plan = try_first_keys(plan, self._hold_try, self.optimizer.tighten, self._worth_staging)
        if (cut := self.optimizer.cut(plan)) is not plan:
            plan = self._run_shared(cut, [])
        return hold_indexed_sides(self.finish(plan), self._hold_indexed)

    def _hold(self, plan: Node, name: str) -> HeldTable:
        return self._hold_prepared(self._prepare(plan), name)

    def _hold_prepared(self, plan: Node, name: str) -> HeldTable:
        title = self._next_title(name)
        estimator = Estimator()
        spreads = [estimator.spread(column, plan) for column in plan.columns]
        domains = [spread.domain if spread.is_measured else None for spread in spreads]
        table = self._run_stage(title, plan, domains)
        if self._itinerary is not None:
            self._itinerary.add(title, plan, domains, table)
        return table

    def _next_title(self, name: str) -> str:
        self._stages += 1
        return f"stage {self._stages} ({name})"

    def _stream(self, plan: Node, name: str) -> Iterator[pa.RecordBatch]:
        runner, plan, title = self._runner, self._prepare(plan), self._next_title(name)
        job = runner.cluster and runner.cluster.place(runner, plan, title)
        return job.batches() if job else run_within_memory(runner, plan, title)

    def _run_searches(self, node: Node) -> Node:
        if (search := find_nearest(node)) is not None:
            from nunatak.execution.nearest.search import Stages, with_search_run  # imports Numba

            self._itinerary = None  # which cannot repeat a search
            stages = Stages(self._runner, self._holder, self._hold, self._stream, self._next_title)
            node = with_search_run(node, search, stages)
        return map_inputs(node, self._run_searches)

    def _run_stage(self, title: str, plan: Node, domains: Domains) -> HeldTable:
        return hold_within_memory(self._runner, self._holder, plan, title, domains)

    def _run_shared(self, node: Node, substituted: list[Node]) -> Node:
        """Run CTEs, recursions and one-row subqueries. `substituted` collects those replaced."""
        match node:
            case With():
                self._ctes[node.id] = self._hold(node.definition, node.name)
                body = self._run_shared(node.body, substituted)
                del self._ctes[node.id]
                return body
            case CteRef():
                substituted.append(node)
                return Scan(self._ctes[node.id], node.fields)
            case Recursion():
                substituted.append(node)
                return scan_of(self._recurse(node), node.outputs)
            case Join(kind=JoinKind.INNER) if "stage_constants" not in self._disabled:
                for single, other in (node.inputs[::-1], node.inputs):
                    if (
                        has_one_row(single)
                        and volume(other) >= self._worth_staging
                        and not has_one_row(other)
                    ):
                        substituted.append(single)
                        values = self._hold(single, "subquery").first_row()
                        rows = self._run_shared(other, substituted)
                        rows = extend(rows, zip(single.columns, values, strict=True))
                        return select(where(rows, [node.condition]), node.columns)
        return map_inputs(node, lambda source: self._run_shared(source, substituted))

    def _recurse(self, node: Recursion) -> HeldTable:
        self._itinerary = None  # which has no way to gather the rounds
        schema = pa.schema([(f"c{c.id}", physical_type(c.type)) for c in node.outputs])
        found = schema.empty_table()
        plan = node.anchor
        while True:
            if node.distinct:
                plan = _unseen(plan, HeldTable("rows so far", node.outputs, found))
            stages = self._stages
            latest = self._hold(plan, "recursion")
            if not latest.max_rows():
                return HeldTable(latest.name, node.outputs, found)
            self._stages = stages
            found = _appended(found, latest.rows, self._runner.options.memory_limit)
            self._ctes[node.id] = latest
            plan = node.step

    def _hold_indexed(self, part: Node) -> Scan:
        return scan_of(self._hold_prepared(part, "spatial index"), part.columns)

    def _hold_try(self, part: Node) -> Scan:
        return scan_of(self._hold(part, "first keys"), part.columns)

    def _hold_input(self, part: Node) -> Node:
        names = (node.table.name for node in walk_plan(part) if isinstance(node, Scan))
        key = _identity(part)
        if key is None or key not in self._inputs:
            self._inputs[key] = self._hold(part, next(names, "values"))
        return scan_of(self._inputs[key], part.columns)


def _identity(plan: Node) -> Hashable | None:
    """A value that is equal for scans of the same rows and columns; None for other plans."""
    scan = plan.input if isinstance(plan, Project) else plan
    if not isinstance(scan, Scan) or any(map(is_volatile, plan.expressions)):
        return None
    by_position: dict[Column, Expr] = {c: Column(-i, "", c.type) for c, i in scan.fields}
    outputs = plan.columns if plan is scan else plan.expressions
    return scan.table, *(substitute(e, by_position) for e in (scan.filter, scan.hint, *outputs))


def _unseen(plan: Node, seen: HeldTable) -> Node:
    old = scan_of(seen, fresh(plan.columns))
    distinct = Aggregate(plan, passed(plan.columns))
    return Join(JoinKind.ANTI, distinct, old, all_of(same_values(plan.columns, old.columns)))


def _appended(table: pa.Table, more: pa.Table, limit: int) -> pa.Table:
    arrays = [
        conform(c.combine_chunks(), f.type) for c, f in zip(more.columns, table.schema, strict=True)
    ]
    table = pa.concat_tables([table, pa.Table.from_arrays(arrays, schema=table.schema)])
    if table[0].num_chunks > 64:
        table = table.combine_chunks()
    if table.nbytes > limit:
        raise OutOfMemoryError(
            "A recursive CTE made more rows than fit in memory_limit. It may never end."
        )
    return table
