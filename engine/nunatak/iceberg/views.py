"""A view's metadata file."""

import gzip
import json as jsonlib
from collections.abc import Mapping

from nunatak.iceberg.faults import decoding
from nunatak.iceberg.schema import Schema
from nunatak.iceberg.types import Json, expect
from nunatak.storage import Storage
from nunatak_sql.errors import NotSupportedError

VIEW_FORMAT_VERSION = 1
_KIND = "view metadata file"


class ViewMetadata:
    """The current version of the JSON, which stays whole in `json` and must not be changed."""

    def __init__(self, json: Json, file: str = "of the new view") -> None:
        self.json = json
        with decoding(_KIND, file):
            if (number := expect(json, "format-version", int)) != VIEW_FORMAT_VERSION:
                raise NotSupportedError(f"view format version {number} is not supported, only 1.")
            self.location: str = expect(json, "location", str)
            self.properties: Mapping[str, str] = expect(json, "properties", dict, {})
            versions = {expect(v, "version-id", int): v for v in expect(json, "versions", list)}
            schemas = {s.id: s for s in map(Schema.from_json, expect(json, "schemas", list))}
            version = versions[expect(json, "current-version-id", int)]
            self.schema = schemas[expect(version, "schema-id", int)]
            self.summary: Mapping[str, str] = expect(version, "summary", dict, {})
            self.default_catalog: str | None = expect(version, "default-catalog", str, None)
            self.default_namespace = tuple(map(str, expect(version, "default-namespace", list)))
            self.sql: Mapping[str, str] = {  # by dialect
                expect(each, "dialect", str).lower(): expect(each, "sql", str)
                for each in expect(version, "representations", list)
                if each["type"] == "sql"
            }

    def to_bytes(self) -> bytes:
        return jsonlib.dumps(self.json, separators=(",", ":")).encode()


def read_view(storage: Storage, location: str) -> ViewMetadata:
    file = storage.resolve(location)

    def load() -> ViewMetadata:
        data = storage.read(location)
        with decoding(_KIND, file):
            json = jsonlib.loads(gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data)
        return ViewMetadata(json, file)

    key = (_KIND, file, storage.version(location))
    return storage.cache.get(key, load, lambda view: len(view.to_bytes()) * 8)
