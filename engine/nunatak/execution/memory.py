"""How `memory_limit` is shared between DataFusion, the rows that stages hold, and the caches."""

import mmap
from collections.abc import Callable

import pyarrow as pa

from nunatak.execution.context import new_runtime
from nunatak.execution.options import EngineOptions
from nunatak.scan.cached.store import ColumnStore
from nunatak.storage import Storage
from nunatak_sql.errors import OutOfMemoryError

_HELD_SHARE = 0.15
_MOST_CACHED_SHARE = 0.75
_METADATA_SHARE = 0.1
_MOST_METADATA_BYTES = 640 * 2**20
# What a stage may take past the limit: batches in flight, imports, and what allocators keep.
_TOLERANCE = 1.25
_TOLERATED_BYTES = 768 * 2**20
_TRIM_STEP = 0.05  # of the limit; a process that is large for other reasons is not trimmed often
# Windows and aggregates in NumPy sort their inputs, and keep ranks and positions beside them.
_ARRAY_COPIES = 3
_ARRAY_BYTES_PER_ROW = 64


class Memory:
    """A query starts in `runtime`, beside full caches. One that does not fit takes their room.

    Decoded metadata takes its room from the columns', or from DataFusion's if that is too little.
    """

    def __init__(self, options: EngineOptions, store: ColumnStore, storage: Storage) -> None:
        self.store = store
        self._storage = storage
        self._limit = limit = options.memory_limit
        metadata = min(int(limit * _METADATA_SHARE), _MOST_METADATA_BYTES)
        self._storage.resize_caches(metadata)
        if store.capacity and not options.cache_size:
            storage.encoded.clear()  # where small remote files are kept whole
        self._column_bytes = options.cache_size
        self._cached_bytes = min(max(options.cache_size, metadata), int(limit * _MOST_CACHED_SHARE))
        self._fit_columns()
        self.held_bytes = int(limit * _HELD_SHARE)
        whole = limit - self.held_bytes
        self.runtime = new_runtime(options, whole - self._cached_bytes)
        self.runtime_without_cache = new_runtime(options, whole)
        self.frugal_runtime = new_runtime(options, whole, fair=True)
        self._lowest = resident_bytes()  # since the last trim
        self._full = self._lowest + limit

    def new_query(self) -> int:
        """The number by which the store knows a query that starts now."""
        self._trimmed()
        self._fit_columns()
        return self.store.new_query()

    def give_way(self) -> None:
        self.store.clear()
        self._storage.clear_caches()

    def watch(self) -> Callable[[], None]:
        """A check that raises once the process has grown, from now on, far past the limit.

        DataFusion does not count the rows that a window gathers, nor what Python functions take.
        """
        start, cached = self._trimmed(), self.store.nbytes + self._storage.cached_bytes

        def check() -> None:
            grown = self._trimmed() - start
            if grown + cached > _ceiling(self._limit):
                self.give_way()
            if grown > _ceiling(self._limit):
                raise does_not_fit("The query", self._limit)

        return check

    def _trimmed(self) -> int:
        """The process's size, once what it has freed past the limit is back with the system."""
        resident = resident_bytes()
        if resident > max(self._full, self._lowest + self._limit * _TRIM_STEP):
            _return_freed_memory()
            self._lowest = resident = resident_bytes()
        self._lowest = min(self._lowest, resident)
        return resident

    def _fit_columns(self) -> None:
        room = self._cached_bytes - self._storage.cached_bytes
        self.store.resize(max(0, min(self._column_bytes, room)))


def check_arrays(name: str, rows: int, nbytes: int, limit: int) -> None:
    """Refuse NumPy work that is sure to pass the ceiling. It cannot be stopped in time."""
    if _ARRAY_COPIES * nbytes + _ARRAY_BYTES_PER_ROW * rows > _ceiling(limit):
        raise does_not_fit(f"{name} of {rows:,} rows at once", limit)


def _ceiling(limit: int) -> int:
    """The most that one stage may add to the process."""
    return int(limit * _TOLERANCE) + _TOLERATED_BYTES


def does_not_fit(what: str, limit: int) -> OutOfMemoryError:
    return OutOfMemoryError(
        f"{what} does not fit in the memory limit of {limit / 2**20:,.0f} MiB. Raise memory_limit."
    )


def _return_freed_memory() -> None:
    """Evicted columns leave holes all over glibc's heaps, which it keeps unless asked."""
    import ctypes

    pa.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def resident_bytes() -> int:
    """Without mapped files, which the system can drop. Zero where there is no /proc."""
    try:
        with open("/proc/self/statm", "rb") as file:
            _, resident, shared, *_ = map(int, file.read().split())
    except OSError:
        return 0
    return (resident - shared) * mmap.PAGESIZE
