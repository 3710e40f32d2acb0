"""Functions that need OVER."""

from __future__ import annotations

from functools import partial

from nunatak_sql import types
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.signature import Args, window
from nunatak_sql.plan.expressions import Call, Expr

_SHIFT = "T, BIGINT?, T? -> T"


def _shift(name: str, args: Args) -> Expr:
    type = args[0].type
    return Call(name, tuple(map(cast, args, (type, types.BIGINT, type))), type)


FUNCTIONS = (
    window("row_number", "The row's number in its partition, from 1.", "-> BIGINT"),
    window("rank", "The rank, with gaps after ties.", "-> BIGINT"),
    window("dense_rank", "The rank, without gaps.", "-> BIGINT", aliases="rank_dense"),
    window("percent_rank", "The rank, scaled from 0 to 1.", "-> DOUBLE"),
    window("cume_dist", "The share of rows up to this one and its ties.", "-> DOUBLE"),
    window("ntile", "The row's bucket, of so many equal ones.", "BIGINT -> BIGINT"),
    window(
        "lag", "The value some rows earlier, or a default.", _SHIFT, bind=partial(_shift, "lag")
    ),
    window(
        "lead", "The value some rows later, or a default.", _SHIFT, bind=partial(_shift, "lead")
    ),
    window("first_value", "The value in the frame's first row.", "T -> T", aliases="first"),
    window("last_value", "The value in the frame's last row.", "T -> T", aliases="last"),
    window("fill", "The value, or for NULL one interpolated along the order.", "T -> T"),
    window("nth_value", "The value in the frame's n-th row.", "T, BIGINT -> T"),
)
