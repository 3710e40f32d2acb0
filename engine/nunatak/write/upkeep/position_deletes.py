"""Rewriting position deletes, so that each data file has one delete of its own."""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Sequence
from dataclasses import dataclass, replace

from pyroaring import BitMap64

from nunatak.scan.description import DataFile, DeleteFile, DeleteKind
from nunatak.scan.position_deletes import deleted_rows
from nunatak.write.deletes import set_bits
from nunatak.write.edit import Edit
from nunatak.write.file_change import FileChange
from nunatak.write.upkeep.inventory import Inventory, partition_of
from nunatak.write.upkeep.meter import Meter

_FILES_AT_ONCE = 256


@dataclass(frozen=True, slots=True)
class DeleteRewrite:
    files: Sequence[DataFile]  # whose deletes are written anew
    removed: Sequence[DeleteFile]


def plan_deletes(
    inventory: Inventory, wanted: Container[str] | None, min_files: int, rewrite_all: bool
) -> DeleteRewrite:
    """Whole partitions, since a delete file can go only once all that it covers is rewritten."""
    partitions: dict[Hashable, list[DataFile]] = defaultdict(list)
    for file in inventory.files:
        partitions[partition_of(file)].append(file)
    covered = Counter(delete for file in inventory.files for delete in file.position_deletes)
    wants_vectors = inventory.table.metadata.format_version >= 3

    def needs_work(file: DataFile) -> bool:
        match file.position_deletes:
            case [only] if not rewrite_all:
                return covered[only] > 1 or (wants_vectors and only.kind is DeleteKind.POSITION)
        return bool(file.position_deletes)

    chosen: list[DataFile] = []
    for files in partitions.values():
        if wanted is None or any(file.path in wanted for file in files):
            untidy = list(filter(needs_work, files))
            if rewrite_all or len({d for f in untidy for d in f.position_deletes}) >= min_files:
                chosen += untidy
    spent = inventory.dangling(chosen)
    return DeleteRewrite(chosen, [d for d in spent if d.kind is not DeleteKind.EQUALITY])


def rewrite_deletes(edit: Edit, plan: DeleteRewrite, meter: Meter) -> FileChange:
    positions: dict[DataFile, BitMap64] = {}
    meter.start("Reading deletes", len(plan.files))
    for start in range(0, len(plan.files), _FILES_AT_ONCE):
        files = plan.files[start : start + _FILES_AT_ONCE]
        for file, bits in zip(files, deleted_rows(edit.table.storage, files), strict=True):
            if bits.any():
                positions[replace(file, position_deletes=())] = set_bits(bits)
            meter.advance()
    meter.start("Writing deletes")
    deletes = edit.write_deletes(positions)
    change = FileChange(deletes=deletes, removed_deletes=plan.removed, is_rewrite=True)
    edit.change_files(change)
    return change
