"""TRY of one call, whose name is the first argument."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from functools import partial

import pyarrow as pa

from nunatak.execution.expressions.fragments import (
    Context,
    Python,
    by_row,
    case,
    null,
    python,
    shared,
)
from nunatak.execution.expressions.implementations import Implementation
from nunatak.execution.expressions.registry import scalar_named
from nunatak.execution.functions.arithmetic import checked
from nunatak.execution.functions.maths import DOMAINS, is_outside
from nunatak_sql import arrow
from nunatak_sql.errors import DataError, NotSupportedError
from nunatak_sql.functions.constants import EXACT, fits, is_exact_number
from nunatak_sql.functions.signature import constant_text
from nunatak_sql.plan.expressions import Call, Expr, Literal
from nunatak_sql.types import Kind, SqlType

_INTEGER_OPERATORS = ("+", "-", "*", "abs")
_EXACT_OPERATORS: dict[str, Callable[..., Decimal]] = {
    "+": EXACT.add,
    "-": EXACT.subtract,
    "*": EXACT.multiply,
    "//": EXACT.divide_int,
    "%": EXACT.remainder,
    "negate": EXACT.minus,
    "abs": EXACT.abs,
}


def _try(context: Context, call: Call) -> Expr:
    name, args, type = constant_text(call.args[0], "function"), call.args[1:], call.type
    if name in DOMAINS:
        return shared(
            lambda x: case(is_outside(name, x), null(type), Call(name, (x,), type)), type, *args
        )
    inner = Call(name, args, type)
    if type.is_floating and name not in ("gamma", "lgamma"):
        return inner
    is_machine_integer = type.is_integer and type.kind is not Kind.HUGEINT
    if is_machine_integer and name in _INTEGER_OPERATORS and args[0].type == type:
        lowered = python(f"checked {name}", partial(checked, name, type), type, *args)
    elif is_exact_number(type) and name in _EXACT_OPERATORS and args[0].type.is_numeric:
        lowered = by_row(name, partial(_exactly, name, type), type, *args)
    else:
        lowered = scalar_named(name)(context, inner)
    if not isinstance(lowered, Python) or lowered.args != args:
        raise NotSupportedError(f'TRY of "{name}" is not supported for {args[0].type}.')
    lenient = partial(_around_failures, lowered.function, type)
    return replace(lowered, name=f"TRY of {lowered.name}", function=lenient)


def _exactly(operator: str, type: SqlType, *operands: Decimal | int) -> Decimal | int | None:
    if operator in ("//", "%") and not operands[1]:
        return None
    result = _EXACT_OPERATORS[operator](*operands)
    if not fits(result, type):
        return None
    return int(result) if type.is_integer else result


def _around_failures(
    function: Callable[..., pa.Array], type: SqlType, *arrays: pa.Array
) -> pa.Array:
    """Halves the rows until those that fail stand alone."""
    physical, middle = arrow.physical_type(type), len(arrays[0]) // 2
    try:
        return arrow.conform(function(*arrays), physical)
    except DataError:
        if not middle:
            return pa.nulls(1, physical)
    halves = [array[:middle] for array in arrays], [array[middle:] for array in arrays]
    return pa.concat_arrays([_around_failures(function, type, *half) for half in halves])


def _version(_: Context, call: Call) -> Expr:
    from importlib.metadata import version  # slow to import

    return Literal(f"v{version('nunatak')}", call.type)


SCALARS: dict[str, Implementation] = {"try": _try, "version": _version}
