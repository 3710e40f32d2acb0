"""JSON documents, which is also how variants read."""

from __future__ import annotations

import json
import re
from functools import lru_cache
from typing import Any, NamedTuple

from nunatak.execution.expressions.implementations import Implementation, rowwise
from nunatak_sql import types
from nunatak_sql.errors import DataError, NotSupportedError
from nunatak_sql.functions.conversion import convert, json_text

_STEP = re.compile(r'\.(?:"([^"]+)"|([^.\["][^.\[]*))|\[(?:#(?=-))?(-?[0-9]{1,18})\]')
_MISSING = object()


class Step(NamedTuple):
    key: str | None  # in an object
    position: int | None  # in an array


@lru_cache(maxsize=256)
def _steps(path: str | int) -> tuple[Step, ...]:
    if isinstance(path, int):
        return (Step(None, path),)
    if path.startswith("/") or not path:
        names = (name.replace("~1", "/").replace("~0", "~") for name in path.split("/")[1:])
        return tuple(
            Step(n, int(n) if re.fullmatch("0|[1-9][0-9]{0,17}", n) else None) for n in names
        )
    if not path.startswith("$"):
        return (Step(path, None),)
    if re.search(r"[.\[]\*", path):
        raise NotSupportedError("A wildcard in a JSON path is not supported.")
    matches = list(_STEP.finditer(path))
    if "".join(match[0] for match in matches) != path[1:]:
        raise DataError(f"'{path}' is not a JSON path.")
    return tuple(Step(m[1] or m[2], int(m[3]) if m[3] else None) for m in matches)


def _find(document: str, path: str | int) -> Any:
    try:
        # Of several members with one name, the first counts.
        value = json.loads(
            document, object_pairs_hook=lambda pairs: dict(pairs) | dict(pairs[::-1])
        )
    except (ValueError, RecursionError) as error:
        raise DataError(f"Malformed JSON: {error}") from None
    for key, position in _steps(path):
        if isinstance(value, dict) and key in value:
            value = value[key]
        elif (
            isinstance(value, list)
            and position is not None
            and -len(value) <= position < len(value)
        ):
            value = value[position]
        else:
            return _MISSING
    return value


def _extract(document: str, path: str | int) -> str | None:
    value = _find(document, path)
    return None if value is _MISSING else json_text(value) or "null"


def _extract_string(document: str, path: str | int) -> str | None:
    value = _find(document, path)
    return None if value is _MISSING else value if isinstance(value, str) else json_text(value)


def _is_valid(text: str) -> bool:
    return convert(text, types.VARCHAR, types.JSON, lenient=True) is not None


SCALARS: dict[str, Implementation] = {
    "json_valid": rowwise(_is_valid),
    "json_extract": rowwise(_extract),
    "json_extract_string": rowwise(_extract_string),
}
