"""Filtering and decoding columns that are held as small unsigned codes, where 0 stands for NULL.

`rows` lists the positions to look at, each below `len(codes)`, or is None for all of them. A filter
writes those that pass to `out`, which has room for them all and may be `rows` itself.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nunatak.kernels.compiler import kernel

Codes = NDArray[np.unsignedinteger[Any]]
Rows = NDArray[np.uint32]
Bytes = NDArray[np.uint8]
Longs = NDArray[np.int64]


@kernel
def keep_range(codes: Codes, rows: Rows | None, low: int, high: int, out: Rows) -> int:
    """Keep codes from `low` to `high`. Returns how many rows passed."""
    kept = np.uint64(0)
    width = np.uint64(high - low)
    for i in range(len(codes) if rows is None else len(rows)):
        row = np.uint32(i) if rows is None else rows[i]
        out[kept] = row
        kept += np.uint64(np.uint64(np.int64(codes[row]) - low) <= width)
    return int(kept)


@kernel
def keep_listed(
    codes: Codes, rows: Rows | None, shift: int, bits: Bytes, null: bool, out: Rows
) -> int:
    """Keep codes whose bit, at `code + shift`, is set. The last bit must be clear."""
    kept = np.uint64(0)
    last = np.uint64(len(bits) * 8 - 1)
    for i in range(len(codes) if rows is None else len(rows)):
        row = np.uint32(i) if rows is None else rows[i]
        code = np.int64(codes[row])
        at = min(np.uint64(code + shift), last)
        listed = (bits[at >> np.uint64(3)] >> (at & np.uint64(7))) & np.uint64(1)
        out[kept] = row
        kept += listed if code != 0 else np.uint64(null)
    return int(kept)


@kernel
def keep_between_edges(codes: Codes, rows: Rows | None, edges: Longs, out: Rows) -> int:
    """Keep codes that have an odd number of the sorted `edges` at or below them."""
    kept = 0
    for i in range(len(codes) if rows is None else len(rows)):
        row = np.uint32(i) if rows is None else rows[i]
        out[kept] = row
        kept += int(np.searchsorted(edges, np.int64(codes[row]), side="right")) & 1
    return kept


@kernel
def decode(codes: Codes, base: int, out: NDArray[Any]) -> None:
    for i in range(len(codes)):
        out[i] = base + np.int64(codes[i])


@kernel
def decode_wide(codes: Codes, base: int, out: Longs) -> None:
    """Decode to 128-bit integers, two words each."""
    for i in range(len(codes)):
        value = base + np.int64(codes[i])
        out[2 * i] = value
        out[2 * i + 1] = value >> 63


@kernel
def gather(codes: Codes, rows: Rows, out: Codes) -> None:
    for i in range(len(rows)):
        out[i] = codes[rows[i]]


@kernel
def look_up_wide(codes: Codes, values: Longs, out: Longs) -> None:
    """Fetch the two words that `values` holds for each code."""
    for i in range(len(codes)):
        at = np.uint64(codes[i]) * np.uint64(2)
        out[2 * i] = values[at]
        out[2 * i + 1] = values[at + np.uint64(1)]
