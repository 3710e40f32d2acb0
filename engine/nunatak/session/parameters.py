"""Matching the values that the caller gave with a script's parameters."""

from collections.abc import Collection, Mapping, Sequence

from nunatak_sql.errors import ProgrammingError
from nunatak_sql.parameters import parameter_literal, variant_literal
from nunatak_sql.parse.statements import Script
from nunatak_sql.plan.expressions import Literal

Arguments = Mapping[int | str, Literal]


def match_parameters(script: Script, given: object) -> Arguments:
    """A constant for each parameter. A value too few or too many is an error."""
    values = _by_key(given)
    wanted = {_folded(key) for key in script.parameters}
    if missing := wanted - values.keys():
        raise ProgrammingError(
            f"No value was given for {_spell(missing)}. "
            "Pass a list for ? and $1, or a dict for $name."
        )
    if unused := values.keys() - wanted:
        raise ProgrammingError(f"A value was given for {_spell(unused)}, which the SQL lacks.")
    arguments = {}
    for key in script.parameters:
        to_literal = variant_literal if key in script.variants else parameter_literal
        arguments[key] = to_literal(values[_folded(key)])
    return arguments


def _by_key(given: object) -> dict[int | str, object]:
    if given is None:
        return {}
    if isinstance(given, Mapping):
        values = {_folded(key): value for key, value in given.items()}
        if len(values) < len(given):
            raise ProgrammingError("Two parameters have names that differ only by case.")
        return values
    if isinstance(given, Sequence) and not isinstance(given, str | bytes | bytearray):
        return dict(enumerate(given, 1))
    raise ProgrammingError(
        f"Parameters must be a list, a tuple or a dict, not {type(given).__name__}."
    )


def _folded(key: object) -> int | str:
    name = str(key).lower()
    return int(name) if name.isdecimal() and len(name) < 10 else name


def _spell(keys: Collection[int | str]) -> str:
    ordered = sorted(keys, key=lambda key: (isinstance(key, str), key))
    shown = [f"${key}" if isinstance(key, str) else str(key) for key in ordered[:5]]
    return f"parameter{'s' * (len(keys) > 1)} {', '.join(shown)}{', ...' * (len(keys) > 5)}"
