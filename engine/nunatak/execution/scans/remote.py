"""Which remote files DataFusion's own client reads, and under which names."""

import os
import weakref
from dataclasses import replace
from functools import lru_cache
from itertools import count, takewhile
from typing import Any
from urllib.parse import quote

from nunatak.execution.stage import Stage
from nunatak.scan.grouping import RANGED_REQUESTS, is_native_path
from nunatak.scan.groups import FileGroup
from nunatak.storage import paths
from nunatak.storage.native import NativeStore
from nunatak_sql.errors import StorageError
from nunatak_sql.plan.nodes import Aggregate, Filter, Limit, Node, Project, Sort

# For each file and stage, DataFusion asks for the size and the footer again. Only a large file
# wins those round trips back.
LEAST_NATIVE_BYTES = 32 * 2**20

_numbers = count(1)
_free_hosts: list[str] = []


class NativeStoreError(StorageError):
    """DataFusion's client failed. Ours can renew credentials, and explains what remains."""


def choose_reader(stage: Stage, group: FileGroup) -> FileGroup:
    """The group with URLs for the native reader, or else with the reason why not."""
    if group.traits.fallback_reason != RANGED_REQUESTS:
        return group
    if not stage.tries_native_stores:
        return by_ranged_requests(group, "the native client failed")
    if sum(file.size for file in group.files) < LEAST_NATIVE_BYTES * len(group.files):
        return by_ranged_requests(group, "small files")
    stores = takewhile(bool, (group.table.storage.native_store(f.path) for f in group.files))
    usable = [store for store in stores if store]
    if len(usable) < len(group.files):
        return by_ranged_requests(group, "a store that only fsspec reaches")
    keys = [paths.split(path)[1] for path in group.paths]
    # One table has one store, and tells its files apart by their keys.
    if len(set(usable)) > 1 or len(set(keys)) < len(keys):
        return by_ranged_requests(group, "several buckets or credentials")
    if not all(is_native_path(f"/{key}") for key in keys):
        return by_ranged_requests(group, "a path that the native reader refuses")
    store = usable[0]
    # A running scan keeps the keys that it began with.
    if (store.session_token or store.expires_at) and not stage.can_start_over:
        return by_ranged_requests(group, "credentials that may expire midway")
    host = _register(stage, store)
    urls = [f"s3://{host}/{quote(key)}" for key in keys]
    return replace(group, traits=group.traits._replace(fallback_reason=None), urls=urls)


def by_ranged_requests(group: FileGroup, why: str) -> FileGroup:
    traits = group.traits._replace(fallback_reason=f"{RANGED_REQUESTS}: {why}")
    return replace(group, traits=traits, urls=())


def reads_all_first(plan: Node) -> bool:
    """Whether the plan gives no row until its scans have ended."""
    while isinstance(plan, Project | Filter | Limit):
        plan = plan.input
    return isinstance(plan, Aggregate | Sort)


def _register(stage: Stage, store: NativeStore) -> str:
    """A made-up host for the store. Contexts share their hosts, so the stage has it to itself."""
    if store not in stage.native_stores:
        try:
            host = _free_hosts.pop()  # reused, so that old keys do not pile up
        except IndexError:
            host = f"store-{next(_numbers)}"
        weakref.finalize(stage, _free_hosts.append, host)
        stage.ctx.register_object_store("s3://", _client(store, os.getpid()), host)
        stage.native_stores[store] = host
    return stage.native_stores[store]


@lru_cache(maxsize=16)
def _client(store: NativeStore, process: int) -> Any:
    """Kept for its open connections, which are of no use to another process."""
    from datafusion.object_store import AmazonS3

    return AmazonS3(
        store.bucket,
        region=store.region,
        access_key_id=store.access_key_id,
        secret_access_key=store.secret_access_key,
        session_token=store.session_token,
        endpoint=store.endpoint,
        allow_http=(store.endpoint or "").startswith("http://"),
    )
