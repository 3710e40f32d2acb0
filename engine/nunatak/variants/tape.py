"""Variants taken apart into nodes, and put together again. See `kernels.variants` for the nodes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nunatak.kernels import variants as kernels
from nunatak.kernels.variants import END, KEY_END, KEY_START, START, Bytes, Integers
from nunatak_sql.functions.variant_values import MAX_DEPTH, MAX_SIZE, VariantError

COLUMNS = KEY_END + 1
MAX_BATCH_SIZE = 2**31 - 1
Path = tuple[str | int, ...]  # keys, and positions from zero

_PROBLEMS = {
    kernels.CUT_OFF: "A variant is cut off.",
    kernels.VERSION: "A variant has an unknown version.",
    kernels.UNKNOWN_TYPE: "A variant holds an unknown type.",
    kernels.NOT_TEXT: "A variant holds text that is not UTF-8.",
    kernels.NO_KEY: "A variant uses a key that its metadata lacks.",
    kernels.OVERLAP: "A variant's values overlap.",
    kernels.TOO_DEEP: f"A variant is nested more than {MAX_DEPTH} deep.",
    kernels.TOO_LARGE: f"A variant is larger than {MAX_SIZE >> 20} MiB.",
    kernels.OUT_OF_RANGE: "A variant holds a decimal or a time that is out of range.",
    kernels.SAME_KEY: "A variant's object cannot have the same key twice.",
    kernels.UNSORTED: "A variant's object has its keys out of order.",
}


class Tape(NamedTuple):
    data: Bytes
    nodes: Integers
    edges: Integers  # where each row's nodes start; a NULL has none


def checked(outcome: int) -> int:
    if outcome < 0:
        raise VariantError(_PROBLEMS[outcome])
    return outcome


def frozen(data: NDArray[np.generic] | pa.Buffer | bytes) -> Bytes:
    """Read-only bytes, so that each kernel is compiled for one type."""
    view = np.frombuffer(data, np.uint8)
    view.flags.writeable = False
    return view


def flat(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    return values.storage if isinstance(values, pa.ExtensionArray) else values


def is_valid(values: pa.Array) -> NDArray[np.bool_]:
    return np.asarray(values.is_valid()) if values.null_count else np.ones(len(values), np.bool_)


def buffers(values: pa.Array) -> tuple[Bytes, Integers]:
    """The bytes of texts or blobs, and where each starts. A NULL has none."""
    values = flat(values).cast(pa.binary())
    if not len(values):
        return frozen(b""), np.zeros(1, np.int64)
    _, edges, data = values.buffers()
    offsets = np.frombuffer(edges, np.int32, len(values) + 1, 4 * values.offset).astype(np.int64)
    if values.null_count and np.diff(offsets)[~is_valid(values)].any():
        return buffers(values.fill_null(b""))
    return frozen(data or b""), offsets


def offsets_of(sizes: Integers) -> Integers:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def check_batch(size: int) -> int:
    if size > MAX_BATCH_SIZE:
        raise VariantError("The variants of one batch of rows take more than 2 GiB.")
    return size


def binary(data: Bytes, offsets: Integers, valid: NDArray[np.bool_] | None = None) -> pa.Array:
    check_batch(offsets[-1])
    bits = None if valid is None or valid.all() else np.packbits(valid, bitorder="little")
    parts = [None if p is None else pa.py_buffer(p) for p in (bits, offsets.astype(np.int32), data)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, parts)


def gather(
    data: Bytes, *ranges: tuple[Integers, Integers], valid: NDArray[np.bool_] | None = None
) -> pa.Array:
    """For each row, its ranges of bytes one after the other."""
    offsets = offsets_of(np.sum([ends - starts for starts, ends in ranges], axis=0))
    out, to = np.empty(check_batch(offsets[-1]), np.uint8), offsets[:-1]
    for starts, ends in ranges:
        kernels.copy_ranges(data, starts.copy(), ends.copy(), out, to)
        to = to + (ends - starts)
    return binary(out, offsets, valid)


def count_nodes(variants: pa.Array) -> int:
    """Checks every byte on the way."""
    return _walk(variants, 0)[0]


def take_apart(variants: pa.Array) -> Tape:
    return _walk(variants, count_nodes(variants))[1]


def _walk(variants: pa.Array, room: int) -> tuple[int, Tape]:
    data, offsets = buffers(variants)
    if np.count_nonzero(np.diff(offsets)) < len(variants) - variants.null_count:
        checked(kernels.CUT_OFF)
    tape = Tape(data, np.empty((room, COLUMNS), np.int64), np.zeros(len(offsets), np.int64))
    stack = np.empty((MAX_DEPTH, kernels.FRAME), np.int64)
    return checked(kernels.walk(data, offsets, stack, tape.nodes, tape.edges)), tape


def locate(variants: pa.Array, path: Path = ()) -> tuple[Bytes, Integers]:
    """A node for each row's value at the path. Its key is the row's metadata."""
    keys, steps = b"", np.empty((len(path), 2), np.int64)
    for step, wanted in zip(steps, path, strict=True):
        if isinstance(wanted, str):
            start, keys = len(keys), keys + wanted.encode()
            step[:] = start, len(keys)
        else:
            step[:] = min(wanted, MAX_SIZE), -1
    data, offsets = buffers(variants)
    found = np.empty((len(variants), COLUMNS), np.int64)
    checked(kernels.locate(data, offsets, frozen(keys), steps, found))
    return data, found


def assemble(tape: Tape) -> pa.Array:
    """Variants with sorted keys, and no others than they use."""
    from nunatak.kernels import variant_writing as writing

    data, nodes, edges = tape
    counts, is_scalar = np.diff(edges), nodes[:, kernels.TYPE] < kernels.OBJECT
    content = (nodes[:, END] - nodes[:, START])[is_scalar].sum()
    keys = (nodes[:, KEY_END] - nodes[:, KEY_START]).sum()
    out = np.empty(check_batch(content + keys) + writing.OVERHEAD * len(nodes), np.uint8)
    work = np.empty((counts.max(initial=0), writing.SCRATCH), np.int64)
    offsets = np.zeros(len(edges), np.int64)
    size = checked(writing.encode(frozen(data), nodes, edges, work, out, offsets))
    return binary(out[:size].copy(), offsets, counts > 0)
