"""Files, local or remote."""

from nunatak.storage.files import Storage

__all__ = ["Storage"]
