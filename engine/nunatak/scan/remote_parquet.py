"""Some columns of some row groups of a remote Parquet file."""

import io
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

from nunatak.iceberg.faults import decoding
from nunatak.scan.layouts import File, footer_of, kind_of
from nunatak.scan.remote import PartialFile, Span, is_kept_whole, whole_file
from nunatak.storage import Storage


class Chunks:
    """Column chunks that are fetched together. `names` are of top-level columns, as stored."""

    def __init__(
        self, storage: Storage, file: File, row_groups: Sequence[int], names: Collection[str]
    ) -> None:
        self.file = file
        self.path = storage.resolve(file.path)
        self.row_groups = row_groups
        self.footer = footer_of(storage, file, self.path)
        self._storage = storage
        self._names = names

    @property
    def nbytes(self) -> int:
        return sum(end - start for start, end in self._spans)

    def fetch(self) -> Any:
        """A file for pyarrow in which reading these chunks takes no request."""
        if is_kept_whole(self._storage, self.file, self.path):
            return io.BytesIO(whole_file(self._storage, self.file, self.path))
        return PartialFile(self._storage, self.file.path, self.footer.size, self._spans)

    @cached_property
    def _spans(self) -> list[Span]:
        metadata = self.footer.metadata
        inner = tuple(f"{name}." for name in self._names)
        with decoding(kind_of(self.file), self.path):
            leaves = [
                index
                for index, leaf in enumerate(metadata.schema)
                if leaf.path in self._names or leaf.path.startswith(inner)
            ]
            groups = map(metadata.row_group, self.row_groups)
            return [_span(group.column(index)) for group in groups for index in leaves]


def _span(chunk: Any) -> Span:
    start = chunk.data_page_offset
    if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < start:
        start = chunk.dictionary_page_offset
    return start, start + chunk.total_compressed_size
