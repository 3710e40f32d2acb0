"""A notebook's variables as the parameters and the tables of its SQL."""

import sys
from collections.abc import Callable, Iterable, Mapping

from nunatak_sql.errors import BindError, ProgrammingError, suggestion

Variables = Mapping[str, object]


def parameters(names: Iterable[int | str], variables: Variables) -> dict[str, object]:
    """The value of each `$name`.

    >>> parameters(["limit"], {"LIMIT": 3, "other": 4})
    {'limit': 3}
    """
    values = {}
    for name in names:
        if isinstance(name, int):
            raise ProgrammingError("In a magic, write $name for a Python variable, not ? or $1.")
        found = _spelling(name, variables, lambda value: True)
        if found is None:
            hint = suggestion(name, (known for known in variables if not known.startswith("_")))
            raise ProgrammingError(f'There is no Python variable "{name}" for ${name}.{hint}')
        values[name] = variables[found]
    return values


def frame(variables: Variables, name: str) -> object | None:
    found = _spelling(name, variables, _is_frame)
    return None if found is None else variables[found]


def frame_names(variables: Variables) -> list[str]:
    return [n for n, value in list(variables.items()) if _is_frame(value) and not n.startswith("_")]


def _is_frame(value: object) -> bool:
    others = (("pandas", "DataFrame"), ("polars", "LazyFrame"))
    return hasattr(type(value), "__arrow_c_stream__") or any(
        isinstance(value, getattr(sys.modules.get(module), name, ())) for module, name in others
    )


def _spelling(name: str, variables: Variables, fits: Callable[[object], bool]) -> str | None:
    """SQL ignores case and Python does not, so the exact spelling comes first."""
    if name in variables and fits(variables[name]):
        return name
    alike = [n for n, value in list(variables.items()) if n.lower() == name.lower() and fits(value)]
    if len(alike) > 1:
        raise BindError(f'"{name}" may mean the variable {" or ".join(alike)}. Spell one exactly.')
    return alike[0] if alike else None
