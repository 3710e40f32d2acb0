"""docs/functions.md, from the functions' own declarations. `make docs` writes it."""

from __future__ import annotations

import importlib
import pkgutil
import sys
from types import ModuleType

from nunatak_sql.functions import families
from nunatak_sql.functions.signature import Function, Role

_INTRODUCTION = """\
# Functions

Functions take the arguments, and give the values and types, that they do in DuckDB 1.5. A name that
is not here is refused. `EXPLAIN` names each function that runs in Python rather than in DataFusion.
`make docs` generates this page from `sql/nunatak_sql/functions/families`.

| In a form | Stands for |
|---|---|
| `T`, `K`, `V` | Any type, the same wherever the letter recurs |
| `ANY` | Any type |
| `INTEGRAL`, `DECIMAL` | Any integer type, any decimal type |
| `X?`, `X...` | An optional argument, any number of arguments |

An aggregate also works as a window function. `x.f(y)` is another way to write `f(x, y)`.
"""
_TITLES = {
    Role.SCALAR: "Scalar functions and operators",
    Role.AGGREGATE: "Aggregates",
    Role.WINDOW: "Window functions",
}


def manual() -> str:
    found = pkgutil.iter_modules(families.__path__, f"{families.__name__}.")
    modules = [importlib.import_module(module.name) for module in found]
    lines = [_INTRODUCTION]
    for role, title in _TITLES.items():
        lines.append(f"## {title}\n")
        for family in modules:
            if functions := [f for f in family.FUNCTIONS if f.role is role]:
                lines += [f"### {_heading(family)}\n", "| Name | Forms | Result |", "|---|---|---|"]
                lines += [*map(_row, functions), ""]
    return "\n".join(lines)


def _heading(family: ModuleType) -> str:
    """The first sentence of the module's docstring."""
    return (family.__doc__ or "").splitlines()[0].split(". ")[0].rstrip(".")


def _row(function: Function) -> str:
    names = ", ".join(f"`{name}`" for name in (function.name, *function.aliases))
    forms = "<br>".join(map(_form, function.forms))
    cells = (cell.replace("|", r"\|") for cell in (names, forms, function.description))
    return f"| {' | '.join(cells)} |"


def _form(form: str) -> str:
    parameters, _, result = form.partition("->")
    return f"`({parameters.strip()}) -> {result.strip()}`"


if __name__ == "__main__":
    sys.stdout.buffer.write(manual().encode())
