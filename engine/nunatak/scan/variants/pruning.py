"""Ruling out files and row groups by the bounds of paths into variants.

Each cast or comparison of a path becomes a made-up column, which the one evaluator then judges.
Bounds speak for such a column only where every value has one type, which converts in order.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from nunatak.iceberg import values
from nunatak.iceberg.arrays import Mask
from nunatak.iceberg.conversion import from_sql_type
from nunatak.iceberg.types import Field, Primitive
from nunatak.scan.pruning import evidence
from nunatak.scan.pruning.conditions import AllOf, AnyOf, Condition, FieldTest, to_condition
from nunatak.scan.pruning.evidence import Evidence
from nunatak.scan.pruning.verdicts import Witness, might_match
from nunatak.scan.pruning.witnesses import FileGroup
from nunatak.scan.variants.bounds import EMPTY, Bounds, of_manifests
from nunatak.scan.variants.fields import PathField, path_field
from nunatak_sql import types
from nunatak_sql.functions.constants import fits
from nunatak_sql.functions.variant_values import Scalar, decode
from nunatak_sql.optimize.push_paths import path_of
from nunatak_sql.plan.expressions import (
    COMPARISONS,
    MIRRORED,
    Call,
    Cast,
    Column,
    Expr,
    Literal,
    all_of,
    map_children,
)
from nunatak_sql.plan.nodes import Scan
from nunatak_sql.types import Kind, SqlType

_FIRST_ID = -(2**31)  # of the made-up columns
_EXACT_IN_A_DOUBLE = 2**53
_SLACK = 1e-12  # far more than any way of making a decimal a double is off by
_INTEGERS = (Kind.TINYINT, Kind.SMALLINT, Kind.INTEGER, Kind.BIGINT)
_AS_THEY_ARE = (Kind.BOOLEAN, Kind.VARCHAR, Kind.DATE, Kind.TIME, Kind.FLOAT, Kind.DOUBLE)
_ARRAY_TEXT = b"[", b"\\"  # the text of any array lies between these


class Probe(NamedTuple):
    """A path's values in one type."""

    path: PathField
    type: SqlType
    is_cast: bool


class PathCondition(NamedTuple):
    condition: Condition
    probes: tuple[Probe, ...]

    def files(self, group: FileGroup) -> Mask:
        """Those that might hold a row that meets the condition."""
        witness = _Paths(self.probes, len(group), lambda path: of_manifests(group, path), group)
        return might_match(self._allowing_arrays(self.condition), witness)

    def parts(self, count: int, bounds: Callable[[PathField], Sequence[Bounds | None]]) -> Mask:
        """The same for row groups, or anything else that has bounds."""
        return might_match(self.condition, _Paths(self.probes, count, bounds, None))

    def _allowing_arrays(self, condition: Condition) -> Condition:
        """A manifest's bounds for a path may be those of the elements of arrays there."""
        if isinstance(condition, AllOf | AnyOf):
            return type(condition)(tuple(map(self._allowing_arrays, condition.parts)))
        if isinstance(condition, FieldTest) and (probe := _probe(self.probes, condition.field_id)):
            low, high = _ARRAY_TEXT
            wanted = condition.possible
            is_text = probe.is_cast and probe.type.kind is Kind.VARCHAR
            if is_text and (low in wanted or any(low <= edge < high for edge in wanted.edges)):
                return None
        return condition


def path_condition(scan: Scan, fields: Mapping[Column, Field]) -> PathCondition | None:
    """What the scan's filter and hint ask for, if they test a path."""
    columns: dict[Probe, Column] = {}

    def column_for(path: PathField, type: SqlType, is_cast: bool) -> Column:
        return columns.setdefault(Probe(path, type, is_cast), Column.new(path.name, type))

    def rewrite(expr: Expr) -> Expr:
        match expr:
            case Cast(arg, type) if _has_bounds(type) and (path := _path(arg, fields)):
                return column_for(path, type, True)
            case Call(test, (Call("variant_compare", (left, right)), Literal(0))) if (
                test in COMPARISONS
            ):
                for function, one, other in ((test, left, right), (MIRRORED[test], right, left)):
                    if (path := _path(one, fields)) and (constant := _constant(other)):
                        column = column_for(path, constant.type, False)
                        return Call(function, (column, constant), expr.type)
        return map_children(expr, rewrite)

    wanted = rewrite(all_of([scan.filter, scan.hint]))
    if not columns:
        return None
    made_up = {
        column: Field(id, column.name, _primitive(column.type))
        for id, column in enumerate(columns.values(), _FIRST_ID)
    }
    return PathCondition(to_condition(wanted, {**fields, **made_up}), tuple(columns))


def _path(expr: Expr, fields: Mapping[Column, Field]) -> PathField | None:
    if isinstance(expr, Column):
        field = fields.get(expr)
        return field if isinstance(field, PathField) else None
    if (found := path_of(expr)) and found[0] in fields:
        column = fields[found[0]]
        return None if isinstance(column, PathField) else path_field(0, "", column, *found[1:])
    return None


def _has_bounds(type: SqlType) -> bool:
    return type.is_timestamp or type.kind in (*_INTEGERS, *_AS_THEY_ARE, Kind.DECIMAL)


def _constant(expr: Expr) -> Literal | None:
    """Numbers compare by value, so they are doubles where that changes no verdict."""
    if not isinstance(expr, Literal) or expr.value is None:
        return None
    held = decode(expr.value) if expr.type.kind is Kind.VARIANT else Scalar(expr.type, expr.value)
    if not isinstance(held, Scalar) or not _has_bounds(held.type) or held.type.kind is Kind.FLOAT:
        return None
    type, value = held
    if not type.is_numeric:
        return Literal(value, type)
    # A rounded fraction stays between the same integers, and the bounds of decimals have slack.
    if abs(value) < _EXACT_IN_A_DOUBLE and (float(value) == value or float(value) % 1):
        return Literal(float(value), types.DOUBLE)
    return Literal(value, type) if type.kind is Kind.BIGINT else None


def _primitive(type: SqlType) -> Primitive:
    found = from_sql_type(type, count())
    assert isinstance(found, Primitive)
    return found


def _probe(probes: Sequence[Probe], field_id: int) -> Probe | None:
    return probes[field_id - _FIRST_ID] if field_id - _FIRST_ID < len(probes) else None


class _Paths:
    """A witness to the made-up columns, which asks `others` about real ones."""

    def __init__(
        self,
        probes: Sequence[Probe],
        count: int,
        bounds: Callable[[PathField], Sequence[Bounds | None]],
        others: Witness | None,
    ) -> None:
        self._probes, self._count, self._bounds, self._others = probes, count, bounds, others
        self._known: dict[Probe, Evidence] = {}

    def __len__(self) -> int:
        return self._count

    def evidence(self, field_id: int) -> Evidence | None:
        if (probe := _probe(self._probes, field_id)) is None:
            return None if self._others is None else self._others.evidence(field_id)
        if probe not in self._known:
            self._known[probe] = _evidence(probe.type, self._bounds(probe.path))
        return self._known[probe]


def _evidence(type: SqlType, bounds: Sequence[Bounds | None]) -> Evidence:
    """As if each file or row group had one row. Any of them may hold NULL."""
    primitive = _primitive(type)
    pairs = [each and each is not EMPTY and _converted(each, type) for each in bounds]

    def serialised(side: int) -> Iterable[bytes | None]:
        for pair in pairs:
            value = pair[side] if pair else None
            is_ready = value is None or isinstance(value, bytes)
            yield value if is_ready else values.to_bytes(primitive, value)

    # Bounds leave NaN out, and nothing counts it.
    nans = [
        0 if each and (pair or each is EMPTY) and not each.type.is_floating else None
        for each, pair in zip(bounds, pairs, strict=True)
    ]
    metrics = {
        "lower_bounds": pa.array(serialised(0), pa.binary()),
        "upper_bounds": pa.array(serialised(1), pa.binary()),
        "null_value_counts": pa.array([int(each is EMPTY) for each in bounds], pa.int64()),
        "nan_value_counts": pa.array(nans, pa.int64()),
    }
    return evidence.of_metrics(primitive, metrics, np.ones(len(bounds), np.int64), False)


def _converted(bounds: Bounds, target: SqlType) -> tuple[Any, Any] | None:
    """None unless every value between the bounds converts, and to one between the results."""
    source, lower, upper = bounds
    is_integer = source.kind in _INTEGERS
    if target.kind is Kind.DOUBLE and is_integer:
        return float(lower), float(upper)
    if target.kind is Kind.DOUBLE and source.kind is Kind.DECIMAL:
        slack = _SLACK * max(abs(float(lower)), abs(float(upper))) + math.ulp(0)
        return float(lower) - slack, float(upper) + slack
    if target.kind is Kind.DECIMAL and (is_integer or source.kind is Kind.DECIMAL):
        lower, upper = Decimal(lower), Decimal(upper)
        is_sure = source.scale <= target.scale and fits(lower, target) and fits(upper, target)
    elif target.kind in _INTEGERS:
        is_sure = is_integer and fits(lower, target) and fits(upper, target)
    else:
        is_sure = source == target
    return (lower, upper) if is_sure else None
