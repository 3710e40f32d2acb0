"""A condition as a REST catalog's filter, which holds for every row that the condition may.

The catalog's logic has no NULL outcome and its floats order differently, so nothing is ever
negated, NULL and NaN are asked for by name, and a bound that is in any doubt is left out.
"""

import struct
from collections.abc import Mapping, Sequence
from typing import Any

from nunatak.iceberg import types, values
from nunatak.iceberg.conversion import to_sql_type
from nunatak.iceberg.types import Field, Json, Primitive
from nunatak.scan.pruning import keys
from nunatak.scan.pruning.conditions import AllOf, Condition, FieldTest
from nunatak.scan.pruning.keys import Key
from nunatak.scan.pruning.value_sets import Range, ValueSet

Filter = Json | bool

_MOST_POINTS = 200  # past which Iceberg's Java library ignores a list
_MOST_RANGES = 16
# Not uuid, whose order libraries disagree on, nor binary, whose spelling they do.
_COMPARED = {"int", "long", "decimal", "date", "time", "string", *types.FLOATING}
_COMPARED |= {"timestamp", "timestamptz", "timestamp_ns", "timestamptz_ns"}
_NEAR_ZERO, _NEAR_INFINITY = 1e-37, 1e38  # both within the range of a float


def to_filter(condition: Condition, paths: Mapping[int, Sequence[Field]]) -> Filter:
    """`paths` lead to the fields that may be named. Tests of any other are left out."""
    if condition is None:
        return True
    if not isinstance(condition, FieldTest):
        parts = [to_filter(part, paths) for part in condition.parts]
        return _joined("and" if isinstance(condition, AllOf) else "or", parts)
    path, wanted = paths.get(condition.field_id), condition.possible
    if path is None or not isinstance(type := path[-1].type, Primitive):
        return True
    if wanted.has_null and len(path) > 1:
        return True  # some servers forget that a null struct makes its required fields null
    term = ".".join(field.name for field in path)
    is_null = wanted.has_null and {"type": "is-null", "term": term}
    has_value = _values(term, type, wanted)
    if has_value is True and not wanted.has_null:
        return {"type": "not-null", "term": term}
    return _joined("or", [is_null, has_value])


def _values(term: str, type: Primitive, wanted: ValueSet) -> Filter:
    """True where any value will do."""
    if not (ranges := wanted.ranges()):
        return False
    if type.name == "boolean":
        return _among(term, [value for value in (False, True) if int(value) in wanted])
    if type.name not in _COMPARED:
        return True
    is_floating = type.name in types.FLOATING
    points = None if is_floating else wanted.points(0)
    if points and len(points) <= _MOST_POINTS:
        spelt = [_spelt(type, key) for key in points]
        if None not in spelt:
            return _among(term, spelt)
    if len(ranges) > _MOST_RANGES:
        ranges = [(ranges[0][0], ranges[-1][1])]
    parts = [_between(term, type, each) for each in ranges]
    is_nan = is_floating and keys.NAN in wanted and {"type": "is-nan", "term": term}
    return _joined("or", [*parts, is_nan])


def _between(term: str, type: Primitive, bounds: Range) -> Filter:
    start, end = bounds
    if type.name in types.FLOATING and start is not None and start >= keys.NAN:
        return False
    if type.name == "string":
        if start and end == start + b"\xff":
            return _compared("starts-with", term, _spelt(type, start))
        lower = _text_bound(start, "gt-eq", "gt")
        upper = _text_bound(end, "lt", "lt-eq")
    else:
        # Inclusive, so that rounding a bound to a float can only widen it.
        lower, upper = ("gt-eq", start), ("lt-eq", None if end is None else end - 1)
    tests = [
        _compared(test, term, _clear_of_zero(_spelt(type, key), outwards))
        for (test, key), outwards in ((lower, -1), (upper, 1))
        if key is not None
    ]
    return _joined("and", tests)


def _text_bound(key: bytes | None, plain: str, after: str) -> tuple[str, bytes | None]:
    """A key that ends in a zero byte is the successor of the rest."""
    return (after, key[:-1]) if key and key.endswith(b"\0") else (plain, key)


def _clear_of_zero(value: Any, outwards: int) -> Any:
    """To the catalog, -0.0 is less than 0.0."""
    return outwards * _NEAR_ZERO if isinstance(value, float) and abs(value) < _NEAR_ZERO else value


def _spelt(type: Primitive, key: Key) -> Any:
    """The key's value in JSON; None if the type has no such value."""
    try:
        value = keys.value_of(to_sql_type(type), key)
        if type.name in types.FLOATING:
            return value if abs(value) < _NEAR_INFINITY else None
        if type.name != "string" and not _is_in_range(type, key):
            return None
        json = values.to_json(type, value)
        return json if values.from_json(type, json) == value else None
    except (OverflowError, ValueError, struct.error):
        return None


def _is_in_range(type: Primitive, key: int) -> bool:
    if type.name == "decimal":
        return bool(abs(key) < 10**type.precision)
    return -(2**31) <= key < 2**31 if type.name == "int" else key in keys.INT64


def _compared(test: str, term: str, value: Any) -> Filter:
    return value is None or {"type": test, "term": term, "value": value}


def _among(term: str, spelt: Sequence[Any]) -> Filter:
    if len(spelt) > 1:
        return {"type": "in", "term": term, "values": spelt}
    return bool(spelt) and _compared("eq", term, spelt[0])


def _joined(operator: str, parts: Sequence[Filter]) -> Filter:
    """As a balanced tree, since servers parse it by recursion."""
    decisive = operator == "or"
    if any(part is decisive for part in parts):
        return decisive
    tests = [part for part in parts if not isinstance(part, bool)]
    if len(tests) < 2:
        return tests[0] if tests else not decisive
    left, right = tests[: len(tests) // 2], tests[len(tests) // 2 :]
    return {"type": operator, "left": _joined(operator, left), "right": _joined(operator, right)}
