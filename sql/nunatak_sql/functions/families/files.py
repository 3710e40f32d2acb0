"""Files. See [the File type](file-type.md)."""

from __future__ import annotations

from nunatak_sql.errors import BindError
from nunatak_sql.functions.signature import Args, scalar
from nunatak_sql.plan.expressions import Expr


def _without_storage(_: Args) -> Expr:
    """The environment binds the call, since only it can reach the bytes."""
    raise BindError('"file_read" cannot be used here.')


FUNCTIONS = (
    scalar(
        "file_read",
        "The bytes of a file value, checked against its checksum. DuckDB lacks it.",
        "FILE -> BLOB",
        bind=_without_storage,
        shorthand=True,
    ),
)
