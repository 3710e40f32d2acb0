"""Which draft of version 4 a table follows, and what of it we refuse to guess at."""

from collections.abc import Iterator, Mapping

from nunatak.iceberg.types import Json
from nunatak_sql.errors import BindError, NotSupportedError

DRAFT_VERSION = 4
DRAFT_PROPERTY = "nunatak.format-draft"
DRAFT = "2026-08-10"

_ROW_TIMESTAMP_ID = 2147483538
_FIELD_KEYS = {"id", "name", "type", "required", "doc", "initial-default", "write-default"}


def check_not_reserved(properties: Mapping[str, str]) -> None:
    if DRAFT_PROPERTY in properties:
        raise BindError(f"The property '{DRAFT_PROPERTY}' is reserved, and cannot be set or unset.")


def check_writable(document: Json, table: object) -> None:
    """Version 4 alone does not say what layout the table's own engine expects to find."""
    if document["format-version"] >= DRAFT_VERSION and _draft_of(document) is None:
        raise NotSupportedError(
            f"Cannot change {table}: another engine wrote it in format version 4, and it does not "
            "say which draft it follows. Copy it with CREATE TABLE AS."
        )


def check_readable(document: Json) -> None:
    """For the metadata of a table of version 4. Unknown types are refused as they are parsed."""
    if (draft := _draft_of(document)) not in (None, DRAFT):
        raise NotSupportedError(
            f"the table follows the draft {draft!r:.40} of format version 4, "
            f"and this release knows only '{DRAFT}'."
        )
    for schema in document.get("schemas") or ():
        for field in _fields(schema):
            if unknown := _unsettled(field):
                raise NotSupportedError(
                    f'column "{field["name"]}" has {unknown}, which version 4 has not settled.'
                )


def _draft_of(document: Json) -> object:
    return (document.get("properties") or {}).get(DRAFT_PROPERTY)


def _unsettled(field: Json) -> str | None:
    if keys := field.keys() - _FIELD_KEYS:  # a collation, say, changes what equals what
        return f"the attribute {min(keys)!r:.40}"
    if isinstance(field["type"], str) and isinstance(field.get("write-default"), dict):
        return "an expression for its default"
    return "a row timestamp" if field["id"] == _ROW_TIMESTAMP_ID else None


def _fields(type: object) -> Iterator[Json]:
    if isinstance(type, dict):
        for field in type.get("fields") or ():
            yield field
            yield from _fields(field["type"])
        for part in ("element", "key", "value"):
            yield from _fields(type.get(part))
