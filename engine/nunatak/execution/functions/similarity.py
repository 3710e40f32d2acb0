"""How alike two texts are, on a Numba kernel."""

from __future__ import annotations

from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions.fragments import pc
from nunatak.execution.expressions.implementations import Implementation, vectorised
from nunatak.execution.expressions.text_arrays import buffers
from nunatak_sql.errors import DataError
from nunatak_sql.functions.families.similarity import FUNCTIONS
from nunatak_sql.limits import check_limit
from nunatak_sql.stopping import checkpoint

_MAX_BYTE_PAIRS = 10**8


def _measure(name: str, left: pa.Array, right: pa.Array, cutoff: pa.Array = None) -> pa.Array:
    from nunatak.kernels.similarity import MEASURES, measure

    valid = pc.and_(left.is_valid(), right.is_valid()).to_numpy(zero_copy_only=False)
    (a, a_offsets), (b, b_offsets) = buffers(left), buffers(right)
    a_sizes, b_sizes = np.diff(a_offsets).astype(np.int64), np.diff(b_offsets).astype(np.int64)
    if name == "hamming" and (valid & (a_sizes != b_sizes)).any():
        raise DataError("hamming takes texts of the same length.")
    if name not in ("hamming", "jaccard"):
        check_limit(int((a_sizes * b_sizes).max()), _MAX_BYTE_PAIRS, f"pairs of bytes in {name}")
    elif (valid & (a_sizes * b_sizes == 0)).any():
        raise DataError(f"{name} does not take empty text.")
    out, scratch = np.empty(len(left)), np.empty((a_sizes + b_sizes).max() + 256, np.int32)
    # A kernel cannot be interrupted, so it is given a bounded amount of work at a time.
    work = np.cumsum(a_sizes * b_sizes) // _MAX_BYTE_PAIRS
    for start, end in pairwise([*np.flatnonzero(np.diff(work, prepend=-1)), len(out)]):
        checkpoint()
        a_ends, b_ends = a_offsets[start : end + 1], b_offsets[start : end + 1]
        measure(MEASURES.index(name), a, a_ends, b, b_ends, scratch, out[start:end])
    scores = pa.array(out, mask=~valid)
    return scores if cutoff is None else pc.if_else(pc.greater_equal(scores, cutoff), scores, 0.0)


SCALARS: dict[str, Implementation] = {
    function.name: vectorised(partial(_measure, function.name)) for function in FUNCTIONS
}
