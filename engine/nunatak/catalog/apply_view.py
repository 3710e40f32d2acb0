"""Apply a commit to a view's metadata, with no I/O."""

from typing import Any

from nunatak.catalog.protocol import ViewCommit
from nunatak.iceberg.types import Json
from nunatak.iceberg.views import VIEW_FORMAT_VERSION, ViewMetadata
from nunatak_sql.errors import AlreadyExistsError, DataError, ProgrammingError, TableNotFoundError

_HISTORY = "version.history.num-entries"
_DEFAULT_HISTORY = "10"
_MAY_DROP_DIALECT = "replace.drop-dialect.allowed"


def apply_view_commit(
    base: ViewMetadata | None, commit: ViewCommit, location: str = "", uuid: str = ""
) -> ViewMetadata:
    """The metadata that follows `base`. `location` and `uuid` are for a view that is new."""
    if base is None and not commit.create:
        raise TableNotFoundError(f"View {commit.name} does not exist.")
    if base is not None and not commit.replace:
        raise AlreadyExistsError(f"View {commit.name} already exists.")
    document: dict[str, Any] = dict(base.json) if base else _blank(location, uuid)
    properties = {**(base.properties if base else {}), **commit.properties}
    document["properties"] = {k: v for k, v in properties.items() if k not in commit.removals}
    kept = str(document["properties"].get(_HISTORY, _DEFAULT_HISTORY))
    if not (kept.isascii() and kept.isdigit() and len(kept) < 10 and int(kept) > 0):
        raise DataError(f"The view property {_HISTORY} must be a positive number, not '{kept}'.")
    if commit.definition is not None:
        _add_version(document, *commit.definition, int(kept))
    view = ViewMetadata(document)
    lost = sorted(base.sql.keys() - view.sql.keys()) if base else []
    if lost and str(view.properties.get(_MAY_DROP_DIALECT)).lower() != "true":
        raise ProgrammingError(
            f"Replacing view {commit.name} would lose its SQL for {' and '.join(lost)}. "
            f"To allow that, add TBLPROPERTIES ('{_MAY_DROP_DIALECT}' = 'true')."
        )
    return view


def _blank(location: str, uuid: str) -> dict[str, Any]:
    return {
        "view-uuid": uuid,
        "format-version": VIEW_FORMAT_VERSION,
        "location": location,
        "schemas": [],
        "versions": [],
    }


def _add_version(document: dict[str, Any], schema: Json, version: Json, kept: int) -> None:
    schemas = {each.get("schema-id", 0): each for each in document["schemas"]}
    same = (id for id, each in schemas.items() if each["fields"] == schema["fields"])
    schema_id = next(same, max(schemas, default=-1) + 1)
    schemas.setdefault(schema_id, {**schema, "schema-id": schema_id})
    version_id = max((each["version-id"] for each in document["versions"]), default=0) + 1
    new = {**version, "version-id": version_id, "schema-id": schema_id}
    versions = [*document["versions"], new][-kept:]
    log = [*(document.get("version-log") or ())]
    log.append({"timestamp-ms": version["timestamp-ms"], "version-id": version_id})
    # The log may have no gaps, so it begins after the last version that is gone.
    ids = {each["version-id"] for each in versions}
    start = max((at + 1 for at, e in enumerate(log) if e["version-id"] not in ids), default=0)
    document["schemas"], document["versions"] = list(schemas.values()), versions
    document["current-version-id"], document["version-log"] = version_id, log[start:]
