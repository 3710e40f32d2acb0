"""What a name after a table's means: `t.snapshots`, `t.branch_audit`, `t.tag_v1`."""

import re

from nunatak.scan.frames import FrameTable
from nunatak.scan.inspection.tables import METADATA_TABLES, MetadataTable
from nunatak.scan.table import IcebergTable
from nunatak_sql.errors import NotSupportedError, SnapshotNotFoundError, suggestion

_REF = re.compile(r"(?is)(branch|tag)_(.+)")
_NUMBERED = re.compile(r"(?i)(snapshot_id|at_timestamp)_([0-9]{1,19})")
_UNSUPPORTED = {"changes": "table_changes()", "position_deletes": "delete_files"}  # and what to use


def is_part(name: str) -> bool:
    is_listed = name.lower() in METADATA_TABLES or name.lower() in _UNSUPPORTED
    return is_listed or any(pattern.fullmatch(name) for pattern in (_REF, _NUMBERED))


def part_of(table: IcebergTable, name: str) -> IcebergTable | FrameTable:
    if other := _UNSUPPORTED.get(name.lower()):
        raise NotSupportedError(f"The metadata table {name} is not supported. See {other}.")
    if found := _NUMBERED.fullmatch(name):
        number, is_id = int(found[2]), found[1].lower() == "snapshot_id"
        return table.at_version(number) if is_id else table.at_time(number * 1000)
    if (found := _REF.fullmatch(name)) is None:
        return MetadataTable(table, name.lower())
    kind, label = found[1].lower(), found[2]
    known = [n for n, ref in table.metadata.refs.items() if ref.is_branch == (kind == "branch")]
    if label not in known and (kind, label) != ("branch", "main"):
        hint = suggestion(label, known)
        raise SnapshotNotFoundError(f'Table {table.name} has no {kind} "{label}".{hint}')
    return table.at_version(label)
