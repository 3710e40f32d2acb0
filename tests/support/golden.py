"""Golden files: SQL with its plan and its rows, side by side for review.

Blank lines separate cases, which share one connection. A case is comment lines, one statement,
then the sections that it wants filled in: `---- plan`, `---- rows` or `---- error`.
Rows must also agree with DuckDB's, so updating a file cannot approve a wrong answer.
"""

import re
from collections.abc import Callable

import pytest

from nunatak_sql.errors import Error
from nunatak_tpcds.rows import rows_of
from support.duck import Both, has_order_by

_WRITTEN_TABLE = re.compile(r"(?:CREATE TABLE|INSERT INTO) (\w+)")


def complete(text: str, both: Both) -> str:
    """The file with each section filled in from what the engine does now."""
    return "\n\n".join(_complete_case(case, both) for case in text.strip().split("\n\n")) + "\n"


def _complete_case(case: str, both: Both) -> str:
    head = re.split(r"\n---- ", case)[0]
    sections = re.findall(r"^---- (.*)$", case, re.MULTILINE)
    sql = "\n".join(line for line in head.splitlines() if not line.startswith("#"))
    if sql and not sections:
        _prepare(sql, both)
    lines = [head]
    for section in sections:
        lines += [f"---- {section}", *filter(str.strip, _SECTIONS[section](sql, both))]
    return "\n".join(lines)


def _prepare(sql: str, both: Both) -> None:
    """DuckDB lacks Iceberg's clauses, so it gets a copy of each table that is written."""
    both.con.sql(sql)
    if written := _WRITTEN_TABLE.match(sql):
        both.copy_to_duck(written[1], both.con.sql(f"SELECT * FROM {written[1]}"))


def _plan(sql: str, both: Both) -> list[str]:
    return str(both.con.explain(sql)).splitlines()


def _rows(sql: str, both: Both) -> list[str]:
    rows = rows_of(both.check(sql))
    lines = [" | ".join("NULL" if value is None else str(value) for value in row) for row in rows]
    return lines if has_order_by(both.duck, sql) else sorted(lines)


def _error(sql: str, both: Both) -> list[str]:
    with pytest.raises(Error) as caught:
        both.con.sql(sql)
    return f"{caught.typename}: {caught.value}".splitlines()


_SECTIONS: dict[str, Callable[[str, Both], list[str]]] = {
    "plan": _plan,
    "rows": _rows,
    "error": _error,
}
