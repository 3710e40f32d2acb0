"""A filter as tests on single fields, in terms that outlive a query: field ids and keys."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from nunatak.iceberg.boxes import Box
from nunatak.iceberg.schema import PARTITION_ID
from nunatak.iceberg.types import SPATIAL, Field, Primitive, StructType
from nunatak.scan.pruning import keys, preimages
from nunatak.scan.pruning.value_sets import ALL_VALUES, NO_VALUES, ValueSet
from nunatak.scan.pruning.windows import nearness, windows
from nunatak_sql.plan.expressions import COMPARISONS, MIRRORED, Call, Column, Expr, InKeys, Literal
from nunatak_sql.records import record


@record(slots=True)
class FieldTest:
    """True for no value outside `possible`, and for every value in `certain`."""

    field_id: int
    possible: ValueSet
    certain: ValueSet
    windows: tuple[Box, ...] | None = None  # if given, true only for shapes that meet one


@record(slots=True)
class AllOf:
    parts: tuple[Condition, ...]


@record(slots=True)
class AnyOf:
    parts: tuple[Condition, ...]


# None stands for anything that metadata cannot judge.
Condition = FieldTest | AllOf | AnyOf | None

ALWAYS = AllOf(())
NEVER = AnyOf(())
_NULL = NO_VALUES.with_null()
_DISTINCTNESS = ("is_distinct_from", "is_not_distinct_from")


def to_condition(expr: Expr, fields: Mapping[Column, Field]) -> Condition:
    """The condition that the expression is true."""
    return _Translator(fields).has_outcome(expr, True)


class _Translator:
    """NOT swaps true with false and leaves NULL alone, so both outcomes are translated apart."""

    def __init__(self, fields: Mapping[Column, Field]) -> None:
        self._fields = fields

    def has_outcome(self, expr: Expr, outcome: bool) -> Condition:
        if near := nearness(expr, outcome):
            return self._near(*near)
        match expr:
            case Literal(value):
                return ALWAYS if value is outcome else NEVER
            case Call("not", (operand,)):
                return self.has_outcome(operand, not outcome)
            case Call("and" | "or" as function, operands):
                parts = tuple(self.has_outcome(operand, outcome) for operand in operands)
                return AllOf(parts) if (function == "and") == outcome else AnyOf(parts)
            case Call("is_null" | "is_not_null" as function, (operand,)):
                wanted = _NULL if (function == "is_null") == outcome else ALL_VALUES
                return self._within(operand, wanted, wanted)
            case Call(function, (Literal() as constant, operand)) if function in COMPARISONS:
                return self._compare(MIRRORED[function], operand, constant, outcome)
            case Call(function, (operand, Literal() as constant)) if function in COMPARISONS:
                return self._compare(function, operand, constant, outcome)
            case Call(
                function, (Literal() as constant, operand) | (operand, Literal() as constant)
            ) if function in _DISTINCTNESS:
                return self._same(operand, constant, (function != "is_distinct_from") == outcome)
            case Call("in", (operand, *items)):
                return self._member(operand, items, outcome)
            case Call("like" | "starts_with" as function, (operand, Literal(str(text)))):
                return self._begins(operand, text, function == "like", outcome)
            case InKeys(operand) if outcome:
                return self._within(operand, expr.keys.cover, NO_VALUES)
            case Call("isnan", (operand,)) if operand.type.is_floating:
                return self._exactly(operand, ValueSet((keys.NAN,)), outcome)
        return self._exactly(expr, ValueSet((1,)), outcome)

    def _near(self, operand: Expr, shape: bytes, distance: float) -> Condition:
        field = self._field(operand)
        if not (field and isinstance(field.type, Primitive) and field.type.name in SPATIAL):
            return None
        return FieldTest(field.id, ALL_VALUES, NO_VALUES, windows(shape, field.type, distance))

    def _compare(self, function: str, operand: Expr, constant: Literal, outcome: bool) -> Condition:
        if constant.value is None:
            return NEVER
        if not _comparable(operand, constant):
            return None
        key = keys.key_of(constant.type, constant.value)
        after = keys.successor(key)
        edges = {"<": (key,), ">=": (key,), "<=": (after,), ">": (after,)}.get(function)
        passing = ValueSet(edges or (key, after), function in ("<", "<=", "<>"))
        return self._exactly(operand, passing, outcome)

    def _same(self, operand: Expr, constant: Literal, same: bool) -> Condition:
        if constant.value is None:
            wanted = _NULL if same else ALL_VALUES
        elif _comparable(operand, constant):
            point = ValueSet.of_points([keys.key_of(constant.type, constant.value)])
            wanted = point if same else point.others().with_null()
        else:
            return None
        return self._within(operand, wanted, wanted)

    def _member(self, operand: Expr, items: Sequence[Expr], outcome: bool) -> Condition:
        constants = [item for item in items if isinstance(item, Literal)]
        present = [constant for constant in constants if constant.value is not None]
        if not outcome and len(present) < len(constants):
            return NEVER  # beside a NULL, IN is never false
        if len(constants) < len(items) or not all(_comparable(operand, c) for c in present):
            return None
        points = ValueSet.of_points(keys.key_of(operand.type, c.value) for c in present)
        return self._exactly(operand, points, outcome)

    def _begins(self, operand: Expr, text: str, is_pattern: bool, outcome: bool) -> Condition:
        prefix = re.split(r"[%_\\]", text, maxsplit=1)[0] if is_pattern else text
        start, rest = prefix.encode(errors="surrogatepass"), text[len(prefix) :]
        if is_pattern and not rest:
            return self._exactly(operand, ValueSet.of_points([start]), outcome)
        prefixed = ValueSet((start, start + b"\xff"))  # UTF-8 has no such byte
        if not rest.strip("%"):
            return self._exactly(operand, prefixed, outcome)
        if outcome:
            return self._within(operand, prefixed, NO_VALUES)
        return self._within(operand, ALL_VALUES, prefixed.others())

    def _exactly(self, operand: Expr, passing: ValueSet, outcome: bool) -> Condition:
        """A test that is NULL for NULL, true for `passing` and false for other values."""
        wanted = passing if outcome else passing.others()
        return self._within(operand, wanted, wanted)

    def _within(self, expr: Expr, possible: ValueSet, certain: ValueSet) -> Condition:
        if field := self._field(expr):
            return FieldTest(field.id, possible, certain)
        if inverted := preimages.invert(expr):
            argument, inverse = inverted
            return self._within(
                argument, preimages.widest(possible, inverse), preimages.narrowest(certain, inverse)
            )
        return None

    def _field(self, expr: Expr) -> Field | None:
        match expr:
            case Column():
                return self._fields.get(expr)
            case Call("struct_extract", (struct, Literal(name))):
                parent = self._field(struct)
                # The ids inside `_partition` are partition field ids, which may equal a column's.
                if parent and isinstance(parent.type, StructType) and parent.id != PARTITION_ID:
                    return next((f for f in parent.type.fields if f.name == name), None)
        return None


def _comparable(operand: Expr, constant: Literal) -> bool:
    return operand.type == constant.type and keys.is_ordered(operand.type)
