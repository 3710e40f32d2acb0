"""The plans of a query's stages, kept so that a later run need not choose them again.

An itinerary holds no rows. Each stage's plan follows from what was found out about the rows of the
stages before it, so a later run makes those rows afresh, and goes on only if it finds the same.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from nunatak.execution.held import Findings, HeldTable
from nunatak_sql.plan.expressions import TRUE, Expr, InKeys, transform
from nunatak_sql.plan.nodes import Node, Scan, transform_plan
from nunatak_sql.records import record

Domains = Sequence[float | None]


@record(slots=True)
class _Step:
    title: str
    plan: Node  # with the Findings of each held table in the table's place
    domains: Domains
    findings: Findings


class Itinerary:
    """One run writes it, and ends with `finish`. Any number may then follow it at once."""

    def __init__(self) -> None:
        self._steps: list[_Step] = []
        self._result: Node | None = None
        self._last_reader: dict[Findings, int] = {}

    def add(self, title: str, plan: Node, domains: Domains, table: HeldTable) -> None:
        self._steps.append(_Step(title, self._without_rows(plan), domains, table.findings))
        self._last_reader[table.findings] = 0

    def finish(self, plan: Node) -> None:
        self._result = self._without_rows(plan)

    def follow(self, hold: Callable[[str, Node, Domains], HeldTable]) -> Node | None:
        """Run the stages, and give the plan of the result; None if a stage turns out otherwise."""
        assert self._result is not None
        tables: dict[Findings, HeldTable] = {}

        def with_rows(plan: Node) -> Node:
            return with_tables(plan, lambda table: tables.get(table, table))

        for number, step in enumerate(self._steps):
            tables[step.findings] = hold(step.title, with_rows(step.plan), step.domains)
            if not tables[step.findings].confirms(step.findings):
                return None
            tables = {key: rows for key, rows in tables.items() if self._last_reader[key] > number}
        return with_rows(self._result)

    def _without_rows(self, plan: Node) -> Node:
        def placeholder(table: Any) -> Any:
            if not isinstance(table, HeldTable) or table.findings not in self._last_reader:
                return table
            self._last_reader[table.findings] = len(self._steps)
            return table.findings

        return with_tables(plan, placeholder)


def with_tables(plan: Node, swap: Callable[[Any], Any]) -> Node:
    """The plan with other tables, in its scans and in their tests of keys."""

    def in_keys(expr: Expr) -> Expr:
        return replace(expr, table=swap(expr.table)) if isinstance(expr, InKeys) else expr

    def in_condition(condition: Expr) -> Expr:
        return condition if condition is TRUE else transform(condition, in_keys)

    def in_scan(node: Node) -> Node:
        if not isinstance(node, Scan):
            return node
        return replace(node, table=swap(node.table)).map_expressions(in_condition)

    return transform_plan(plan, in_scan)
