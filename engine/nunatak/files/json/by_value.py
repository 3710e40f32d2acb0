"""The sure way through a block: Python's values, of any kind, made into arrays."""

from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from itertools import accumulate, chain
from typing import Any

import pyarrow as pa

from nunatak.files.json.shapes import Layout, joined
from nunatak.files.json.values import Number, Repeating, fits_double, write
from nunatak.variants.nesting import from_outside
from nunatak_sql import arrow, types
from nunatak_sql.errors import DataError
from nunatak_sql.functions.conversion import convert
from nunatak_sql.types import Kind, SqlType

_OVERFLOWS = {Kind.FLOAT: 2.0**128 - 2.0**103, Kind.DOUBLE: float("inf")}
_SAMPLE_HINT = (
    " The types come from the first records: say sample_size = -1 to look at all, or give columns."
)


class BadValueError(DataError):
    def __init__(self, path: str, cause: str, is_surprise: bool = False) -> None:
        super().__init__(cause + _SAMPLE_HINT * is_surprise)
        self.path = path
        self.is_surprise = is_surprise  # another type would have taken it


@dataclass(frozen=True, slots=True)
class Builder:
    zone: str
    ignores_keys: bool  # that no field takes
    lenient: bool  # NULL for what does not fit

    def array(self, values: list[Any], layout: Layout, path: str) -> pa.Array:
        type = layout.type
        if type.kind is Kind.STRUCT:
            objects = self.objects(values, layout, path)
            fields = [self.field(objects, layout, i, path) for i in range(len(layout.keys))]
            return pa.StructArray.from_arrays(fields, type.names, mask=_mask(objects))
        if type.is_nested:
            return self._collections(values, layout, path)
        try:
            return self._scalars(values, layout, path)
        except BadValueError:
            raise
        except DataError as error:
            cause = str(error)
            if not layout.is_detected and (layout.type == types.DATE or layout.type.is_timestamp):
                option = "dateformat" if layout.type == types.DATE else "timestampformat"
                cause += f" The option {option} names another spelling."
            raise _bad(layout, path, cause) from None

    def objects(self, values: list[Any], layout: Layout, path: str) -> list[Any]:
        objects = self._only(dict, values, layout, path)
        known = set(layout.keys)
        for members in () if self.lenient else filter(None, objects):
            if isinstance(members, Repeating):
                raise BadValueError(joined(path, members.repeated), "the object has it twice.")
            if not self.ignores_keys and not members.keys() <= known:
                key = joined(path, next(key for key in members if key not in known))
                if layout.is_detected:
                    raise _bad(layout, key, "no earlier record has it.")
                raise BadValueError(
                    key, "the table has no place for it. Say ignore_unknown_keys to leave it out."
                )
        return objects

    def field(self, objects: list[Any], layout: Layout, position: int, path: str) -> pa.Array:
        key = layout.keys[position]
        values = [members.get(key) if members else None for members in objects]
        return self.array(values, layout.children[position], joined(path, key))

    def _only(self, kind: type, values: list[Any], layout: Layout, path: str) -> list[Any]:
        return [
            value if value is None or isinstance(value, kind) else self._refuse(value, layout, path)
            for value in values
        ]

    def _refuse(self, value: Any, layout: Layout, path: str) -> Any:
        if self.lenient:
            return None
        wanted = "an object" if layout.type.kind is Kind.STRUCT else f"of the type {layout.type}"
        raise _bad(layout, path, f"{write(value)[:80]} is not {wanted}.")

    def _collections(self, values: list[Any], layout: Layout, path: str) -> pa.Array:
        type = layout.type
        groups = self._only(list if type.is_list else dict, values, layout, path)
        for i, group in enumerate(groups):
            if group is not None and type.length not in (0, len(group)):
                if not self.lenient:
                    raise _bad(layout, path, f"a list of {len(group)} does not fit {type}.")
                groups[i] = None
            elif isinstance(group, Repeating) and not self.lenient:
                raise BadValueError(joined(path, group.repeated), "the object has it twice.")
        offsets = pa.array([0, *accumulate(len(group or ()) for group in groups)], pa.int32())
        present = list(filter(None, groups))
        first = self.array(list(chain.from_iterable(present)), layout.children[0], path)
        if type.is_list:
            return pa.ListArray.from_arrays(offsets, first, mask=_mask(groups))
        if first.null_count or (type.children[0] != types.VARCHAR and _repeats(first, offsets)):
            raise BadValueError(path, f"the keys are not distinct values of {type.children[0]}.")
        items = list(chain.from_iterable(map(dict.values, present)))
        second = self.array(items, layout.children[1], path)
        return pa.MapArray.from_arrays(offsets, first, second, mask=_mask(groups))

    def _scalars(self, values: list[Any], layout: Layout, path: str) -> pa.Array:
        target = layout.type
        if target.kind in (Kind.JSON, Kind.VARIANT):
            texts = pa.array([None if v is None else write(v) for v in values], pa.string())
            return from_outside(texts) if target == types.VARIANT else texts
        if target.is_numeric or target == types.BOOLEAN:
            return arrow.to_array([self._number(value, layout, path) for value in values], target)
        if target != types.VARCHAR:
            values = self._only(str, values, layout, path)
        texts = pa.array(
            [v if v is None or isinstance(v, str) else write(v) for v in values], pa.string()
        )
        if target == types.VARCHAR or not layout.spelling:
            return texts
        return layout.spelling.read(texts, self.zone, self.lenient)

    def _number(self, value: Any, layout: Layout, path: str) -> Any:
        kind, target = type(value), layout.type
        if value is None or (kind is bool and target.kind is Kind.BOOLEAN):
            return value
        if kind is int and target.kind is Kind.BIGINT and abs(value) < 2**63:
            return value
        if isinstance(value, list | dict) or (layout.is_detected and not _keeps(value, target)):
            return self._refuse(value, layout, path)
        if kind in (int, Number) and target.is_floating:
            text = str(value)
            if abs(nearest := float(text)) >= _OVERFLOWS[target.kind] and text[-1].isdigit():
                return self._refuse(value, layout, path)
            return nearest
        if kind is bool:
            return convert(int(value), types.INTEGER, target, lenient=self.lenient)
        if kind is Number and target.is_integer and abs(float(value)) < 2**53:
            return convert(float(value), types.DOUBLE, target, lenient=self.lenient)  # as it rounds
        return convert(str(value), types.VARCHAR, target, lenient=self.lenient)


def _keeps(value: Any, target: SqlType) -> bool:
    """Whether the value is a number that the type holds without rounding."""
    if type(value) not in (int, Number) or target.kind is Kind.BOOLEAN:
        return False
    if target.kind is Kind.DOUBLE:
        return fits_double(str(value))
    try:
        numerator, denominator = (
            (0, 0) if abs((exact := Decimal(value)).adjusted()) > 99 else exact.as_integer_ratio()
        )
    except (ValueError, OverflowError, InvalidOperation):
        return False
    return bool(denominator and numerator * 10**target.scale % denominator == 0)


def _repeats(keys: pa.Array, offsets: pa.Array) -> bool:
    groups = pa.ListArray.from_arrays(offsets, keys.dictionary_encode().indices).to_pylist()
    return any(len(set(group)) < len(group) for group in groups)


def _mask(values: list[Any]) -> pa.Array:
    return pa.array([value is None for value in values], pa.bool_())


def _bad(layout: Layout, path: str, cause: str) -> BadValueError:
    return BadValueError(path, cause, layout.is_detected)
