"""Narrowing upkeep to the files that a condition may match."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nunatak.scan.planning import plan_scan
from nunatak.scan.table import IcebergTable
from nunatak.session.context import StatementContext
from nunatak_sql.bind.environment import AsOf
from nunatak_sql.bind.query import bind_query
from nunatak_sql.optimize.driver import Optimizer
from nunatak_sql.parse.maintenance_statements import filter_query
from nunatak_sql.parse.syntax import Syntax
from nunatak_sql.plan.nodes import Node, Scan


def matching_paths(
    context: StatementContext, table: IcebergTable, name: str, condition: Syntax
) -> set[str]:
    """Decided by partitions and statistics alone, so a file may turn out to hold no match."""
    query = bind_query(filter_query(name, condition), _OneTable(context, table))
    optimizer = Optimizer(lambda exprs: list(map(context.evaluate, exprs)), frozenset(), 0)
    nodes: list[Node] = [optimizer.normalize(query.plan)]
    for node in nodes:
        nodes += node.inputs
    scans = (node for node in nodes if isinstance(node, Scan))
    return {file.path for scan in scans for file in plan_scan(scan).files}


@dataclass(frozen=True)
class _OneTable:
    """The session as the binder sees it, but every name means one version of one table."""

    context: StatementContext
    only: IcebergTable

    def table(self, name: Sequence[str], as_of: AsOf | None) -> IcebergTable:
        return self.only

    def __getattr__(self, name: str) -> Any:
        return getattr(self.context, name)
