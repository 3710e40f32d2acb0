"""Completing SQL in a magic's line or cell."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from nunatak.completion import Completer, Completion
from nunatak.notebook.variables import Variables, frame_names

_CELL = re.compile(r"\s*%%(\w+)(?=\s)(?:[ \t]+\w+[ \t]*<<)?")
_LINE = re.compile(r"[ \t]*(?:\w+[ \t]*=[ \t]*)?%(\w+)[ \t]+(?:\w+[ \t]*<<|(history|health)\b)?")


def sql_at(text: str, cursor: int, magics: Collection[str]) -> tuple[str, int] | None:
    """The SQL around the cursor, and the cursor's place in it.

    >>> sql_at("x = 1\\ny = %sql FROM t\\nz = 2", 21, ["sql"])
    ('FROM t', 6)
    """
    if (cell := _CELL.match(text, 0, cursor)) and cell[1] in magics:
        return text[cell.end() :], cursor - cell.end()
    line = _LINE.match(text, text.rfind("\n", 0, cursor) + 1, cursor)
    if line is None or line[1] not in magics:
        return None
    opening = "FROM" if line[2] else ""  # what follows is a table's name
    return opening + text[line.end() :].partition("\n")[0], len(opening) + cursor - line.end()


def completions(
    sql: str, cursor: int, completer: Completer, variables: Variables
) -> list[Completion]:
    if parameter := re.search(r"\$(\w*)\Z", sql[:cursor]):
        names = sorted(n for n in variables if n.startswith(parameter[1]) and n[:1] != "_")
        return [Completion(name, parameter.start(1), "variable") for name in names]
    found = completer.complete(sql, cursor)
    if table := re.search(r"\b(?:FROM|JOIN|USING)\s+(\w*)\Z", sql[:cursor], re.IGNORECASE):
        offered = {one.text for one in found}
        for name in frame_names(variables):
            if name.lower().startswith(table[1].lower()) and name not in offered:
                found.append(Completion(name, table.start(1), "table"))
    return found


def matcher(magics: Collection[str], complete: Callable[[str, int], Sequence[Completion]]) -> Any:
    """A matcher for IPython's completer. In SQL it silences the others, which offer Python."""
    from IPython.core.completer import SimpleCompletion, context_matcher

    def match(context: Any) -> Any:
        earlier = context.full_text.split("\n")[: context.cursor_line]
        cursor = sum(len(line) + 1 for line in earlier) + context.cursor_position
        if (place := sql_at(context.full_text, cursor, magics)) is None:
            return {"completions": [], "suppress": False}
        sql, cursor = place
        found = complete(sql, cursor)
        return {
            "completions": [SimpleCompletion(one.text, type=one.kind) for one in found],
            "matched_fragment": sql[found[0].start : cursor] if found else "",
            "suppress": True,
            "ordered": True,
        }

    return context_matcher(identifier="nunatak", priority=100)(match)
