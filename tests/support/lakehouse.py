"""The strict REST catalog over a bucket of SeaweedFS, with a proxy before each."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pyiceberg.io.pyarrow import PyArrowFileIO

import nunatak
from support.house import Rows, tuples
from support.proxy import Proxy
from support.rest_server import RestServer
from support.rest_server.metadata import parsed
from support.servers.seaweed import Seaweed

_SHORT_WAITS = {
    "s3.retry.min-wait-ms": "1",
    "s3.retry.max-wait-ms": "5",
    "rest.client.retry-wait-ms": "1",
}


@dataclass
class Lakehouse:
    seaweed: Seaweed
    server: RestServer
    catalog: Proxy
    store: Proxy

    def connect(self, **options: Any) -> nunatak.Connection:
        """Through the proxies."""
        properties = self.server.properties | _SHORT_WAITS | {"uri": self.catalog.url}
        return nunatak.connect(self.catalog.url, properties=properties, threads=2, **options)

    def connect_directly(self) -> nunatak.Connection:
        properties = self.server.properties | {"s3.endpoint": self.seaweed.s3_url}
        return nunatak.connect(self.server.url, properties=properties, threads=2)

    def rows(self, sql: str) -> Rows:
        """As a newcomer reads them, with nothing cached."""
        with self.connect_directly() as con:
            return tuples(con.sql(sql))

    def check_files(self) -> None:
        """Every file of every snapshot is there, by PyIceberg's reading of the manifests."""
        io, present = PyArrowFileIO(self.seaweed.s3_properties), self.files()
        for table in self.server.store.tables.values():
            needed = {table.metadata_location}
            manifests = {}
            for snapshot in parsed(table.metadata).snapshots:
                needed.add(snapshot.manifest_list)
                manifests |= {each.manifest_path: each for each in snapshot.manifests(io)}
            for manifest in manifests.values():
                entries = manifest.fetch_manifest_entry(io)
                needed |= {manifest.manifest_path, *(e.data_file.file_path for e in entries)}
            assert needed - present == set()

    def files(self) -> set[str]:
        bucket = self.server.store.warehouse.removeprefix("s3://")
        pages = self.seaweed.client().get_paginator("list_objects_v2").paginate(Bucket=bucket)
        return {f"s3://{bucket}/{key}" for key in pages.search("Contents[].Key") if key}


@contextmanager
def lakehouse(seaweed: Seaweed, **features: Any) -> Iterator[Lakehouse]:
    """`seaweed` needs STS for `vending`."""
    features = {"sts": seaweed.assume_role, "storage": seaweed.s3_properties, **features}
    with (
        Proxy(seaweed.s3_url) as store,
        RestServer(f"s3://{seaweed.new_bucket()}", s3_endpoint=store.url, **features) as server,
        Proxy(server.url) as catalog,
    ):
        store.choose = server.delegation.guard
        server.store.namespaces["default",] = {}
        yield Lakehouse(seaweed, server, catalog, store)
