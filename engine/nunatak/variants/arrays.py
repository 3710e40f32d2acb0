"""Arrays of variants. Each is one binary value: its metadata, then its value."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nunatak.kernels.variants import (
    AT,
    CUT_OFF,
    END,
    KEY_END,
    KEY_START,
    PARENT,
    TYPE,
    Bytes,
    Integers,
)
from nunatak.variants import tape
from nunatak.variants.documents import from_json, to_json
from nunatak.variants.scalars import by_type, scatter
from nunatak.variants.typed import from_typed
from nunatak_sql.functions import variant_values as ids

__all__ = [
    "canonical",
    "exactly",
    "extract",
    "from_json",
    "from_typed",
    "join",
    "members",
    "split",
    "to_json",
    "type_ids",
    "validate",
]


def validate(variants: pa.Array) -> None:
    tape.count_nodes(variants)


def join(metadata: pa.Array, value: pa.Array) -> pa.Array:
    """Checked variants, NULL where either part is."""
    metadata, value = (tape.flat(part).cast(pa.binary()) for part in (metadata, value))
    variants = pc.binary_join_element_wise(metadata, value, b"")
    _, nodes = tape.locate(variants)
    given = pc.binary_length(metadata).fill_null(0).to_numpy() * tape.is_valid(variants)
    needed = nodes[:, KEY_END] - nodes[:, KEY_START]
    if (given < needed).any():
        tape.checked(CUT_OFF)
    if (given > needed).any():
        raise ids.VariantError("A variant's metadata has bytes after its last key.")
    validate(variants)
    return variants


def split(variants: pa.Array) -> tuple[pa.Array, pa.Array]:
    (data, nodes), valid = tape.locate(variants), tape.is_valid(variants)
    metadata = tape.gather(data, (nodes[:, KEY_START], nodes[:, KEY_END]), valid=valid)
    return metadata, tape.gather(data, (nodes[:, AT], nodes[:, END]), valid=valid)


def extract(variants: pa.Array, path: tape.Path) -> pa.Array:
    """NULL where the value is missing or null."""
    data, nodes = tape.locate(variants, path)
    return _standing_alone(data, nodes, nodes[:, KEY_START], nodes[:, KEY_END])


def _standing_alone(data: Bytes, nodes: Integers, metadata: Integers, ends: Integers) -> pa.Array:
    """The nodes' values as variants. Only containers need their row's keys."""
    valid, has_keys = nodes[:, TYPE] != ids.NULL, nodes[:, TYPE] >= ids.OBJECT
    value = nodes[:, AT], np.where(valid, nodes[:, END], nodes[:, AT])
    keys = metadata, np.where(has_keys, ends, metadata)
    parts = tape.gather(data, *([keys, value] if has_keys.any() else [value]), valid=valid)
    return pc.binary_join_element_wise(pc.if_else(has_keys, b"", ids.NO_KEYS), parts, b"")


def members(variants: pa.Array) -> tuple[Integers, pa.Array, pa.Array]:
    """The offsets, keys and values of what the objects and arrays hold."""
    data, nodes, edges = tape.take_apart(variants)
    rows = np.arange(len(variants)).repeat(np.diff(edges))
    is_member = nodes[:, PARENT] == edges[rows]
    nodes, rows, (_, roots) = nodes[is_member], rows[is_member], tape.locate(variants)
    keys = tape.gather(data, (nodes[:, KEY_START], nodes[:, KEY_END])).view(pa.string())
    values = _standing_alone(data, nodes, roots[rows, KEY_START], roots[rows, KEY_END])
    return tape.offsets_of(np.bincount(rows, minlength=len(variants))), keys, values


def type_ids(variants: pa.Array) -> NDArray[np.uint8]:
    return tape.locate(variants)[1][:, TYPE].astype(np.uint8)


def exactly(variants: pa.Array, type: pa.DataType) -> pa.Array:
    """The values of one type, and NULL for others. Integers and decimals may widen."""
    parts = [
        (rows, values.cast(type))
        for rows, _, values in by_type(*tape.locate(variants))
        if values.type == type or _widens(values.type, type)
    ]
    return scatter(parts, len(variants), type)


def _widens(source: pa.DataType, target: pa.DataType) -> bool:
    if pa.types.is_decimal(source) and pa.types.is_decimal(target):
        return bool(source.scale == target.scale and source.precision <= target.precision)
    both = pa.types.is_signed_integer(source) and pa.types.is_signed_integer(target)
    return bool(both and source.bit_width <= target.bit_width)


def canonical(variants: pa.Array) -> pa.Array:
    """Variants of the same types and values get the same bytes. A null becomes NULL."""
    return tape.assemble(tape.take_apart(extract(variants, ())))
