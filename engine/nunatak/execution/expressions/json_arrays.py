"""Arrays of JSON documents, read by a kernel where that pays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions.fragments import pc
from nunatak.execution.expressions.text_arrays import KERNEL_ROWS, buffers, patched
from nunatak_sql.functions.json_values import MISSING, Path, find, parse, read, unquoted, write

_FAR = 2**62  # beyond any array


def extract(texts: pa.Array, path: Path, as_text: bool = False) -> pa.Array:
    """`->`, or `->>`."""

    def slow(text: str) -> str | None:
        value = find(read(text), path)
        return None if value is MISSING else unquoted(value) if as_text else write(value)

    if len(texts) < KERNEL_ROWS:
        return _each(slow, texts, pa.string())
    from nunatak.kernels.documents import AS_JSON, AS_TEXT

    return patched(*_scan(texts, path, AS_TEXT if as_text else AS_JSON), texts, slow)


def lengths(texts: pa.Array) -> pa.Array:
    """The number of elements in each of the values that `extract` gave."""
    if len(texts) < KERNEL_ROWS:
        return _each(lambda text: len(read(text)) if text[0] == "[" else 0, texts, pa.int64())
    from nunatak.kernels.documents import count_elements

    counts = np.empty(len(texts), np.int64)
    count_elements(*buffers(texts), counts)
    return pc.if_else(texts.is_valid(), counts, None)


def are_valid(texts: pa.Array) -> pa.Array:
    if len(texts) < KERNEL_ROWS:
        return _each(_is_valid, texts, pa.bool_())
    from nunatak.kernels.documents import CHECK

    _, undecided = _scan(texts, (), CHECK)
    return patched(pc.if_else(texts.is_valid(), True, None), undecided, texts, _is_valid)


def checked(lenient: bool, texts: pa.Array) -> pa.Array:
    """The cast of text to JSON."""
    valid = are_valid(texts)
    if not valid.false_count:
        return texts
    if not lenient:
        read(texts.filter(pc.invert(valid))[0].as_py())
    return pc.if_else(valid, texts, None)


def _is_valid(text: str) -> bool:
    try:
        parse(text)
    except ValueError:
        return False
    return True


def _each(function: Callable[[str], Any], texts: pa.Array, type: pa.DataType) -> pa.Array:
    return pa.array([None if text is None else function(text) for text in texts.to_pylist()], type)


def _scan(texts: pa.Array, path: Path, mode: int) -> tuple[pa.Array, pa.Array]:
    """The values that the kernel found, and the rows that it left undecided."""
    from nunatak.kernels import documents

    keys, steps = b"", np.zeros((len(path), 5), np.int64)
    for row, (key, position, _) in zip(steps, path, strict=True):
        start, keys = len(keys), keys + (key or "").encode()
        near = max(-_FAR, min(position or 0, _FAR))
        row[:] = key is not None, start, len(keys), position is not None, near
    data, offsets = buffers(texts)
    out = np.empty(offsets[-1] - offsets[0], np.uint8)
    edges, outcomes = np.zeros(len(offsets), np.int32), np.empty(len(texts), np.uint8)
    documents.extract(
        data, offsets, np.frombuffer(keys, np.uint8), steps, mode, out, edges, outcomes
    )
    found = pc.and_(pa.array(outcomes == documents.FOUND), texts.is_valid())
    content = out[: edges[-1]].copy()  # the rest would stay allocated
    parts = [found.buffers()[1], pa.py_buffer(edges), pa.py_buffer(content)]
    values = pa.Array.from_buffers(pa.string(), len(texts), parts)
    return values, pa.array(outcomes == documents.UNDECIDED)
