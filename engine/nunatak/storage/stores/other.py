"""Any other file system that fsspec knows, HDFS among them."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import fsspec

from nunatak.storage import paths
from nunatak.storage.properties import Properties, first, number
from nunatak.storage.stores.base import Listed, Page, Part, Store, StoreError, Trouble, milliseconds


def hdfs_options(properties: Properties, authority: str) -> dict[str, object]:
    """The location's own name node wins: another cluster may have a file at the same path."""
    host, _, port = authority.rpartition("@")[2].partition(":")
    stated = first(properties, "hdfs.host")
    stated_port = int(number(properties, "hdfs.port", 0)) if host in ("", stated) else 0
    return {
        "host": host or stated or "default",
        "port": int(port) if port else stated_port,
        "user": first(properties, "hdfs.user"),
        "kerb_ticket": first(properties, "hdfs.kerberos_ticket"),
    }


class OtherStore(Store):
    def __init__(self, scheme: str, properties: Properties, authority: str) -> None:
        options = hdfs_options(properties, authority) if scheme == "hdfs" else {}
        # A shared instance would serve every connection with the first one's credentials.
        self._system = fsspec.filesystem(scheme, skip_instance_cache=True, **options)

    def read(self, location: str, offset: int, length: int | None) -> bytes:
        with self._system.open(location, "rb") as file:
            size = file.seek(0, 2)
            if offset > size:
                raise self.answered(416)
            file.seek(offset)
            data: bytes = file.read(size - offset if length is None else min(length, size - offset))
            return data

    def stat(self, location: str) -> Listed:
        info = self._system.info(location)
        if info["type"] == "directory":
            return Listed("/")
        return Listed("", int(info["size"]), self._modified_ms(location))

    def _modified_ms(self, location: str) -> int | None:
        with suppress(FileNotFoundError, NotImplementedError):
            return milliseconds(self._system.modified(location))
        return None

    def page(self, folder: str, deep: bool, token: str | None) -> Page:
        found = []
        with suppress(FileNotFoundError, NotADirectoryError):
            self._system.invalidate_cache(folder)
            own = self._system.info(folder)["name"].rstrip("/")  # some list a folder's own marker
            for entry in self._system.ls(folder, detail=True):
                if (path := entry["name"].rstrip("/")) != own:
                    found += self._listed(folder, path.rpartition("/")[2], entry, deep)
        return found, None

    def _listed(self, folder: str, name: str, entry: Any, deep: bool) -> list[Listed]:
        location, is_link = paths.join(folder, name), bool(entry.get("islink"))
        if entry["type"] != "directory":
            modified = self._modified_ms(location) if deep else None
            return [Listed(name, entry["size"] or 0, modified, is_link)]
        inner = self.page(location, deep, None)[0] if deep and not is_link else []
        below = (each._replace(name=f"{name}/{each.name}") for each in inner)
        return [Listed(f"{name}/", is_link=is_link), *below]

    def put(self, location: str, data: bytes) -> None:
        with self.begin(location) as file:
            file.write(data)

    def begin(self, location: str) -> Any:
        return self._system.open(location, "wb")

    def send(self, location: str, upload: Any, part: Part) -> Any:
        upload.write(part.data)

    def complete(self, location: str, upload: Any, receipts: Sequence[Any]) -> None:
        upload.close()

    def abort(self, location: str, upload: Any) -> None:
        with suppress(Exception):
            upload.close()
        self.delete([location])

    def delete(self, locations: Sequence[str]) -> None:
        self._system.rm_file(locations[0])

    def explain(self, error: Exception) -> StoreError:
        if isinstance(error, FileNotFoundError):
            return self.answered(404)
        return StoreError(Trouble.FINAL, str(getattr(error, "strerror", None) or error))
