"""The catalog's contents, and their metadata files."""

import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import quote

import pyarrow.fs

from support.rest_server.wire import Json, Name, Namespace, Refusal, dotted


@dataclass(frozen=True)
class Entry:
    metadata: Json
    metadata_location: str | None  # None while staged

    @property
    def result(self) -> Json:
        return {"metadata-location": self.metadata_location, "metadata": self.metadata}


class Store:
    def __init__(self, warehouse: str, storage: Mapping[str, str]) -> None:
        self.warehouse, self.storage = warehouse.rstrip("/"), storage
        self.namespaces: dict[Namespace, dict[str, str]] = {}
        self.tables: dict[Name, Entry] = {}
        self.views: dict[Name, Entry] = {}
        self.staged: dict[Name, list[Entry]] = {}

    def namespace(self, namespace: Namespace) -> dict[str, str]:
        return _found(self.namespaces.get(namespace), "Namespace", ".".join(namespace))

    def table(self, name: Name) -> Entry:
        return _found(self.tables.get(name), "Table", dotted(name))

    def view(self, name: Name) -> Entry:
        return _found(self.views.get(name), "View", dotted(name))

    def check_free(self, name: Name) -> None:
        self.namespace(name[0])
        if name in self.tables or name in self.views:
            kind = "Table" if name in self.tables else "View"
            raise Refusal(409, "AlreadyExistsException", f"{kind} already exists: {dotted(name)}")

    def new_location(self, name: Name) -> str:
        parts = (quote(part, safe="").replace("%", "_") for part in (*name[0], name[1]))
        return f"{self.warehouse}/{'/'.join(parts)}-{uuid.uuid4().hex[:8]}"

    def written(self, metadata: Json) -> Entry:
        version = len(metadata.get("metadata-log", ()))
        location = f"{metadata['location']}/metadata/{version:05}-{uuid.uuid4()}.metadata.json"
        files, path = self.filesystem(location)
        if files.type_name == "local":
            files.create_dir(path.rpartition("/")[0])
        with files.open_output_stream(path) as file:
            file.write(json.dumps(metadata).encode())
        return Entry(metadata, location)

    def read(self, location: str) -> Entry:
        files, path = self.filesystem(location)
        try:
            with files.open_input_stream(path) as file:
                return Entry(json.loads(file.read()), location)
        except (OSError, ValueError) as error:
            raise Refusal(400, "BadRequestException", f"Cannot read {location}") from error

    def purge(self, entry: Entry) -> None:
        files, path = self.filesystem(entry.metadata["location"])
        files.delete_dir(path)

    def filesystem(self, location: str) -> tuple[Any, str]:
        if location.startswith(("/", "file:")):
            return pyarrow.fs.LocalFileSystem(), "/" + location.removeprefix("file:").lstrip("/")
        if location.startswith("s3") and "s3.endpoint" in self.storage:
            return self._s3, location.partition("://")[2]
        raise Refusal(403, "ForbiddenException", f"No access to {location}")

    @cached_property
    def _s3(self) -> Any:
        return pyarrow.fs.S3FileSystem(
            access_key=self.storage["s3.access-key-id"],
            secret_key=self.storage["s3.secret-access-key"],
            region=self.storage["s3.region"],
            endpoint_override=self.storage["s3.endpoint"],
        )


def _found(value: Any, kind: str, name: str) -> Any:
    if value is None:
        raise Refusal(404, f"NoSuch{kind}Exception", f"{kind} does not exist: {name}")
    return value
