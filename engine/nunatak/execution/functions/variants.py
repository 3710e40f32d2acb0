"""Variants. The kernels load only once a query has rows for them."""

from __future__ import annotations

import pyarrow as pa

from nunatak.execution.expressions.fragments import Context, python
from nunatak.execution.expressions.implementations import Implementation
from nunatak.execution.expressions.variants import split_path
from nunatak_sql.plan.expressions import Call, Expr


def _extract(_: Context, call: Call) -> Expr:
    variant, path = split_path(call)

    def run(variants: pa.Array) -> pa.Array:
        from nunatak.variants.arrays import extract

        return extract(variants, path)

    return python(call.function, run, call.type, variant, key=path)


def _typeof(_: Context, call: Call) -> Expr:
    variant, path = split_path(call.args[0])

    def run(variants: pa.Array) -> pa.Array:
        from nunatak.variants.casts import type_names

        return type_names(variants, path)

    return python(call.function, run, call.type, variant, key=path)


def _compare(_: Context, call: Call) -> Expr:
    (variant, path), other = split_path(call.args[0]), call.args[1]

    def run(variants: pa.Array, others: pa.Array) -> pa.Array:
        from nunatak.variants.casts import compare

        return compare(variants, path, others, other.type)

    return python(call.function, run, call.type, variant, other, key=path)


SCALARS: dict[str, Implementation] = {
    "variant_extract": _extract,
    "variant_typeof": _typeof,
    "variant_compare": _compare,
}
