"""Variants as JSON, spelt as DuckDB spells it, and back."""

from __future__ import annotations

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nunatak.kernels import variant_json as kernels
from nunatak.kernels.variants import END, START, TYPE, Bytes
from nunatak.variants import tape
from nunatak.variants.scalars import by_type, scatter, usual_text
from nunatak_sql import arrow, types
from nunatak_sql.functions import variant_values as ids
from nunatak_sql.functions.conversion import convert
from nunatak_sql.functions.variant_casts import scalar_json
from nunatak_sql.types import SqlType


def to_json(variants: pa.Array) -> pa.Array:
    variants = tape.flat(variants)
    data, nodes, edges = tape.take_apart(variants)
    spelt = np.flatnonzero((nodes[:, TYPE] < ids.OBJECT) & (nodes[:, TYPE] != ids.STRING))
    parts = [(rows, _spell(values, type)) for rows, type, values in by_type(data, nodes[spelt])]
    texts, places = tape.buffers(scatter(parts, len(spelt), pa.string()).fill_null("null"))
    nodes[spelt, START], nodes[spelt, END] = places[:-1], places[1:]
    offsets = np.zeros(len(edges), np.int64)

    def write(out: Bytes) -> int:
        return kernels.write(data, nodes, edges, texts, out, offsets, tape.MAX_BATCH_SIZE)

    out = np.empty(tape.check_batch(write(np.empty(0, np.uint8))), np.uint8)
    write(out)
    return tape.binary(out, offsets, tape.is_valid(variants)).view(pa.string())


def _spell(values: pa.Array, type: SqlType) -> pa.Array:
    quick = usual_text(values.cast(pa.float64()) if type.is_floating else values)
    if not (type.is_numeric or type == types.BOOLEAN):
        quick = pc.binary_join_element_wise('"', quick, '"', "")
    if not quick.null_count:
        return quick
    rest = pc.if_else(quick.is_null(), values, None)
    return pc.coalesce(
        quick, arrow.by_distinct(partial(scalar_json, type), type, types.VARCHAR, rest)
    )


def from_json(texts: pa.Array, lenient: bool = False) -> pa.Array:
    """A document that is only `null` gives NULL."""
    texts = tape.flat(texts).cast(pa.string())
    try:
        quick = tape.assemble(_read(texts))
    except (ids.VariantError, pa.ArrowInvalid):  # the slow path tells which rows are at fault
        quick = pa.nulls(len(texts), pa.binary())
    if quick.null_count > texts.null_count:
        slow = partial(convert, source=types.JSON, target=types.VARIANT, lenient=lenient)
        rest = pc.if_else(quick.is_null(), texts, None)
        quick = pc.coalesce(quick, arrow.by_distinct(slow, types.JSON, types.VARIANT, rest))
    return pc.if_else(pc.equal(quick, ids.encode(None)), None, quick)


def _read(texts: pa.Array) -> tape.Tape:
    data, offsets = tape.buffers(texts)
    used = data[offsets[0] : offsets[-1]]
    room = len(texts) + sum(np.count_nonzero(used == mark) for mark in b",[{")
    out, nodes = np.empty(len(used), np.uint8), np.empty((room, tape.COLUMNS), np.int64)
    edges = np.zeros(len(offsets), np.int64)
    kernels.read(data, offsets, out, nodes, edges)
    nodes, chunks = nodes[: edges[-1]], [out]
    for id, type in ((ids.INT64, pa.int64()), (ids.DOUBLE, pa.float64())):
        rows = np.flatnonzero(nodes[:, TYPE] == id)
        digits = tape.gather(tape.frozen(out), (nodes[rows, START], nodes[rows, END]))
        nodes[rows, START] = sum(map(len, chunks)) + 8 * np.arange(len(rows))
        nodes[rows, END] = nodes[rows, START] + 8
        chunks.append(digits.view(pa.string()).cast(type).to_numpy().view(np.uint8))
    return tape.Tape(np.concatenate(chunks), nodes, edges)
