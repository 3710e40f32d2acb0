"""Pieces of the SELECT that a plan is lowered to, in which each column is called `c<id>`."""

from __future__ import annotations

from collections.abc import Iterable

from nunatak_sql.plan.expressions import Column, SortKey
from nunatak_sql.records import record

Order = tuple[SortKey, ...]


@record(slots=True)
class Rows:
    """Text for a FROM clause, and a condition still to be tested on it.

    `order` is a Sort's, over extra columns. It is spelt out where it matters, at a limit or at the
    top, since SQL lets a subquery's order be lost.
    """

    source: str
    condition: str = ""
    order: Order = ()
    is_join: bool = False  # so it cannot follow the word JOIN as it is

    def select(self, items: Iterable[str]) -> str:
        listed = ", ".join(items) or "true AS nothing"
        test = f" WHERE {self.condition}" if self.condition else ""
        if not test and " -> " in listed and "file_row_index()" in self.source:
            # DataFusion would move the lambda into the reader, and give it the row's position.
            test = " WHERE random() >= 0"
        return f"SELECT {listed} FROM {self.source}{test}"

    def with_items(self, items: list[str]) -> Rows:
        """A subquery of the items, which keeps the order."""
        kept = names_of(order_columns(self.order))
        return Rows(f"({self.select(items + kept)})", order=self.order)


def name_of(column: Column) -> str:
    return f"c{column.id}"


def names_of(columns: Iterable[Column]) -> list[str]:
    return list(map(name_of, columns))


def order_columns(order: Order) -> list[Column]:
    return [key.expr for key in order if isinstance(key.expr, Column)]
