"""How `memory_limit` is shared between DataFusion, the rows that stages hold, and the cache."""

from nunatak.execution.context import new_runtime
from nunatak.execution.options import EngineOptions
from nunatak.scan.cached.store import ColumnStore

_HELD_SHARE = 0.15
_LEAST_POOL_SHARE = 0.1


class Memory:
    """A query starts in `runtime`, beside a full cache. One that does not fit takes its room."""

    def __init__(self, options: EngineOptions, store: ColumnStore) -> None:
        self.store = store
        store.resize(options.cache_size)
        self.held_bytes = int(options.memory_limit * _HELD_SHARE)
        whole = options.memory_limit - self.held_bytes
        least = int(options.memory_limit * _LEAST_POOL_SHARE)
        self.runtime = new_runtime(options, max(least, whole - options.cache_size))
        self.runtime_without_cache = new_runtime(options, whole)
        self.frugal_runtime = new_runtime(options, whole, fair=True)
