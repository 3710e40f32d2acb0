"""Combining and searching structs."""

from __future__ import annotations

from nunatak.execution.expressions.fragments import Context, case, null, shared
from nunatak.execution.expressions.implementations import Implementation, rewrite
from nunatak_sql import types
from nunatak_sql.functions.families.nested import field_at
from nunatak_sql.functions.resolve import call as bound
from nunatak_sql.plan.expressions import Call, Expr, Literal, any_of, predicate


def _fields(*structs: Expr) -> list[tuple[str, Expr]]:
    return [(name, field_at(s, i)) for s in structs for i, name in enumerate(s.type.names)]


def _combine(_: Context, call: Call) -> Expr:
    def build(*structs: Expr) -> Expr:
        fields = _fields(*structs)
        if call.function == "struct_update":
            fields = list({name.lower(): value for name, value in fields}.items())
        return Call("row", tuple(value for _, value in fields), call.type)

    return shared(build, call.type, *call.args)


def _position(struct: Expr, value: Expr) -> Expr:
    absent = null(types.INTEGER)
    branches: list[Expr] = [predicate("is_null", struct), absent]
    for number, (_, field) in reversed(list(enumerate(_fields(struct), 1))):
        if field.type == value.type:
            matches = bound("is_not_distinct_from", field, value)
            branches += [matches, Literal(number, types.INTEGER)]
    return case(*branches, absent)


def _contains(struct: Expr, value: Expr) -> Expr:
    unknown = any_of(predicate("is_null", arg) for arg in (struct, value))
    return case(unknown, null(types.BOOLEAN), predicate("is_not_null", _position(struct, value)))


SCALARS: dict[str, Implementation] = {
    "struct_concat": _combine,
    "struct_update": _combine,
    "struct_contains": rewrite(_contains),
    "struct_position": rewrite(_position),
}
