"""What a worker's process keeps from one task to the next."""

from nunatak.execution.engine import Engine
from nunatak.execution.options import EngineOptions
from nunatak.storage import Storage
from nunatak_sql.stopping import checkpoint


class WorkerProcess:
    """One connection's engine, with its column cache, and its clients and decoded metadata."""

    def __init__(self, options: EngineOptions) -> None:
        self.storage = Storage()
        self.storage.watch(checkpoint)
        self.engine = Engine(options, self.storage)
