"""Working on many manifests at once."""

import os
from collections.abc import Callable, Sequence
from typing import TypeVar

from nunatak.iceberg import manifest
from nunatak.scan.threads import in_threads

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 8  # past this, they only queue for the GIL
_ENTRIES_PER_MANIFEST = 500  # with fewer, the Python around the kernels is most of the work


def for_each_manifest(
    work: Callable[[Item], Result], manifests: Sequence[Item], entries: int
) -> list[Result]:
    """In threads if the manifests have so many entries in all that kernels will do the work."""
    threads = min(_MOST_THREADS, os.cpu_count() or 1, len(manifests))
    is_few = entries < max(manifest.MANY_ENTRIES, _ENTRIES_PER_MANIFEST * len(manifests))
    return in_threads(work, manifests, 1 if is_few else threads)
