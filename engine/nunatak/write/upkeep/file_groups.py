"""Choosing the data files that are worth rewriting, in groups that are each rewritten as one."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from nunatak.iceberg.metadata import TableMetadata
from nunatak.scan.description import DataFile, DeleteFile
from nunatak.write.options import FileOptions
from nunatak.write.upkeep.inventory import partition_of, size_of
from nunatak.write.upkeep.options import Options
from nunatak_sql.errors import DataError

Group = Sequence[DataFile]

_NO_LIMIT = 2**63
_JOB_ORDERS = ("none", "bytes-asc", "bytes-desc", "files-asc", "files-desc")


@dataclass(frozen=True, slots=True)
class Selector:
    target_bytes: int
    min_bytes: int
    max_bytes: int
    min_files: int
    group_bytes: int
    max_files: int
    delete_files: int
    deleted_share: float
    rewrite_all: bool
    job_order: str
    spec_id: int  # of the new files
    any_equality_delete: bool = False  # makes a file worth rewriting

    @staticmethod
    def of(options: Options, metadata: TableMetadata) -> "Selector":
        usual = FileOptions.of(metadata.properties).target_bytes
        target = options.integer("target-file-size-bytes", usual)
        selector = Selector(
            target,
            options.integer("min-file-size-bytes", target * 3 // 4, least=0),
            options.integer("max-file-size-bytes", target * 9 // 5 + 1),
            options.integer("min-input-files", 5),
            options.integer("max-file-group-size-bytes", 100 * 2**30),
            options.integer("max-files-to-rewrite", _NO_LIMIT),
            options.integer("delete-file-threshold", _NO_LIMIT, least=0),
            options.share("delete-ratio-threshold", 0.3),
            options.switch("rewrite-all"),
            options.choice("rewrite-job-order", *_JOB_ORDERS),
            options.integer("output-spec-id", metadata.spec.id, least=0),
        )
        if not selector.min_bytes < target < selector.max_bytes:
            raise DataError(
                f"target-file-size-bytes ({target}) must lie between min-file-size-bytes "
                f"({selector.min_bytes}) and max-file-size-bytes ({selector.max_bytes})."
            )
        if selector.spec_id not in metadata.specs:
            raise DataError(
                f"output-spec-id is {selector.spec_id}, but the table has no such spec."
            )
        return selector

    def groups(self, files: Sequence[DataFile]) -> list[Group]:
        covered = Counter(delete for file in files for delete in file.position_deletes)
        much_deleted = {file for file in files if self._is_much_deleted(file, covered)}
        partitions: dict[Hashable, list[DataFile]] = defaultdict(list)
        for file in files:
            is_sized = self.min_bytes <= file.size <= self.max_bytes
            if self.rewrite_all or not is_sized or file in much_deleted:
                # Under another spec, a file's rows may belong to any partition.
                partitions[partition_of(file) if file.spec.id == self.spec_id else None].append(
                    file
                )
        packed = (group for alike in partitions.values() for group in self._pack(alike))
        chosen = [g for g in packed if self._is_worthwhile(g) or not much_deleted.isdisjoint(g)]
        return list(self._limited(self._ordered(chosen)))

    def _is_much_deleted(self, file: DataFile, covered: Counter[DeleteFile]) -> bool:
        if len(file.position_deletes) + len(file.equality_deletes) >= self.delete_files:
            return True
        if self.any_equality_delete and file.equality_deletes:
            return True
        # A delete file that may cover other data files says nothing of this one's share.
        deleted = sum(d.record_count for d in file.position_deletes if covered[d] == 1)
        return deleted > 0 and deleted >= self.deleted_share * file.record_count

    def _pack(self, files: Sequence[DataFile]) -> Iterator[Group]:
        group: list[DataFile] = []
        size = 0
        for file in files:
            if group and size + file.size > self.group_bytes:
                yield group
                group, size = [], 0
            group.append(file)
            size += file.size
        yield group

    def _is_worthwhile(self, group: Group) -> bool:
        size = size_of(group)
        if self.rewrite_all or size > self.max_bytes:
            return True
        return len(group) > 1 and (len(group) >= self.min_files or size > self.target_bytes)

    def _ordered(self, groups: list[Group]) -> list[Group]:
        measure, _, direction = self.job_order.partition("-")
        if direction:
            groups.sort(key=size_of if measure == "bytes" else len, reverse=direction == "desc")
        return groups

    def _limited(self, groups: Iterable[Group]) -> Iterator[Group]:
        room = self.max_files
        for group in groups:
            if room > 0:
                yield group[:room]
            room -= len(group)
