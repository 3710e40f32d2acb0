"""The REST protocol stops at format version 3."""

from nunatak.iceberg.v4.draft import DRAFT_VERSION
from nunatak_sql.errors import NotSupportedError


def check_version(catalog: str, table: object, version: object) -> None:
    if version == DRAFT_VERSION:
        raise NotSupportedError(
            f"Catalog {catalog} cannot hold {table} in format version {version}: "
            "the REST protocol stops at version 3."
        )
