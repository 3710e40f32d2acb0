"""What EXPLAIN says of the way that a stage is cut."""

from collections.abc import Callable, Iterator, Sequence

from nunatak.cluster.cutting import cut
from nunatak.cluster.fragments import CutOptions, Exchange, Fragment, Graph, Local
from nunatak_sql.optimize.estimates import Estimator
from nunatak_sql.plan.display import describe, show
from nunatak_sql.plan.expressions import Column
from nunatak_sql.plan.nodes import CteRef, Node, Range, Recursion, Scan, With, map_inputs, scan_of
from nunatak_sql.records import record
from nunatak_sql.tables import ColumnStatistics, Table, TableColumn


def heading(fragment: Fragment, graph: Graph) -> str:
    readers = graph.readers(fragment.number)
    if not readers:
        output = "giving the rows"
    elif fragment.keys:
        keys = ", ".join(map(show, fragment.keys))
        output = f"hash-partitioned by {keys} for fragment {readers[0].number}"
    else:
        output = " and ".join(
            f"{'broadcast to' if reader.tasks > 1 else 'gathered into'} fragment {reader.number}"
            for reader in readers
        )
    tasks = "one task" if fragment.tasks == 1 else f"{fragment.tasks} tasks"
    return f"Fragment {fragment.number}, in {tasks}, {output}"


def graph_lines(graph: Graph | Local) -> list[str]:
    if isinstance(graph, Local):
        return [f"Runs locally: {graph.reason}"]
    return [
        line
        for fragment in graph.fragments
        for line in (heading(fragment, graph), *_steps(fragment.plan, fragment, "  "))
    ]


def expected_lines(
    plan: Node,
    options: CutOptions,
    can_share: Callable[[Table], bool],
    can_ship: Callable[[Table], bool] = lambda _: True,
    rows_after_pruning: Callable[[Scan], int | None] = lambda _: None,
) -> list[str]:
    """For a plan that has not run, and so may still hold CTEs. Each of those is a stage."""
    estimator, lines = Estimator(), []

    def lines_of(stage: Node) -> list[str]:
        return graph_lines(
            cut(
                without_ctes(stage),
                options,
                lambda table: isinstance(table, _Expected) or can_share(table),
                lambda table: isinstance(table, _Expected) or can_ship(table),
                rows_after_pruning=lambda scan: (
                    None if isinstance(scan.table, _Expected) else rows_after_pruning(scan)
                ),
            )
        )

    def without_ctes(node: Node) -> Node:
        match node:
            case With():
                estimator.define(node.id, node.definition)
                own = lines_of(node.definition)
                lines.extend([f"Stage {node.name}:", *(f"  {line}" for line in own)])
                return without_ctes(node.body)
            case CteRef():
                return _expected(node.name, node.columns, estimator.rows(node))
            case Recursion():
                lines.append("Each round of the recursion is a stage, which is cut by its own size")
                return _expected("recursion", node.columns, estimator.rows(node))
        return map_inputs(node, without_ctes)

    last = lines_of(plan)
    return lines + last


@record(eq=False)
class _Expected:
    """The rows that an earlier stage will give."""

    name: str
    columns: Sequence[TableColumn]
    rows: int

    def max_rows(self) -> int:
        return self.rows

    def column_statistics(self, position: int) -> ColumnStatistics:
        return ColumnStatistics()


def _expected(name: str, columns: Sequence[Column], rows: float) -> Scan:
    table = _Expected(name, [TableColumn(c.name, c.type) for c in columns], round(rows))
    return scan_of(table, columns)


def _steps(node: Node, fragment: Fragment, indent: str) -> Iterator[str]:
    text = describe(node)
    if isinstance(node, Scan) and isinstance(node.table, Exchange):
        text = f"Read {'a partition' if node.table.is_partitioned else 'all'} of {node.table.name}"
    elif isinstance(node, Scan | Range) and fragment.tasks > 1:
        text += "  [a share each]" if node in fragment.shared else "  [broadcast]"
    yield indent + text
    for source in node.inputs:
        yield from _steps(source, fragment, indent + "  ")
