"""The function behind each operator."""

from collections.abc import Sequence

from nunatak_sql import types
from nunatak_sql.errors import BindError, NotSupportedError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.resolve import call, is_scalar, resolve_scalar
from nunatak_sql.plan.expressions import Expr

_FUNCTIONS = {
    "!=": "<>",
    "^": "**",
    "~~": "like",
    "~~*": "ilike",
    "~~~": "glob",
    "^@": "starts_with",
    "@": "abs",
    "!": "factorial",
    "->": "json_extract",
    "->>": "json_extract_string",
    "&&": "list_has_any",
    "@>": "list_has_all",
    "<->": "list_distance",
    "<=>": "list_cosine_distance",
    "IS NULL": "is_null",
    "IS NOT NULL": "is_not_null",
    "IS DISTINCT FROM": "is_distinct_from",
    "IS NOT DISTINCT FROM": "is_not_distinct_from",
}


def apply_operator(name: str, operands: Sequence[Expr]) -> Expr:
    match name, operands:
        case "AND" | "OR" | "NOT", _:
            return resolve_scalar(name.lower(), [cast(e, types.BOOLEAN) for e in operands])
        case "-", [operand]:
            return call("negate", operand)
        case "+", [operand]:
            if not operand.type.is_numeric and operand.type != types.NULL:
                raise BindError(f"A plus sign cannot stand before a value of type {operand.type}.")
            return operand
        case "!~~" | "!~~*", _:
            return call("not", apply_operator(name[1:], operands))
        case "&&" | "<->", _ if any(operand.type.is_spatial for operand in operands):
            return resolve_scalar(
                "st_intersects_extent" if name == "&&" else "st_distance", operands
            )
        case "<@", [left, right]:
            return apply_operator("@>", [right, left])
    function = _FUNCTIONS.get(name, name)
    if not is_scalar(function):
        raise NotSupportedError(f"The operator {name} is not supported.")
    return resolve_scalar(function, operands)
