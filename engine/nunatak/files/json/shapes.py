"""Finding out the types of a JSON file's values."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from itertools import chain
from typing import Any

import pyarrow as pa

from nunatak.files.json import spellings
from nunatak.files.json.options import JsonOptions
from nunatak.files.json.spellings import Spelling
from nunatak.files.json.values import Number, Repeating, fits_double
from nunatak_sql import types
from nunatak_sql.errors import DataError
from nunatak_sql.types import MAX_PRECISION, Kind, SqlType

_MAX_FIELDS = 5000  # an object with more keys is a map
_MAX_TYPE_DEPTH = 30  # what lies deeper stays JSON


@dataclass(frozen=True, slots=True)
class Layout:
    """How values become a type."""

    type: SqlType
    children: tuple[Layout, ...] = ()
    keys: tuple[str, ...] = ()  # in the file, of a struct's fields
    spelling: Spelling | None = None
    is_detected: bool = False  # then no value is rounded or converted to fit


class Shape:
    """What has been seen at one place in the records."""

    def __init__(self, options: JsonOptions, depth: int = 0) -> None:
        self._options, self._depth = options, depth
        self.kinds: set[type] = set()
        self.members: dict[str, Shape] = {}
        self._element: Shape | None = None
        self._count = self._objects = 0
        self._low = self._high = 0
        self._whole_digits = self._scale = 0
        self._fits_double = True
        self._spellings = spellings.candidates(options)
        self._example = ""

    @property
    def element(self) -> Shape:
        self._element = self._element or Shape(self._options, self._depth + 1)
        return self._element

    def member(self, key: str) -> Shape:
        if key not in self.members:
            self.members[key] = Shape(self._options, self._depth + 1)
        return self.members[key]

    def observe(self, values: list[Any]) -> None:
        self._count += len(values)
        groups = defaultdict(list)
        for value in values:
            groups[type(value)].append(value)
        groups.pop(type(None), None)
        if Repeating in groups:
            groups[dict] += groups.pop(Repeating)
        self.kinds |= groups.keys()
        if self._depth >= min(self._options.maximum_depth, _MAX_TYPE_DEPTH):
            return
        if objects := groups.get(dict):
            self._objects += len(objects)
            by_key = defaultdict(list)
            for key, value in chain.from_iterable(map(dict.items, objects)):
                by_key[key].append(value)
            if len(self.members.keys() | by_key.keys()) > _MAX_FIELDS:
                self.element.observe(list(chain.from_iterable(by_key.values())))
            else:
                for key, members in by_key.items():
                    self.member(key).observe(members)
        if list in groups:
            self.element.observe(list(chain.from_iterable(groups[list])))
        if integers := groups.get(int):
            self._low, self._high = min(self._low, *integers), max(self._high, *integers)
        if Number in groups:
            self._observe_numbers(set(groups[Number]))
        if str in groups and self._spellings:
            texts = pa.array(groups[str], pa.string())
            self._spellings = [way for way in self._spellings if way.fits(texts)]
            self._example = groups[str][0]

    def _observe_numbers(self, texts: set[str]) -> None:
        self._fits_double = self._fits_double and all(map(fits_double, texts))
        for text in texts:
            whole, _, fraction = text.lstrip("-").partition(".")
            digits, scale = len(whole.lstrip("0")), len(fraction)
            if not fraction.isdigit():
                try:
                    _, figures, exponent = Decimal(text).as_tuple()
                    digits, scale = len(figures) + int(exponent), -int(exponent)
                except (ValueError, InvalidOperation):  # NaN or an infinity
                    digits = MAX_PRECISION + 1
            if digits > self._whole_digits:
                self._whole_digits = digits
            if scale > self._scale:
                self._scale = scale

    def _absorb(self, other: Shape) -> None:
        self.kinds |= other.kinds
        self._count, self._objects = self._count + other._count, self._objects + other._objects
        self._low, self._high = min(self._low, other._low), max(self._high, other._high)
        self._whole_digits = max(self._whole_digits, other._whole_digits)
        self._scale = max(self._scale, other._scale)
        self._fits_double &= other._fits_double
        self._spellings = [way for way in self._spellings if way in other._spellings]
        self._example = self._example or other._example
        for key, member in other.members.items():
            self.member(key)._absorb(member)
        if other._element:
            self.element._absorb(other._element)

    @property
    def has_countless_keys(self) -> bool:
        return self.kinds == {dict} and self._element is not None

    @property
    def needs_decimals(self) -> bool:
        if self.kinds <= {int, Number}:
            return Number in self.kinds and self._number().kind is Kind.DECIMAL
        return any(s.needs_decimals for s in (*self.members.values(), self._element) if s)

    def detected(self, path: str, is_final: bool = True) -> Layout:
        """Until `is_final`, an ambiguous date is not yet an error."""
        if self._depth >= min(self._options.maximum_depth, _MAX_TYPE_DEPTH):
            return Layout(types.JSON)
        if self.kinds == {dict}:
            return self._object(path, is_final)
        if self.kinds == {list}:
            element = self.element.detected(path, is_final)
            return Layout(types.list_of(element.type), (element,), is_detected=True)
        if self.kinds == {str}:
            spelling = self._spelling(path, is_final)
            type = spelling.type if spelling else types.VARCHAR
            return Layout(type, spelling=spelling, is_detected=True)
        if self.kinds == {bool}:
            return Layout(types.BOOLEAN, is_detected=True)
        is_number = self.kinds and self.kinds <= {int, Number}
        return Layout(self._number() if is_number else types.JSON, is_detected=True)

    def _number(self) -> SqlType:
        largest = max(self._high, -self._low)
        if self.kinds == {int}:
            if self._low >= -(2**63) and self._high < 2**63:
                return types.BIGINT
            return types.HUGEINT if largest < 10**MAX_PRECISION else types.JSON
        if self._fits_double and largest <= 2**53:
            return types.DOUBLE
        if max(self._whole_digits, len(str(largest))) + self._scale > MAX_PRECISION:
            return types.JSON
        return types.decimal(MAX_PRECISION, self._scale)

    def _spelling(self, path: str, is_final: bool, type: SqlType | None = None) -> Spelling | None:
        ways = [way for way in self._spellings if type in (None, way.type)]
        if len(ways) > 1 and all(way.format and way.pattern for way in ways[:2]):
            if not is_final:
                return Spelling(ways[0].type, "")  # which fits no more text, so all is looked at
            option = "dateformat" if ways[0].type == types.DATE else "timestampformat"
            raise DataError(
                f"""In the key "{path}", '{self._example}' may have the day or the month first. """
                f"Say {option} = '{ways[0].format}' or '{ways[1].format}', or 'iso' to keep text."
            )
        return ways[0] if ways else None

    def _object(self, path: str, is_final: bool) -> Layout:
        count = len(self.members)
        appearances = sum(member._count for member in self.members.values())
        is_sparse = appearances < self._options.field_appearance_threshold * count * self._objects
        must_be_map = (
            self.has_countless_keys
            or not count
            or "" in self.members
            or len({key.lower() for key in self.members}) < count
        )
        if must_be_map or is_sparse or count >= self._options.map_inference_threshold:
            merged = Shape(self._options, self._depth + 1)
            for member in filter(None, (*self.members.values(), self._element)):
                merged._absorb(member)
            item = merged.detected(path, is_final)
            if must_be_map or is_sparse or item.type != types.JSON:
                key = Layout(types.VARCHAR)
                return Layout(types.map_of(key.type, item.type), (key, item), is_detected=True)
        return self.detected_fields(path, list(self.members), is_final)

    def detected_fields(self, path: str, names: list[str], is_final: bool) -> Layout:
        pairs = self.members.items()
        children = tuple(shape.detected(joined(path, key), is_final) for key, shape in pairs)
        type = types.struct_of(*zip(names, (child.type for child in children), strict=True))
        return Layout(type, children, tuple(self.members), is_detected=True)

    def declared(self, type: SqlType, path: str) -> Layout:
        """A field takes the key of its name, or else the one that differs only in case."""
        if type.kind is Kind.STRUCT:
            spelt = {key.lower(): key for key in self.members}
            keys = tuple(n if n in self.members else spelt.get(n.lower(), n) for n in type.names)
            children = tuple(
                (self.members.get(key) or Shape(self._options)).declared(child, joined(path, key))
                for key, child in zip(keys, type.children, strict=True)
            )
            return Layout(type, children, keys)
        if type.is_nested:
            inner = self.element if type.is_list else Shape(self._options)
            return Layout(type, tuple(inner.declared(child, path) for child in type.children))
        spelling = spellings.declared(type, self._options)
        if str in self.kinds and not spelling.format:
            seen = self._spelling(path, True, type)
            spelling = seen if seen and seen.format else spelling
        return Layout(type, spelling=spelling)


def joined(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key
