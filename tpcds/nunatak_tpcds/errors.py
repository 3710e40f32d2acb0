"""The benchmark's own error."""

from importlib import import_module
from types import ModuleType


class BenchmarkError(Exception):
    """A failure that the command reports in one line, without a traceback."""


def missing_extra(package: str) -> BenchmarkError:
    return BenchmarkError(
        f"{package} is not installed. It comes with Nunatak's `tpcds` extra: "
        'run pip install ".[tpcds]" in the checkout.'
    )


def require(module: str) -> ModuleType:
    """Import a module that the `tpcds` extra provides."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise missing_extra(error.name or module) from error
