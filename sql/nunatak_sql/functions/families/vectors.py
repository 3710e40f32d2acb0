"""Distances between vectors."""

from __future__ import annotations

from functools import partial

from nunatak_sql import types
from nunatak_sql.errors import BindError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.signature import Args, match_forms, scalar
from nunatak_sql.plan.expressions import Call, Cast, Expr
from nunatak_sql.types import Kind

MEASURES = {
    "distance": "The Euclidean distance.",
    "l1_distance": "The sum of the absolute differences.",
    "cosine_distance": "One minus the cosine similarity.",
    "cosine_similarity": "The cosine of the angle between the vectors.",
    "inner_product": "The inner product.",
    "negative_inner_product": "The inner product, negated.",
}
_FORMS = ("FLOAT[], FLOAT[] -> FLOAT", "DOUBLE[], DOUBLE[] -> DOUBLE")


def before_widening(arg: Expr) -> Expr:
    """A distance's argument without a cast of its elements that the kernel can do as it reads."""
    if isinstance(arg, Cast) and (source := arg.arg.type).is_list:
        narrows = (source.element, arg.type.element) == (types.DOUBLE, types.FLOAT)
        keeps_length = arg.type.length in (0, source.length)
        if source.element.kind in types.VECTOR_ELEMENTS and keeps_length and not narrows:
            return arg.arg
    return arg


def _measure(name: str, args: Args) -> Expr:
    lengths = {arg.type.length for arg in args if arg.type.kind is Kind.ARRAY}
    if len(lengths) > 1:
        raise BindError(
            f"{name} needs vectors of one length, not {args[0].type} and {args[1].type}."
        )
    _, element = match_forms(name, _FORMS, args)
    # Other writers have no fixed-length lists, so each side stays the kind of list that it is.
    converted = tuple(
        cast(
            arg,
            types.array_of(element, arg.type.length) if arg.type.length else types.list_of(element),
        )
        for arg in args
    )
    return Call(name, converted, element)


FUNCTIONS = tuple(
    scalar(
        name := f"{prefix}_{measure}",
        description,
        *_FORMS,
        aliases=name.replace("inner", "dot") if "inner" in name else "",
        bind=partial(_measure, name),
    )
    for prefix in ("array", "list")
    for measure, description in MEASURES.items()
)
