"""What SQL may still name once `enable_external_access` is off."""

import os
import re
from collections.abc import Iterable

from nunatak.session.catalogs import Attached
from nunatak.storage import paths
from nunatak.storage.secrets import shown_location
from nunatak_sql.errors import ProgrammingError

_LOCATION_KEY = re.compile(r"(?i)^write\..*\.path$|(^|[._-])location([._-]?uri)?$")
# Other engines load code, or choose a store, by such properties of a table.
_STEERING_KEY = re.compile(r"(?i)impl$|^(s3|adls|gcs|hdfs|client)\.")


def refusal(what: str) -> ProgrammingError:
    return ProgrammingError(f"{what} is not allowed: enable_external_access is off.")


def require_inside(location: str, what: str, catalogs: Iterable[Attached]) -> None:
    """Refuse a place that is not certainly in one of the catalogs' folders or warehouses."""
    roots = (each.folder or each.properties.get("warehouse", "") for each in catalogs)
    if not any(_is_inside(location, root) for root in roots):
        raise refusal(f"{what} outside the catalog ({shown_location(location)})")


def require_within(tables: Iterable[str], location: str) -> None:
    """For the object of a FILE. A catalog's folder also holds its database, so that is too wide."""
    if not any(_is_inside(location, table) for table in tables):
        raise refusal(f"A FILE outside its table's location ({shown_location(location)})")


def require_harmless(key: str, value: str, catalog: Attached) -> None:
    """For a property of a table, a view or a schema."""
    if _STEERING_KEY.search(key):
        raise refusal(f"The property '{key}'")
    if value and _LOCATION_KEY.search(key):
        require_inside(value, f"The property '{key}'", [catalog])


def require_plain(name: Iterable[str], catalog: Attached) -> None:
    """A server may make a folder of a new name as it stands."""
    if not catalog.is_folder and any(re.search(r"[/\\%:]|^\.\.$", part) for part in name):
        raise refusal("A name that reads as a path")


def _is_inside(location: str, root: str) -> bool:
    if "\0" in location or ".." in re.split(r"[/\\]", location):
        return False
    place, folder = paths.local_path(location), paths.local_path(root)
    if place is None and folder is None:
        prefix = paths.canonical(root).rstrip("/") + "/"
        is_plain = location.isprintable() and not re.search(r"[%?#]", location)
        return is_plain and paths.canonical(location).rstrip("/.").startswith(prefix)
    if place is None or folder is None or not (os.path.isabs(place) and os.path.isabs(folder)):
        return False
    real = os.path.realpath(place)
    return real.startswith(os.path.join(os.path.realpath(folder), "")) and not _holds_links(real)


def _holds_links(folder: str) -> bool:
    return any(
        os.path.islink(os.path.join(parent, name))
        for parent, folders, files in os.walk(folder)
        for name in (*folders, *files)
    )
