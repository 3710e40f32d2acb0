"""DataFusion's threads start with a process's first query, and a fork does not inherit them."""

import os

from nunatak_sql.errors import NotSupportedError

_owner: int | None = None


def claim_threads() -> None:
    """Call before DataFusion works. In a fork of a process that has, it would wait for ever."""
    global _owner
    _owner = _owner or os.getpid()
    if _owner != os.getpid():
        raise NotSupportedError(
            "A process cannot run queries if it was forked from one that has. Start it with "
            'multiprocessing.get_context("spawn"), or fork before the first query.'
        )
