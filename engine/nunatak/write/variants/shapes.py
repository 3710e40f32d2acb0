"""Which parts of a variant get columns of their own, and splitting variants that way.

A value goes into a typed column only if it has exactly that type. Others stay encoded beside it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nunatak.iceberg import arrays
from nunatak.iceberg.arrays import Integers, Mask
from nunatak.kernels import shredding
from nunatak.kernels.shredding import ARRAY, OBJECT
from nunatak.scan.variants.spans import Spans, bitmap, edges_of, either
from nunatak.scan.variants.typed import STORED_TYPES
from nunatak_sql.errors import InternalError
from nunatak_sql.functions.constants import MICROS_PER_DAY
from nunatak_sql.records import record

MOST_COLUMNS = 100  # typed ones, for each variant
MOST_LEVELS = 6
_COMMON = 0.1  # of the sampled rows have a field that is shredded
_TYPICAL = 0.5  # of its values are of the type that it is shredded as

# A value's class is its primitive type id, with these changes, plus 256 times a decimal's scale.
_NULL, _BOOLEAN, _BINARY, _STRING, _AN_OBJECT, _AN_ARRAY = 0, 1, 15, 16, 64, 65
_DIGITS = {8: 9, 9: 18, 10: 38}
_CLASS_BY_HEAD = np.array(
    [(_BOOLEAN if h == 8 else h >> 2, _STRING, _AN_OBJECT, _AN_ARRAY)[h & 3] for h in range(256)]
)


@record(slots=True)
class Scalars:
    value_class: int
    type: pa.DataType


@record(slots=True, eq=False)
class Objects:
    fields: Mapping[str, Shape]


@record(slots=True, eq=False)
class Arrays:
    element: Shape


Shape = Scalars | Objects | Arrays | None  # None is not shredded


class _Members(NamedTuple):
    """Those of many objects or arrays, end to end."""

    table: Integers  # a key id, a start and a size for each
    owners: Integers
    counts: Integers
    values: Spans

    @staticmethod
    def of(containers: Spans) -> _Members:
        counts = shredding.count_members(*containers)
        edges = edges_of(np.maximum(counts, 0))
        table = np.empty((edges[-1], 3), np.int64)
        if shredding.list_members(*containers, edges, table):
            raise InternalError("A variant that was checked is malformed.")
        values = Spans(containers.data, table[:, 1].copy(), table[:, 2].copy())
        return _Members(table, np.repeat(np.arange(len(counts)), counts), counts, values)

    def names(self, keys: Spans) -> pa.Array:
        starts, sizes = shredding.find_keys(*keys.take(self.owners), self.table[:, 0].copy())
        if (sizes < 0).any():
            raise InternalError("A variant that was checked lacks a key.")
        return Spans(keys.data, starts, sizes).to_array(sizes >= 0)


def choose_shape(values: Spans, keys: Spans) -> Shape:
    """From a sample of values, each with its metadata."""
    least = max(1.0, _COMMON * np.count_nonzero(values.sizes))
    return _choose(values, keys, least, iter(range(MOST_COLUMNS)), 0)


def _choose(values: Spans, keys: Spans, least: float, room: Iterator[int], level: int) -> Shape:
    classes = _classes(values)
    found, counts = np.unique(classes[classes != _NULL], return_counts=True)
    if not len(found) or counts.max() < max(least, _TYPICAL * counts.sum()):
        return None
    chosen = int(found[counts.argmax()])
    if chosen not in (_AN_OBJECT, _AN_ARRAY):
        type = _arrow_type(chosen)
        return None if type is None or next(room, None) is None else Scalars(chosen, type)
    if level == MOST_LEVELS:
        return None
    members = _Members.of(values.only(classes == chosen))
    if chosen == _AN_ARRAY:
        least = max(least, _COMMON * len(members.owners))
        element = _choose(members.values, keys.take(members.owners), least, room, level + 1)
        return element and Arrays(element)
    names = members.names(keys).dictionary_encode()
    codes = arrays.integers(names.indices)
    uses = np.bincount(codes)
    fields: dict[str, Shape] = {}
    for code in np.argsort(-uses, kind="stable")[: min(np.sum(uses >= least), MOST_COLUMNS)]:
        name, rows = names.dictionary[code].as_py().decode(), np.flatnonzero(codes == code)
        # Some readers cannot hold such a name, or two that differ only in case.
        if not name or "\0" in name or name.lower() in map(str.lower, fields):
            continue
        own_keys = keys.take(members.owners[rows])
        if shape := _choose(members.values.take(rows), own_keys, least, room, level + 1):
            fields[name] = shape
    return Objects(dict(sorted(fields.items()))) if fields else None


def _classes(values: Spans) -> Integers:
    classes: Integers = _CLASS_BY_HEAD[values.heads()] * (values.sizes > 0)
    if (is_decimal := (classes >= 8) & (classes <= 10)).any():
        classes += 256 * is_decimal * values.heads(1).astype(np.int64)
    return classes


def _arrow_type(value_class: int) -> pa.DataType | None:
    scale, id = divmod(value_class, 256)
    if id in _DIGITS:
        return pa.decimal128(_DIGITS[id], scale) if scale <= _DIGITS[id] else None
    return STORED_TYPES.get(id)


def shred(shape: Shape, values: Spans, keys: Spans) -> tuple[Spans, pa.Array]:
    """What is left for `value`, and `typed_value`."""
    if isinstance(shape, Objects):
        return _shred_objects(shape, values, keys)
    if isinstance(shape, Arrays):
        is_array = values.are(ARRAY)
        members = _Members.of(values.only(is_array))
        items = _group(shape.element, members.values, keys.take(members.owners))
        type = pa.list_(pa.field("element", items.type, nullable=False))
        offsets = pa.array(edges_of(members.counts), pa.int32())
        typed = pa.ListArray.from_arrays(offsets, items, type, mask=pa.array(~is_array))
        return values.only(~is_array), typed
    assert shape is not None
    typed = _scalars(shape, values, _classes(values) == shape.value_class)
    return values.only(~arrays.valid(typed)), typed


def _group(shape: Shape, values: Spans, keys: Spans) -> pa.StructArray:
    rest, typed = shred(shape, values, keys)
    return pa.StructArray.from_arrays([rest.to_array(), typed], ["value", "typed_value"])


def _shred_objects(shape: Objects, values: Spans, keys: Spans) -> tuple[Spans, pa.Array]:
    is_object, count = values.are(OBJECT), len(values.sizes)
    members = _Members.of(values.only(is_object))
    names = pa.array([name.encode() for name in shape.fields], pa.large_binary())
    places = arrays.integers(pc.index_in(members.names(keys), names), len(names))
    # The last row takes the members that are not shredded.
    starts, sizes = np.zeros((2, len(names) + 1, count), np.int64)
    starts[places, members.owners] = members.values.starts
    sizes[places, members.owners] = members.values.sizes
    is_left = places == len(names)
    if np.count_nonzero(sizes[:-1]) + np.count_nonzero(is_left) < len(places):
        raise InternalError("A variant that was checked has the same key twice.")
    groups = [
        _group(field, Spans(values.data, starts[at], sizes[at]), keys)
        for at, field in enumerate(shape.fields.values())
    ]
    fields = [
        pa.field(n, g.type, nullable=False) for n, g in zip(shape.fields, groups, strict=True)
    ]
    typed = pa.StructArray.from_arrays(groups, fields=fields, mask=pa.array(~is_object))
    left = np.bincount(members.owners[is_left], minlength=count)
    rest = shredding.pack(OBJECT, values.data, members.table[is_left], edges_of(left), left > 0)
    return either(Spans.between(*rest), values.only(~is_object)), typed


def _scalars(shape: Scalars, values: Spans, fits: Mask) -> pa.Array:
    type, heads, count = shape.type, values.heads(), len(fits)
    if shape.value_class == _BOOLEAN:
        return pa.array(heads == 4, mask=~fits)
    if shape.value_class in (_BINARY, _STRING):
        skipped = np.where(heads & 3 == 1, 1, 5)
        payloads = Spans(values.data, values.starts + skipped, values.sizes - skipped)
        return payloads.only(fits).to_array(fits).view(type)
    is_decimal = pa.types.is_decimal(type)
    width = 4 << shape.value_class % 256 - 8 if is_decimal else type.byte_width
    out = np.zeros(count * width, np.uint8)
    starts = values.starts + 1 + is_decimal
    shredding.gather(values.data, starts, fits * width, np.arange(count) * width, out)
    data: Integers | shredding.Bytes = out
    if is_decimal:
        data = _decimal_words(out, width)
        fits = fits & _within_digits(data, type.precision)
    elif pa.types.is_time(type):
        fits = fits & (out.view(np.uint64) < MICROS_PER_DAY)
    return pa.Array.from_buffers(type, count, [bitmap(fits), pa.py_buffer(data)])


def _decimal_words(data: shredding.Bytes, width: int) -> Integers:
    if width == 16:
        return data.view(np.int64).reshape(-1, 2)
    low = data.view(f"<i{width}").astype(np.int64)
    return np.stack([low, low >> 63], axis=1)


def _within_digits(words: Integers, digits: int) -> Mask:
    """A decimal's bytes can hold more digits than Parquet's type of that size."""
    low, high = words.T
    number, limit = (low, 10**digits) if digits < 38 else (high, 10**38 >> 64)
    return np.asarray((number > -limit) & (number < limit))
