"""The manifests of a new snapshot: its parent's, less what it removes, and merged if many."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg import arrays, layouts
from nunatak.iceberg.arrays import Mask
from nunatak.iceberg.contents import list_manifests, open_manifest
from nunatak.iceberg.entries import with_columns
from nunatak.iceberg.manifest import Manifest
from nunatak.iceberg.manifest_list import ManifestFile
from nunatak.iceberg.manifest_writer import existing, with_counts, write_manifest
from nunatak.iceberg.metadata import Snapshot
from nunatak.iceberg.schema import DELETE_FILE_PATH
from nunatak.scan.description import DataFile
from nunatak.write.locations import NewFiles
from nunatak.write.options import MergePolicy
from nunatak.write.summary import Tally

DeleteId = tuple[str, int | None]  # a path, and a vector's offset in it
# Given a delete and the one data file that it names, if it names only one: whether it is to go.
DeleteChoice = Callable[[DeleteId, str | None], bool]


def counted_manifests(table: CatalogTable, snapshot: Snapshot | None) -> list[ManifestFile]:
    listed = list_manifests(table.storage, table.metadata, snapshot) if snapshot else ()
    return [with_counts(table.storage, table.metadata, file) for file in listed]


class ManifestSet:
    """The parent's manifests, with marks on the entries that are to be taken out."""

    def __init__(
        self, table: CatalogTable, parent: Snapshot | None, snapshot_id: int, names: NewFiles
    ) -> None:
        self._table = table
        self._snapshot_id = snapshot_id
        self._names = names
        self._parent = parent
        self._leaving: dict[Hashable, Mask] = {}  # by manifest, which of its live entries
        self._needed: set[Hashable] = set()  # the manifests that list a needed file

    @cached_property
    def _kept(self) -> list[ManifestFile]:
        return [file for file in counted_manifests(self._table, self._parent) if file.live_files]

    def remove_data(self, removed: Sequence[DataFile], needed: Sequence[DataFile]) -> set[str]:
        """Returns the paths that the parent lacks, of these files and of those `needed`."""
        doomed, targets = ({file.path for file in files} for files in (removed, needed))
        unfound = Counter(file.path for file in (*removed, *needed))  # some tables list one twice
        for file in self._likeliest_first([*removed, *needed]):
            if not unfound:
                break
            paths = self._read(file).entries["file_path"].to_pylist()
            unfound -= Counter(path for path in paths if path in unfound)
            self._mark(file, np.array([path in doomed for path in paths], np.bool_))
            if not targets.isdisjoint(paths):
                self._needed.add(file.key)
        return set(unfound)

    def _likeliest_first(self, wanted: Sequence[DataFile]) -> list[ManifestFile]:
        specs = {file.spec.id for file in wanted}
        numbers = np.unique([file.sequence_number for file in wanted])

        def is_unlikely(file: ManifestFile) -> bool:
            first = np.searchsorted(numbers, file.min_sequence_number or 0)
            return bool(first == len(numbers) or numbers[first] > (file.sequence_number or 0))

        return sorted((f for f in self._of(layouts.DATA) if f.spec_id in specs), key=is_unlikely)

    def remove_deletes(self, is_doomed: DeleteChoice) -> list[pa.Table]:
        """Returns the entries that were chosen."""
        chosen = []
        for file in self._of(layouts.DELETES):
            manifest = self._read(file)
            entries = manifest.entries
            paths, offsets = (entries[name].to_pylist() for name in ("file_path", "content_offset"))
            ids = zip(paths, offsets, strict=True)
            doomed = np.array(list(map(is_doomed, ids, _targets(manifest))), np.bool_)
            if doomed.any():
                self._mark(file, doomed)
                chosen.append(entries.filter(pa.array(doomed)))
        return chosen

    def remove_spent_deletes(self, least_added: int) -> None:
        """Remove the deletes that are older than all data, of which some may be being added."""
        deletes, data = self._of(layouts.DELETES), self._of(layouts.DATA)
        untouched = [f.min_sequence_number or 0 for f in data if f.key not in self._leaving]
        least = min([least_added, *untouched])
        if all((file.min_sequence_number or 0) > least for file in deletes):
            return
        # Some writers overstate a manifest's least number, so only its entries can be trusted.
        least = least_added
        for file in data:
            numbers = arrays.integers(self._read(file).entries["sequence_number"])
            if file.key in self._leaving:
                numbers = numbers[~self._leaving[file.key]]
            least = int(numbers.min(initial=least))
        for file in deletes:
            entries = self._read(file).entries
            by_equality = arrays.integers(entries["content"]) == layouts.EQUALITY_DELETES
            self._mark(file, arrays.integers(entries["sequence_number"]) - by_equality < least)

    def leaving(self, file: ManifestFile) -> Mask | None:
        return self._leaving.get(file.key)

    def touched(self) -> list[ManifestFile]:
        """The manifests that have marks, or a file that is needed."""
        keys = self._leaving.keys() | self._needed
        return [file for file in self._kept if file.key in keys] if keys else []

    def removed(self) -> Tally:
        tally = Tally()
        for file in self.touched():
            if (leaving := self.leaving(file)) is not None:
                tally.add(file.spec_id, self._read(file).entries.filter(pa.array(leaving)))
        return tally

    def finish(self) -> list[ManifestFile]:
        """Write, in Avro, the manifests that differ from the parent's, and return all."""
        rewritten = [self.rewrite(file) for file in self._kept if file.key in self._leaving]
        untouched = [file for file in self._kept if file.key not in self._leaving]
        policy = MergePolicy.of(self._table.metadata.properties)
        if not policy.enabled or len(untouched) + 1 < policy.min_count:
            return [*rewritten, *untouched]
        merged, gone = [], set[str]()
        for files in self._mergeable(untouched, policy):
            parts = [existing(self._read(file)) for file in reversed(files)]
            entries = pa.concat_tables(parts, promote_options="permissive")
            merged.append(self._write(files[0].spec_id, entries))
            gone.update(file.path for file in files)
        return [*rewritten, *merged, *(file for file in untouched if file.path not in gone)]

    def _mergeable(
        self, files: Sequence[ManifestFile], policy: MergePolicy
    ) -> Iterator[list[ManifestFile]]:
        alike = defaultdict(list)
        for file in files:
            fields = self._table.metadata.specs[file.spec_id].fields
            if file.length < policy.target_bytes // 2 and all(f.transform.is_known for f in fields):
                alike[file.content, file.spec_id].append(file)
        for group in alike.values():
            if len(group) + 1 >= policy.min_count:
                yield from (run for run in _runs(_small(group), policy) if len(run) > 1)

    def rewrite(self, file: ManifestFile) -> ManifestFile:
        leaving, entries = self._leaving[file.key], self._read(file).with_metrics()
        status = np.where(leaving, layouts.DELETED, layouts.EXISTING).astype(np.int32)
        ids = np.where(leaving, self._snapshot_id, arrays.integers(entries["snapshot_id"]))
        entries = with_columns(entries, status=pa.array(status), snapshot_id=pa.array(ids))
        return self._write(file.spec_id, entries)

    def _write(self, spec_id: int, entries: pa.Table) -> ManifestFile:
        storage, metadata = self._table.storage, self._table.metadata
        location, spec = self._names.manifest(), metadata.specs[spec_id]
        return write_manifest(storage, location, metadata, spec, entries, self._snapshot_id)

    def _mark(self, file: ManifestFile, leaving: Mask) -> None:
        if leaving.any():
            self._leaving[file.key] = leaving | self._leaving.get(file.key, False)

    def _of(self, content: int) -> list[ManifestFile]:
        return [file for file in self._kept if file.content == content]

    def _read(self, file: ManifestFile) -> Manifest:
        return open_manifest(self._table.storage, self._table.metadata, file)


def _targets(manifest: Manifest) -> Iterator[str | None]:
    """For each position delete, the only data file that it names, if that is known."""
    entries = manifest.entries
    lower, upper = (
        manifest.metric(name, DELETE_FILE_PATH.id).to_pylist()
        for name in ("lower_bounds", "upper_bounds")
    )
    contents, named = (entries[name].to_pylist() for name in ("content", "referenced_data_file"))
    for content, path, first, last in zip(contents, named, lower, upper, strict=True):
        if content != layouts.POSITION_DELETES:
            yield None
        else:
            yield path or (first.decode(errors="replace") if first and first == last else None)


def _small(files: Sequence[ManifestFile]) -> list[ManifestFile]:
    """Up to the first that outweighs half of the smaller ones, so an entry is seldom copied."""
    chosen, total = set[str](), 0
    for file in sorted(files, key=lambda file: file.live_files or 0):
        size = file.live_files or 0
        if len(chosen) >= max(2, len(files) // 2) and 2 * size > total:
            break
        chosen.add(file.path)
        total += size
    return [file for file in files if file.path in chosen]


def _runs(files: Collection[ManifestFile], policy: MergePolicy) -> Iterator[list[ManifestFile]]:
    run: list[ManifestFile] = []
    size = 0
    for file in files:
        if size + file.length > policy.target_bytes:
            yield run
            run, size = [], 0
        run.append(file)
        size += file.length
    yield run
