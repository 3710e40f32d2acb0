"""Arrow arrays, from one spelling of their SQL type to another."""

from __future__ import annotations

import pyarrow as pa

from nunatak_sql.errors import DataError

_NANOS_PER_UNIT = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def conform_batch(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """The batch under the names and types of `schema`, column by column."""
    if not schema.names:
        return batch.select([])
    pairs = zip(batch.columns, schema.types, strict=True)
    return pa.RecordBatch.from_arrays([conform(*pair) for pair in pairs], schema=schema)


def conform(array: pa.Array, target: pa.DataType) -> pa.Array:
    """The same values in another Arrow spelling of their SQL type, physical or result."""
    source = array.type
    if source == target:
        return array
    if isinstance(array, pa.ChunkedArray):
        return pa.chunked_array([conform(chunk, target) for chunk in array.chunks], target)
    if isinstance(target, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(target, conform(array, target.storage_type))
    if isinstance(source, pa.BaseExtensionType):
        return conform(array.storage, target)
    if pa.types.is_null(source) or pa.types.is_null(target):
        return pa.nulls(len(array), target)
    if pa.types.is_dictionary(source):
        return conform(array.dictionary, target).take(array.indices)
    if pa.types.is_run_end_encoded(source):
        import pyarrow.compute as pc

        return conform(pc.run_end_decode(array), target)
    if pa.types.is_duration(source):
        return _durations_as_intervals(array)
    if pa.types.is_nested(target):
        return _conform_nested(array, target)
    return array.cast(target)


def _conform_nested(array: pa.Array, target: pa.DataType) -> pa.Array:
    mask = array.is_null() if array.null_count else None
    if pa.types.is_struct(target):
        fields = [conform(array.field(i), field.type) for i, field in enumerate(target)]
        return pa.StructArray.from_arrays(fields, fields=list(target), mask=mask)
    if pa.types.is_fixed_size_list(target):
        values = conform(_slots(array, target.list_size), target.value_type)
        return pa.FixedSizeListArray.from_arrays(values, type=target, mask=mask)
    offsets, values = list_parts(array)
    if pa.types.is_map(target):
        keys = conform(values.field(0), target.key_type)
        items = conform(values.field(1), target.item_type)
        return pa.MapArray.from_arrays(offsets, keys, items, type=target, mask=mask)
    values = conform(values, target.value_type)
    return pa.ListArray.from_arrays(offsets, values, type=target, mask=mask)


def _slots(lists: pa.Array, size: int) -> pa.Array:
    """`size` values for each list, NULL or not."""
    import numpy as np

    if pa.types.is_fixed_size_list(lists.type):
        return lists.values.slice(lists.offset * size, len(lists) * size)
    if np.any(lists.value_lengths().fill_null(size).to_numpy() != size):
        raise DataError(f"A list does not have the {size} elements that its type requires.")
    if not lists.null_count:
        return lists.flatten()
    # Arrow's own cast can crash on a NULL list.
    present = np.repeat(np.asarray(lists.is_valid()), size)
    return lists.flatten().take(pa.array(np.cumsum(present) - 1, mask=~present))


def list_parts(array: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The offsets, from zero, and the elements of any kind of list or map."""
    import numpy as np

    if pa.types.is_map(array.type):
        entry = pa.struct([array.type.key_field, array.type.item_field])
        array = array.cast(pa.list_(entry))
    offsets = np.zeros(len(array) + 1, np.int64)
    np.cumsum(array.value_lengths().fill_null(0).to_numpy(), out=offsets[1:])
    return pa.array(offsets, pa.int32()), array.flatten()


def _durations_as_intervals(array: pa.Array) -> pa.Array:
    import numpy as np

    per_unit = _NANOS_PER_UNIT[array.type.unit]
    units = array.cast(pa.int64()).fill_null(0).to_numpy()
    rest = np.fmod(units, 86_400 * 10**9 // per_unit)
    parts = np.zeros(len(array), [("months", "i4"), ("days", "i4"), ("nanos", "i8")])
    parts["days"] = (units - rest) // (86_400 * 10**9 // per_unit)
    parts["nanos"] = rest * per_unit
    buffers = [array.is_valid().buffers()[1], pa.py_buffer(parts.tobytes())]
    return pa.Array.from_buffers(pa.month_day_nano_interval(), len(array), buffers)


def matching(texts: pa.Array, pattern: str) -> pa.Array:
    """NULL in the place of each text that the pattern does not match as a whole."""
    import pyarrow.compute as pc

    matches = pc.match_substring_regex(texts, f"^(?:{pattern})$")
    return pc.if_else(matches, texts, None) if matches.false_count else texts
