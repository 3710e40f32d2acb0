"""What an engine may use of the machine."""

from nunatak_sql.records import record


@record(slots=True)
class EngineOptions:
    threads: int
    memory_limit: int  # bytes
    cache_size: int = 0  # bytes, out of `memory_limit`
    temp_directory: str | None = None  # None is the system's
