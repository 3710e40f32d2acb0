"""Which snapshots, branches and tags have outlived their retention."""

from collections.abc import Iterator, Set
from dataclasses import dataclass

from nunatak.catalog import changes
from nunatak.catalog.apply import refs_of
from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg.faults import decoding
from nunatak.iceberg.metadata import MAIN, Snapshot, TableMetadata
from nunatak.iceberg.types import Json, expect
from nunatak.write.locations import NewFiles
from nunatak.write.upkeep.meter import Meter
from nunatak.write.upkeep.options import Options
from nunatak.write.upkeep.reach import files_of, owned
from nunatak.write.upkeep.sweep import Files, check_may_delete_files
from nunatak_sql.errors import ProgrammingError, SnapshotNotFoundError

_FIVE_DAYS_MS = 5 * 86_400_000
_FOREVER = 2**63


@dataclass(frozen=True, slots=True)
class Retention:
    """None leaves it to the table's properties. A branch's own settings come before both."""

    now_ms: int
    older_than_ms: int | None = None
    retain_last: int | None = None
    snapshot_ids: Set[int] = frozenset()  # to expire whatever their age

    def expired(self, metadata: TableMetadata) -> tuple[set[str], set[int]]:
        """The names of the refs, and the ids of the snapshots."""
        properties = Options(metadata.properties, "table property")
        ref_age = properties.integer("history.expire.max-ref-age-ms", _FOREVER)
        age = properties.integer("history.expire.max-snapshot-age-ms", _FIVE_DAYS_MS, least=0)
        count = self.retain_last or properties.integer("history.expire.min-snapshots-to-keep", 1)
        if self.older_than_ms is not None:
            age = self.now_ms - self.older_than_ms
        refs, heads, kept, on_branches = set[str](), set[int](), set[int](), set[int]()
        with decoding("metadata file", metadata.file):
            for name, ref in refs_of(metadata.json).items():
                head = metadata.snapshots.get(ref["snapshot-id"])
                limit = expect(ref, "max-ref-age-ms", int, ref_age)
                if head is None or (name != MAIN and self._age(head) > limit):
                    refs.add(name)
                    continue
                heads.add(head.id)
                if metadata.refs[name].is_branch:
                    line = list(metadata.ancestors(head))
                    on_branches.update(snapshot.id for snapshot in line)
                    kept.update(self._kept_of(line, ref, age, count))
        # What no branch leads to, such as a staged write, goes by its age alone.
        kept.update(
            id
            for id, s in metadata.snapshots.items()
            if id not in on_branches and self._age(s) <= age
        )
        return refs, metadata.snapshots.keys() - heads - (kept - self.snapshot_ids)

    def _kept_of(self, line: list[Snapshot], ref: Json, age: int, count: int) -> Iterator[int]:
        age = expect(ref, "max-snapshot-age-ms", int, age)
        count = expect(ref, "min-snapshots-to-keep", int, count)
        for position, snapshot in enumerate(line):
            if position >= count and self._age(snapshot) > age:
                return
            yield snapshot.id

    def _age(self, snapshot: Snapshot) -> int:
        return self.now_ms - snapshot.timestamp_ms


class Expiry:
    """The step. On a later version, it spares whatever has come to be needed again."""

    def __init__(self, table: CatalogTable, retention: Retention) -> None:
        self._table = table
        self._retention = retention
        self.refs, self.snapshot_ids = retention.expired(table.metadata)
        for id in sorted(retention.snapshot_ids - self.snapshot_ids):
            if id not in table.metadata.snapshots:
                raise SnapshotNotFoundError(f"Table {table.name} has no snapshot {id}.")
            name = next(n for n, ref in table.metadata.refs.items() if ref.snapshot_id == id)
            raise ProgrammingError(f'Cannot expire snapshot {id}: "{name}" points at it.')

    def has_landed(self, metadata: TableMetadata) -> bool:
        return False  # anyone may have expired the same

    def updates(self, table: CatalogTable, names: NewFiles) -> list[changes.Update]:
        check_may_delete_files(table)
        refs, ids = self._retention.expired(table.metadata)
        refs &= self.refs
        ids &= self.snapshot_ids
        ids -= {ref.snapshot_id for name, ref in table.metadata.refs.items() if name not in refs}
        updates = [changes.remove_ref(name) for name in sorted(refs)]
        return [*updates, changes.remove_snapshots(sorted(ids))] if ids else updates

    def suspects(self, meter: Meter) -> Files:
        """The expiring snapshots' files. Those added from outside the table's folders stay."""
        table = self._table
        snapshots = [table.metadata.snapshots[id] for id in self.snapshot_ids]
        found = dict(files_of(table, snapshots, meter, may_be_gone=True))
        ours = owned(table, found)
        return {path: kind for path, kind in found.items() if path in ours}
