"""Libraries that only an extra installs."""

import importlib
from types import ModuleType

from nunatak_sql.errors import NotSupportedError


def require(module: str, extra: str) -> ModuleType:
    """Import the module, or say which extra brings it.

    >>> require("json", extra="none").__name__
    'json'
    """
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise NotSupportedError(
            f"This needs the '{extra}' extra: pip install 'nunatak[{extra}]' ({error})."
        ) from error
