"""Make a failing case smaller for as long as it fails in the same way."""

import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

from fuzz.judge import Judge, Setting, Verdict
from fuzz.tables import Table
from fuzz.tree import Sql


@dataclass(frozen=True)
class Case:
    tables: list[Table]
    query: Sql
    setting: Setting
    verdict: Verdict

    def reproduction(self) -> str:
        """Python that fails as the case does."""
        tables = "".join(f"    {table!r},\n" for table in self.tables)
        detail = "".join(f"# {line}\n" for line in self.verdict.detail[:700].splitlines())
        return (
            f"# {self.verdict.outcome.value}\n{detail}"
            "from fuzz.judge import Setting, Table, assert_agrees\n"
            f"tables = [\n{tables}]\n"
            f"sql = {self.query.text!r}\nassert_agrees(tables, sql, {self.setting!r})\n"
        )


def shrink(case: Case, judge: Judge, seconds: float) -> Case:
    """`judge` holds the case's tables."""
    deadline = time.process_time() + seconds
    case = _shrink_query(case, judge, deadline)
    for name, default in asdict(Setting()).items():
        if (setting := replace(case.setting, **{name: default})) != case.setting:
            case = _retry(replace(case, setting=setting), judge) or case
    case = replace(case, tables=[t for t in case.tables if t.name in case.query.text])
    for index in range(len(case.tables)):
        case = _shrink_table(case, index, deadline)
    return case


def _retry(case: Case, judge: Judge) -> Case | None:
    if not judge.is_valid(case.query.text):
        return None
    verdict = judge.check_twice(case.query.text, case.setting)
    return replace(case, verdict=verdict) if verdict.outcome is case.verdict.outcome else None


def _shrink_query(case: Case, judge: Judge, deadline: float) -> Case:
    tried: set[str] = set()
    position, has_shrunk = 0, False
    while time.process_time() < deadline:
        pieces = list(case.query.walk())
        if position >= len(pieces):
            if not has_shrunk:
                break
            position, has_shrunk = 0, False
        for simpler in sorted(pieces[position].simpler, key=lambda piece: len(piece.text)):
            query = case.query.swapped(pieces[position], simpler)
            if len(query.text) < len(case.query.text) and query.text not in tried:
                tried.add(query.text)
                if smaller := _retry(replace(case, query=query), judge):
                    case, has_shrunk = smaller, True
                    break
        else:
            position += 1
    return case


def _shrink_table(case: Case, index: int, deadline: float) -> Case:
    while True:
        for table in _smaller_tables(case.tables[index], case.query.text):
            if time.process_time() > deadline:
                return case
            tables = [*case.tables[:index], table, *case.tables[index + 1 :]]
            with Judge(tables) as judge:
                if smaller := _retry(replace(case, tables=tables), judge):
                    case = smaller
                    break
        else:
            return case


def _smaller_tables(table: Table, sql: str) -> Iterator[Table]:
    if table.storage != "frame":
        yield replace(table, storage="frame")
    kept = [i for i, name in enumerate(table.columns) if name in sql or i == 0]
    if table.storage == "frame" and len(kept) < len(table.columns):
        columns = list(table.columns.items())
        rows = [tuple(row[i] for i in kept) for row in table.rows]
        yield replace(table, columns=dict(columns[i] for i in kept), rows=rows)
    size = len(table.rows)
    while size := size // 2:
        for start in range(0, len(table.rows), size):
            yield replace(table, rows=table.rows[:start] + table.rows[start + size :])
