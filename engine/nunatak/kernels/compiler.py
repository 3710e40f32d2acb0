"""How kernels are compiled. Numba is slow to import, so callers import kernels when needed."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, keep the code on disk, and run it without the GIL."""
    return _compile(function, fastmath=False)


def summing_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered for SIMD. NaN and infinity keep their meaning."""
    return _compile(function, fastmath={"reassoc", "contract"})


def borrowing_kernel(function: Function) -> Function:
    """A kernel that makes no arrays, so that passing one on costs no reference counting."""
    return _compile(function, fastmath=False, _nrt=False)


def _compile(function: Function, **settings: Any) -> Function:
    options = {"nogil": True, "error_model": "numpy", **settings}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no folder can be written to, as in some containers
        return cast(Function, numba.njit(**options)(function))
