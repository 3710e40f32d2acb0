"""Decide whether an answer is one that a query allows.

Rows that tie under ORDER BY may come in any order, and LIMIT may keep any of them. So DuckDB runs
the query without its LIMIT and with its sort keys as extra columns, and each stretch of an answer
must be drawn from the run of tied rows that belongs there.
"""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from nunatak_tpcds.errors import BenchmarkError
from nunatak_tpcds.rows import Row, rows_of, same_value, unmatched

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# A node of DuckDB's syntax tree. Its parser is used so that the check shares nothing with Nunatak.
Syntax = dict[str, Any]

_BATCH_ROWS = 2048


@dataclass(frozen=True, slots=True)
class SortKey:
    column: int
    descending: bool
    nulls_first: bool


@dataclass(frozen=True, slots=True)
class Reference:
    """Every right answer to one query."""

    names: tuple[str, ...]
    row_count: int
    runs: Sequence[Sequence[Row]]  # of tied rows, in order; the last may reach past the LIMIT
    visible_keys: Sequence[SortKey]  # the leading sort keys that are columns of the answer

    @classmethod
    def compute(cls, duck: "DuckDBPyConnection", sql: str) -> "Reference":
        names = tuple(column[0] for column in duck.execute(f"DESCRIBE {sql}").fetchall())
        [(text,)] = duck.execute("SELECT json_serialize_sql(?::VARCHAR)", [sql]).fetchall()
        tree = json.loads(text)
        query = tree["statements"][0]["node"]
        limit = _remove_limit(query)
        keys = _expose_sort_keys(query, names)
        [(unlimited,)] = duck.execute(
            "SELECT json_deserialize_sql(?::JSON)", [json.dumps(tree)]
        ).fetchall()

        batches = duck.execute(unlimited).to_arrow_reader(_BATCH_ROWS)
        runs, count = [], 0
        for run in _tied_runs((row for batch in batches for row in rows_of(batch)), keys):
            runs.append([row[: len(names)] for row in run])
            count += len(run)
            if limit is not None and count >= limit:
                count = limit
                break
        visible_keys = list(takewhile(lambda key: key.column < len(names), keys))
        return cls(names, count, runs, visible_keys)

    @property
    def is_empty(self) -> bool:
        """Whether the answer says nothing: no rows, or just the NULLs and zeros of no input."""
        return not any(value for run in self.runs for row in run for value in row)

    def mismatch(self, answer: pa.Table) -> str | None:
        """What is wrong with the answer, or None if it is right."""
        if answer.num_columns != len(self.names):
            return f"{answer.num_columns} columns, expected {len(self.names)}"
        if answer.num_rows != self.row_count:
            return f"{answer.num_rows} rows, expected {self.row_count}"
        rows = rows_of(answer)
        start = 0
        for run in self.runs:
            if wrong := unmatched(rows[start : start + len(run)], run):
                others = f" or one of {len(run) - 1} rows tied with it" if len(run) > 1 else ""
                return f"at row {start + 1}: found {wrong[0]}, expected {run[0]}{others}"
            start += len(run)
        # A run is lenient about the keys after a float, but an answer must obey its own floats.
        for number, (row, following) in enumerate(pairwise(rows), start=1):
            if _sorts_after(row, following, self.visible_keys):
                return f"rows {number} and {number + 1} are out of order"
        return None


def _remove_limit(query: Syntax) -> int | None:
    for modifier in query["modifiers"]:
        if modifier["type"].startswith("LIMIT"):
            is_plain = modifier["type"] == "LIMIT_MODIFIER" and modifier["offset"] is None
            if not is_plain or modifier["limit"]["class"] != "CONSTANT":
                raise BenchmarkError("Only a constant LIMIT without OFFSET can be checked.")
            query["modifiers"].remove(modifier)
            return int(modifier["limit"]["value"]["value"])
    return None


def _expose_sort_keys(query: Syntax, names: Sequence[str]) -> list[SortKey]:
    """The query's sort keys, after adding a column for each that it does not select."""
    orders = [o for m in query["modifiers"] if m["type"] == "ORDER_MODIFIER" for o in m["orders"]]
    keys, added = [], list[Syntax]()
    for order in orders:
        column = _selected_column(order["expression"], query, names)
        if column is None:
            column = len(names) + len(added)
            added.append(order["expression"] | {"alias": f"sort key {len(added)}"})
        descending = order["type"] == "DESCENDING"
        keys.append(SortKey(column, descending, nulls_first=order["null_order"] == "NULLS FIRST"))
    if added:
        if query["type"] != "SELECT_NODE":
            raise BenchmarkError("A set operation can be checked only if sorted by its columns.")
        query["select_list"] += added
    return keys


def _selected_column(key: Syntax, query: Syntax, names: Sequence[str]) -> int | None:
    if key["class"] == "CONSTANT":
        return int(key["value"]["value"]) - 1
    if key["class"] == "COLUMN_REF" and len(key["column_names"]) == 1:
        wanted = key["column_names"][0].lower()
        matches = [index for index, name in enumerate(names) if name.lower() == wanted]
        if len(matches) == 1:
            return matches[0]
    selected = [_meaning(expression) for expression in query.get("select_list", [])]
    if len(selected) == len(names) and _meaning(key) in selected:
        return selected.index(_meaning(key))
    return None


def _meaning(syntax: object) -> object:
    """The syntax without aliases and positions in the text."""
    if isinstance(syntax, dict):
        return {k: _meaning(v) for k, v in syntax.items() if k not in ("alias", "query_location")}
    return [_meaning(item) for item in syntax] if isinstance(syntax, list) else syntax


def _tied_runs(rows: Iterable[Row], keys: Sequence[SortKey]) -> Iterator[list[Row]]:
    run: list[Row] = []
    for row in rows:
        if run and not _tie(run[-1], row, keys):
            yield run
            run = []
        run.append(row)
    if run:
        yield run


def _tie(row: Row, other: Row, keys: Sequence[SortKey]) -> bool:
    for key in keys:
        if not same_value(row[key.column], other[key.column]):
            return False
        if isinstance(row[key.column], float):
            # Another order of summation could put either row first, whatever the later keys say.
            return True
    return True


def _sorts_after(row: Row, other: Row, keys: Sequence[SortKey]) -> bool:
    for key in keys:
        left, right = row[key.column], other[key.column]
        if left is None or right is None:
            if left is not right:
                return (left is None) != key.nulls_first
        elif _rank(left) != _rank(right):
            return (_rank(left) > _rank(right)) != key.descending
    return False


def _rank(value: Any) -> tuple[Any, ...]:
    """NaN is greater than every number."""
    return (1,) if isinstance(value, float) and math.isnan(value) else (0, value)
