"""JSON text and the Python values that stand for it, read and written as DuckDB does.

Beyond the standard, DuckDB takes trailing commas, NaN and infinity, and repeated keys.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from itertools import accumulate
from typing import Any, NamedTuple

from nunatak_sql.errors import DataError
from nunatak_sql.limits import check_limit

MAX_DEPTH = 200
MISSING: Any = object()

_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"?'
_WORD = re.compile(r"-?(?:nan|inf(?:inity)?)", re.I | re.ASCII)
# An opening bracket takes its comma along, so that `[,]` stays malformed.
_EXTENSION = re.compile(
    rf"{_STRING}|[\[{{][ \t\n\r]*,|(,)(?=[ \t\n\r]*[\]}}])|({_WORD.pattern})", re.I | re.ASCII
)
_BRACKET = re.compile(rf"{_STRING}|([\[\]{{}}])")
# Its group matches half of a surrogate pair.
ESCAPE = re.compile(r"\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f])|.)", re.I)
_CONTROL = re.compile(r"\\u00[01][a-f]|\\.")


class Members(tuple[tuple[str, Any], ...]):
    """An object's keys and values, in order."""

    __slots__ = ()

    def get(self, key: str) -> Any:
        """Of several members with one key, the first counts."""
        for name, value in self:
            if name == key:
                return value
        return MISSING


@dataclass(frozen=True, slots=True)
class Verbatim:
    """A number that keeps its spelling: NaN, an infinity, or one that 64 bits cannot hold."""

    text: str


class _NegativeZero(int):
    """`-0`, which counts as signed."""


def _integer(text: str) -> Any:
    if len(text) < 19:
        return _NegativeZero() if text == "-0" else int(text)
    return int(text) if len(text) <= 20 and -(2**63) <= int(text) < 2**64 else Verbatim(text)


def _real(text: str) -> Any:
    value = float(text)
    return value if math.isfinite(value) else Verbatim(text)


def _decoder(constant: Callable[[str], Verbatim]) -> json.JSONDecoder:
    return json.JSONDecoder(
        object_pairs_hook=Members, parse_int=_integer, parse_float=_real, parse_constant=constant
    )


_STANDARD = _decoder(Verbatim)


def parse(text: str) -> Any:
    """The document, or a ValueError.

    >>> write(parse('{"a": [1.50, nan,], "a": 1e21}'))
    '{"a":[1.5,nan],"a":1e21}'
    """
    if text.count("[") + text.count("{") > MAX_DEPTH:
        steps = (1 if bracket in "[{" else -1 for bracket in _BRACKET.findall(text) if bracket)
        check_limit(max(accumulate(steps), default=0), MAX_DEPTH, "levels of nested JSON")
    if "\\u" in text and any(ESCAPE.findall(text)):
        raise ValueError("it has half of a surrogate pair")
    try:
        return _STANDARD.decode(text)
    except ValueError:
        return _parse_extended(text)


def _parse_extended(text: str) -> Any:
    words = []

    def standardise(match: re.Match[str]) -> str:
        if match[2]:
            words.append(match[2])
        return " " if match[1] else "NaN" if match[2] else match[0]

    standard = _EXTENSION.sub(standardise, text)
    spellings = iter(words)
    return _decoder(lambda _: Verbatim(next(spellings))).decode(standard)


def read(text: str) -> Any:
    """As `parse`, with an error for the user."""
    try:
        return parse(text)
    except ValueError as error:
        raise DataError(f"Malformed JSON '{text[:80]}': {error}.") from None


def write(value: Any) -> str:
    if isinstance(value, str):
        text: str = json.encoder.encode_basestring(value)
        if "\\u" not in text:
            return text
        return _CONTROL.sub(lambda escape: escape[0][:2] + escape[0][2:].upper(), text)
    if isinstance(value, Members):
        return write_object([(key, write(member)) for key, member in value])
    if isinstance(value, list):
        return f"[{','.join(map(write, value))}]"
    if isinstance(value, float):
        return _write_float(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    return "null" if value is None else value.text if isinstance(value, Verbatim) else str(value)


def write_object(members: Iterable[tuple[str, str]]) -> str:
    return "{" + ",".join(f"{write(key)}:{text}" for key, text in members) + "}"


def _write_float(value: float) -> str:
    if not math.isfinite(value):
        return json.dumps(value)
    digits, _, exponent = repr(value).partition("e")
    if not exponent:
        return digits
    if not -6 <= int(exponent) < 21:
        return f"{digits}e{int(exponent)}"
    plain = f"{Decimal(repr(value)):f}"
    return plain if "." in plain else f"{plain}.0"


def unquoted(value: Any) -> str | None:
    """What `->>` gives."""
    return value if value is None or isinstance(value, str) else write(value)


def type_of(value: Any) -> str:
    if type(value) is int:
        return "BIGINT" if value < 0 else "UBIGINT"
    return _TYPE_NAMES[type(value)]


_TYPE_NAMES: dict[type, str] = {
    type(None): "NULL",
    bool: "BOOLEAN",
    _NegativeZero: "BIGINT",
    float: "DOUBLE",
    Verbatim: "DOUBLE",
    str: "VARCHAR",
    list: "ARRAY",
    Members: "OBJECT",
}


class Step(NamedTuple):
    key: str | None = None  # in an object
    position: int | None = None  # in an array; from its end if negative
    wildcard: str | None = None  # "." for members, "[" for elements, ".." for every depth


Path = tuple[Step, ...]

_STEP = re.compile(
    r"""\.(?P<deep>[*.]\*(?!\*)|\.(?=.))?
        (?:(?P<all>\*|"\*")|"(?P<quoted>(?:\\.|[^"\\])+)"|(?P<bare>[^.\["*][^.\[]*))?
      | \[(?:(?P<each>\*)|(?P<end>\#)|(?:\#(?=-))?(?P<position>-?[0-9]{1,19}))\]""",
    re.VERBOSE | re.DOTALL,
)


def parse_path(path: str | int, is_constant: bool = True) -> Path:
    """A JSONPath, a JSON pointer, a key or an index."""
    if isinstance(path, int):
        return (Step(position=path),)
    if path.startswith("/") or not path:
        return _parse_pointer(path)
    if path.startswith("$"):
        steps = _parse_steps(path)
        if has_wildcard(steps) and not is_constant:
            raise DataError(f"The JSON path '{path}' has a wildcard, so it must be a constant.")
        return steps
    if '"' in path:
        return (Step(path),)
    return _parse_steps(f'$."{path}"') if is_constant else (Step(path),)


def _parse_pointer(pointer: str) -> Path:
    def step(name: str) -> Step:
        if re.search("~(?![01])", name):
            return Step()  # leads nowhere
        position = int(name) if re.fullmatch("0|[1-9][0-9]{0,17}", name) else None
        return Step(name.replace("~1", "/").replace("~0", "~"), position)

    return tuple(map(step, pointer.split("/")[1:]))


def _parse_steps(path: str) -> Path:
    steps, at = [], 1
    while at < len(path):
        match = _STEP.match(path, at)
        if match is None or match[0] == ".":
            raise DataError(f"'{path}' is not a JSON path: see '{path[at:]}'.")
        at = match.end()
        if match["deep"]:
            steps.append(Step(wildcard=".."))
        if match["all"] or match["each"]:
            steps.append(Step(wildcard=match[0][0]))
        elif match["quoted"]:
            steps.append(Step(re.sub(r'\\(["\\])', r"\1", match["quoted"])))
        elif match["bare"]:
            steps.append(Step(match["bare"]))
        elif match["position"] or match["end"]:
            steps.append(Step(position=None if match["end"] else int(match["position"])))
    return tuple(steps)


def has_wildcard(path: Path) -> bool:
    return any(step.wildcard for step in path)


def children(value: Any) -> list[Any]:
    if isinstance(value, Members):
        return [member for _, member in value]
    return value if isinstance(value, list) else []


def find(value: Any, path: Path) -> Any:
    """The value at a path that has no wildcard, or MISSING."""
    for key, position, _ in path:
        if key is not None and isinstance(value, Members):
            value = value.get(key)
        elif position is not None and isinstance(value, list):
            value = value[position] if -len(value) <= position < len(value) else MISSING
        else:
            return MISSING
    return value


def find_all(document: Any, path: Path) -> list[Any]:
    found = [document]
    for number, step in enumerate(path, 1):
        if step.wildcard == "..":
            found = [v for value in found for v in _breadth_first(value)[number == len(path) :]]
        elif step.wildcard:
            kind = Members if step.wildcard == "." else list
            found = [v for value in found if isinstance(value, kind) for v in children(value)]
        else:
            found = [v for value in found if (v := find(value, (step,))) is not MISSING]
    return found


def _breadth_first(value: Any) -> list[Any]:
    queue = [value]
    for item in queue:
        queue.extend(children(item))
    return queue
