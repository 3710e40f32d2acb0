"""How a spatial function runs: once for a batch, with its constants decoded beforehand."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions.fragments import Context, null, python, sql
from nunatak.shapes import Shapes, check_degrees, shapely, to_wkb
from nunatak_sql import arrow, types
from nunatak_sql.errors import DataError, Error, NotSupportedError
from nunatak_sql.plan.expressions import Call, Cast, Expr, Literal
from nunatak_sql.stopping import checkpoint
from nunatak_sql.types import Kind, SqlType

Function = Callable[..., Any]


@dataclass(frozen=True)
class Operation:
    """Functions of `Shapes` and NumPy arrays, which see no row with a NULL.

    They return an Arrow array or a NumPy one, in which None and NaN are NULL.
    """

    plane: Function
    sphere: Function | None = None  # for GEOGRAPHY, where edges matter
    typed: bool = False  # the functions take the result's type first

    def __call__(self, context: Context, call: Call) -> Expr:
        return self.lower(context, call.function, call.type, call.args)

    def lower(self, context: Context, name: str, type: SqlType, args: Sequence[Expr]) -> Expr:
        args = [_folded(context, arg) for arg in args]
        constants = {i: arg for i, arg in enumerate(args) if isinstance(arg, Literal)}
        if any(constant.value is None for constant in constants.values()):
            return null(type)
        runner = _Runner(self.function_for(args), name, type, args, constants, self.typed)
        varying = [arg for i, arg in enumerate(args) if i not in constants]
        if not varying:
            with suppress(DataError):  # the error is the user's only if a row gets here
                return Literal(arrow.to_values(runner.compute([]), type)[0], type)
            varying = [Literal(True, types.BOOLEAN)]
        return python(name, runner, type, *varying, key=tuple(constants.items()))

    def function_for(self, args: Sequence[Expr]) -> Function:
        on_sphere = any(arg.type.kind is Kind.GEOGRAPHY for arg in args)
        return self.sphere if on_sphere and self.sphere else self.plane


def _folded(context: Context, expr: Expr) -> Expr:
    """A spatial expression of constants as a constant, which is then not repeated for each row."""
    from nunatak.execution.expressions.casts import lower_cast
    from nunatak.execution.expressions.registry import scalar_named

    if not expr.type.is_spatial:
        return expr
    if isinstance(expr, Cast):
        return lower_cast(context, expr)
    if isinstance(expr, Call) and expr.function.startswith("st_"):
        return scalar_named(expr.function)(context, expr)
    return expr


def relabelled(context: Context, value: Expr, type: SqlType) -> Expr:
    value = _folded(context, value)
    return Literal(value.value, type) if isinstance(value, Literal) else sql("{0}", type, value)


class _Runner:
    def __init__(
        self,
        function: Function,
        name: str,
        type: SqlType,
        args: Sequence[Expr],
        constants: dict[int, Literal],
        typed: bool,
    ) -> None:
        self._function, self._name, self._type = function, name, type
        self._types = [arg.type for arg in args]
        self._constants = constants
        self._first = [type] if typed else []
        self._by_thread: dict[int, dict[int, Any]] = {}

    def __call__(self, *arrays: pa.Array) -> pa.Array:
        checkpoint()
        rows = len(arrays[0])
        if len(self._constants) == len(self._types):
            return pa.repeat(self.compute([])[0], rows)
        if not any(array.null_count for array in arrays):
            return self.compute(arrays)
        present = np.logical_and.reduce([np.asarray(array.is_valid()) for array in arrays])
        if not present.any():
            return pa.nulls(rows, arrow.physical_type(self._type))
        result = self.compute([array.filter(present) for array in arrays])
        return result.take(pa.array(np.cumsum(present) - 1, mask=~present))

    def compute(self, arrays: Sequence[pa.Array]) -> pa.Array:
        constants, varying = self._decoded_constants(), iter(arrays)
        operands = [
            constants[i] if i in constants else _operand(next(varying), type)
            for i, type in enumerate(self._types)
        ]
        with translated(self._name):
            return to_arrow(self._function(*self._first, *operands), self._type)

    def _decoded_constants(self) -> dict[int, Any]:
        thread = threading.get_ident()
        if thread not in self._by_thread:
            self._by_thread[thread] = {
                i: _operand(arrow.to_array([constant.value], constant.type), constant.type)
                for i, constant in self._constants.items()
            }
        return self._by_thread[thread]


def _operand(array: pa.Array, type: SqlType) -> Any:
    if type.is_spatial or type.kind is Kind.BLOB:
        return Shapes(array)
    return array.to_numpy(zero_copy_only=False)


def to_arrow(result: Any, type: SqlType) -> pa.Array:
    if isinstance(result, pa.Array):
        return result
    if type.kind is Kind.GEOGRAPHY:
        check_degrees(result)
    if type.is_spatial:
        return to_wkb(result)
    return pa.array(result, from_pandas=True).cast(arrow.physical_type(type))


@contextmanager
def translated(name: str) -> Iterator[None]:
    """The libraries' errors as ours."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (Error, MemoryError):  # first, since naming shapely's errors needs shapely
        raise
    except NotImplementedError as error:
        raise NotSupportedError(f"{name} failed: {error}") from error
    except (ValueError, RuntimeError, shapely.errors.ShapelyError) as error:
        raise DataError(f"{name} failed: {error}") from error


def planar(name: str, **options: Any) -> Function:
    """One of shapely's functions, as it is."""

    def run(*operands: Any) -> Any:
        values = (one.plane if isinstance(one, Shapes) else one for one in operands)
        return getattr(shapely, name)(*values, **options)

    return run
