"""Reading a catalog's properties, where PyIceberg and Java often have a name each."""

import math
from collections.abc import Mapping

from nunatak.storage.properties import first
from nunatak_sql.errors import ProgrammingError

_FLAGS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def flag(properties: Mapping[str, str], *names: str, default: bool) -> bool:
    text = first(properties, *names)
    if text is not None and text.lower() not in _FLAGS:
        raise ProgrammingError(f"The property {names[0]} must be true or false, not '{text}'.")
    return default if text is None else _FLAGS[text.lower()]


def number(properties: Mapping[str, str], name: str, default: float) -> float:
    text = first(properties, name)
    try:
        value = default if text is None else float(text)
    except ValueError:
        value = math.nan
    if text is not None and not 0 < value < 1e9:
        raise ProgrammingError(f"The property {name} must be a positive number, not '{text}'.")
    return value
