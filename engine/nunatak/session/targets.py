"""From the target of `connect` or ATTACH to a catalog."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import field

from nunatak.catalog.configuration import FILE_NAME, read_configuration
from nunatak.catalog.opening import catalog_type
from nunatak.storage import paths
from nunatak_sql.errors import NotSupportedError, ProgrammingError, StorageError, suggestion
from nunatak_sql.records import record

# These choose a catalog or its place, which for a folder is settled.
_CATALOG_PROPERTIES = ("type", "uri", "warehouse", "catalog-impl", "py-catalog-impl")
FOLDER = "folder"


@record(slots=True)
class Target:
    type: str  # FOLDER, or one of Iceberg's catalog types
    properties: Mapping[str, str] = field(repr=False)
    folder: str | None = None  # of a FOLDER; None for a temporary one
    name: str | None = None  # if it was asked for by name


def as_location(value: object, what: str) -> str:
    """A path or a URI. A relative path is made absolute, so that `os.chdir` cannot move it."""
    location = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(location, str) or not location or "\0" in location:
        raise ProgrammingError(f"{what} must be a path or a URI, not {value!r}.")
    local = paths.local_path(location)
    return location if local is None else os.path.abspath(os.path.expanduser(local))


def names_a_catalog(catalog: object, properties: Mapping[str, object]) -> bool:
    """Whether these options of `connect` need no target."""
    return catalog is not None or bool(properties.keys() & {"type", "uri"})


def is_temporary(target: object, catalog: object, properties: Mapping[str, object]) -> bool:
    """Whether `connect` would make a folder of its own."""
    return target == ":memory:" or (target is None and not names_a_catalog(catalog, properties))


def find_target(target: object, catalog: object, properties: object, read_only: bool) -> Target:
    """The target wins over the properties, and they over the settings of the named catalog."""
    given = checked_properties(properties)
    if is_uri(target):
        if given.setdefault("uri", str(target)) != target:
            raise ProgrammingError("The target and the property 'uri' differ. Give only one.")
    elif target is not None or not names_a_catalog(catalog, given):
        if catalog is not None:
            raise ProgrammingError("Pass a folder or the name of a catalog, not both.")
        return Target(FOLDER, given, _folder(target, given, read_only))
    name = None
    if catalog is not None:
        name, given = _configured(catalog, given)
    return Target(catalog_type(given), given, name=name)


def is_uri(target: object) -> bool:
    return isinstance(target, str) and "://" in target and not target.lower().startswith("file:")


def _configured(catalog: object, given: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    configuration = read_configuration()
    name = configuration.default_name if catalog is True else catalog
    if not isinstance(name, str) or not name or is_uri(name):
        raise ProgrammingError("catalog must be a catalog's name, or True for the default one.")
    known = configuration.catalogs
    if name.lower() not in known and not given.keys() & {"type", "uri"}:
        variable = f"PYICEBERG_CATALOG__{name.upper().replace('-', '_')}__URI"
        hint = suggestion(name, known) or f" Add it to {FILE_NAME}, or set {variable}."
        raise ProgrammingError(f'No catalog "{name}" is configured.{hint}')
    settled = known.get(name.lower(), {})
    return name, {**settled, **{key: value or settled.get(key, "") for key, value in given.items()}}


def _folder(target: object, properties: Mapping[str, str], read_only: bool) -> str | None:
    for key in filter(properties.__contains__, _CATALOG_PROPERTIES):
        raise NotSupportedError(f"The property '{key}' is not supported on a folder's catalog.")
    if target is None or target == ":memory:":
        return None
    folder = as_location(target, "The target")
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise StorageError(f"{folder} is a file. Pass the folder that holds catalog.db.")
    if read_only and not os.path.isdir(folder):
        raise StorageError(f"Cannot open {folder} read-only: there is no such folder.")
    return folder


def checked_properties(properties: object) -> dict[str, str]:
    """As text, with the keys of nested dicts joined by dots."""
    if properties is None:
        return {}
    if not isinstance(properties, Mapping):
        raise ProgrammingError(f"properties must be a dict, not {type(properties).__name__}.")
    return dict(_as_text(properties, ""))


def _as_text(properties: Mapping[object, object], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in properties.items():
        if not isinstance(key, str) or not isinstance(value, str | int | float | Mapping):
            raise ProgrammingError(f"The property {key!r} and its value must be strings.")
        if isinstance(value, Mapping):
            yield from _as_text(value, f"{prefix}{key}.")
        else:
            yield prefix + key, str(value).lower() if isinstance(value, bool) else str(value)
