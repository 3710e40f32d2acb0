"""From a file's `metadata`, `value` and `typed_value` to whole variants, a level at a time."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nunatak.iceberg import arrays
from nunatak.kernels import shredding
from nunatak.scan.variants.spans import Spans, edges_of, either, in_one_buffer
from nunatak.scan.variants.typed import as_values
from nunatak.variants.arrays import join
from nunatak_sql.arrow import list_parts
from nunatak_sql.functions.variant_values import NO_KEYS, VariantError

Parts = Mapping[str, pa.Array]  # a value's `value` and `typed_value`; either may be left out

_NULL = np.zeros(1, np.uint8)
_BROKEN = "a variant is cut off or malformed"


class _LacksKeyError(Exception):
    """A shredded field's name is not in its row's metadata, as some writers leave it."""


@contextmanager
def naming(column: str) -> Iterator[None]:
    try:
        yield
    except VariantError as error:
        cause = str(error)
        raise ValueError(f'in column "{column}", {cause[:1].lower()}{cause[1:]}') from error


def read_variants(stored: pa.Array, column: str) -> pa.Array:
    with naming(column):
        parts, present = parts_of(stored), arrays.valid(stored)
        metadata = parts.get("metadata")
        if metadata is None or present[~arrays.valid(metadata)].any():
            raise VariantError("a variant has no metadata")
        variants = assemble(parts, metadata)
    if variants.null_count == stored.null_count:
        return variants
    null = pa.scalar(NO_KEYS + b"\0", variants.type)  # which a variant without a value stands for
    return pc.coalesce(variants, pc.if_else(stored.is_valid(), null, None))


def assemble(parts: Parts, metadata: pa.Array | None) -> pa.Array:
    """Checked variants, which are NULL where the value is absent."""
    if metadata is None or not _is_bytes(metadata.type):
        raise VariantError("a variant has no metadata")
    if "typed_value" not in parts and "value" in parts and _is_bytes(parts["value"].type):
        return join(metadata, parts["value"])
    keys = Spans.of(metadata)
    try:
        values = _values(parts, keys)
    except _LacksKeyError:
        names = _text(sorted(set(_names(parts["typed_value"].type))))
        keys = Spans.between(*shredding.add_keys(*keys, *names))
        metadata, values = keys.to_array(arrays.valid(metadata)), _values(parts, keys)
    return join(metadata, values.to_array())


def parts_of(group: pa.Array) -> dict[str, pa.Array]:
    """A struct's fields, which are null where it is."""
    group = arrays.whole(group)
    if not pa.types.is_struct(group.type):
        raise VariantError(f"a shredded variant holds a bare {group.type}")
    return dict(zip(group.type.names, map(arrays.whole, group.flatten()), strict=True))


def is_list(type: pa.DataType) -> bool:
    return bool(pa.types.is_list(type) or pa.types.is_large_list(type))


def _is_bytes(type: pa.DataType) -> bool:
    return type in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.null())


def _values(parts: Parts, keys: Spans) -> Spans:
    """`keys` is each value's metadata."""
    rest = Spans.absent(len(keys.sizes))
    value, typed = parts.get("value"), parts.get("typed_value")
    if value is not None and value.null_count < len(value):
        if not _is_bytes(value.type):
            raise VariantError(f"a variant's value is stored as {value.type}")
        rest = Spans.of(value)
        has_empty = np.count_nonzero(rest.sizes) + value.null_count < len(value)
        if has_empty or not shredding.are_whole(*rest):
            raise VariantError(_BROKEN)
    if typed is None or typed.null_count == len(typed):
        return rest
    if pa.types.is_struct(typed.type):
        return _objects(typed, rest, keys)
    if rest.sizes[arrays.valid(typed)].any():
        raise VariantError("a shredded variant has two values")
    if is_list(typed.type):
        return either(_arrays(typed, keys), rest)
    return either(as_values(typed), rest)


def _objects(typed: pa.Array, rest: Spans, keys: Spans) -> Spans:
    is_object = arrays.valid(typed)
    if (is_object & (rest.sizes > 0) & ~rest.are(shredding.OBJECT)).any():
        raise VariantError("a shredded variant is both an object and not one")
    fields = parts_of(typed)
    if len(fields) < typed.type.num_fields:
        raise VariantError("a variant has a field that is shredded twice")
    names = sorted(fields)
    spans = in_one_buffer([*(_values(parts_of(fields[name]), keys) for name in names), rest])
    text, name_edges = _text(names)
    status, data, edges = shredding.merge_objects(
        is_object.copy(), spans.data, spans.starts, spans.sizes, text, name_edges, *keys
    )
    if status == shredding.LACKS_KEY:
        raise _LacksKeyError
    if status:
        raise VariantError(f"{_BROKEN}, or it uses a key that its metadata lacks")
    return Spans.between(data, edges)


def _arrays(typed: pa.Array, keys: Spans) -> Spans:
    offsets, elements = list_parts(typed)
    counts = np.diff(arrays.integers(offsets))
    items = _values(parts_of(elements), keys.take(np.repeat(np.arange(len(typed)), counts)))
    if not items.sizes.all():  # an array has no gaps, so what is absent is null
        items = either(items, Spans(_NULL, items.sizes * 0, np.ones_like(items.sizes)))
    members = np.stack([np.zeros_like(items.sizes), items.starts, items.sizes], axis=1)
    wanted = arrays.valid(typed).copy()
    return Spans.between(
        *shredding.pack(shredding.ARRAY, items.data, members, edges_of(counts), wanted)
    )


def _text(names: list[str]) -> tuple[shredding.Bytes, shredding.Integers]:
    return Spans.of(pa.array(names, pa.string())).packed()


def _names(typed: pa.DataType) -> Iterator[str]:
    """Of all the fields that are shredded in a `typed_value`."""
    for group in map(typed.field, range(typed.num_fields)):
        if pa.types.is_struct(typed):
            yield group.name
        if pa.types.is_struct(group.type) and "typed_value" in group.type.names:
            yield from _names(group.type.field("typed_value").type)
