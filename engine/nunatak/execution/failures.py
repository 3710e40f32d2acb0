"""DataFusion's errors as ours."""

import re

from nunatak.execution.memory import does_not_fit
from nunatak.execution.scans.native import blame_file
from nunatak.execution.scans.remote import NativeStoreError
from nunatak.execution.stage import Stage
from nunatak_sql.errors import (
    DataError,
    Error,
    InternalError,
    NotSupportedError,
    StorageError,
)

_WRAPPERS = re.compile(
    r"^(?:(?:DataFusion|Arrow|Execution|External|Compute|Invalid argument) error: "
    r"|Optimizer rule '\w+' failed\ncaused by\n|Arrow error: )+"
)
_ABOUT_STORES = re.compile(r"parquet|object ?store|generic s3|s3://|panic", re.IGNORECASE)
_ABOUT_SCHEMAS = re.compile(r"must match (?:number of fields|schema types)")
_ABOUT_DATA = re.compile(
    r"Execution error|Cast error|Divide by zero|[Oo]verflow|Compute error|Parser error"
    r"|Invalid argument error|[Rr]egular expression|regex parse error"
)


def translate(error: BaseException, stage: Stage) -> BaseException:
    """The error to raise for one that DataFusion raised while it planned or ran the stage."""
    is_panic = type(error).__name__ == "PanicException"  # which is not an Exception
    if not (isinstance(error, Exception) or is_panic):
        return error
    if stage.control.error is not None or isinstance(error, Error):
        return stage.control.error or error
    message = str(error)
    if "Resources exhausted" in message or isinstance(error, MemoryError):
        return does_not_fit("The query", stage.options.memory_limit)
    if stage.native_stores and (is_panic or _ABOUT_STORES.search(message)):
        # The message may quote the store's answer, and so a token.
        return NativeStoreError("The object store failed midway through a scan. Run it again.")
    try:
        blame_file(stage, message)
    except Error as cause:
        return cause
    plain = _WRAPPERS.sub("", message)
    if "IO error" in message or "No space left" in message:
        return StorageError(plain)
    if "not implemented" in message.lower():
        return NotSupportedError(plain)
    if _ABOUT_DATA.search(message) and not (is_panic or _ABOUT_SCHEMAS.search(message)):
        return DataError(plain)
    return InternalError(f"DataFusion could not run the plan: {plain[:2000]}")
