"""Planning a scan by asking the table's catalog, in place of reading manifests.

No plan is kept: its URLs and credentials expire, and the catalog may decide otherwise next time.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

from nunatak.iceberg import schema as reserved
from nunatak.iceberg.metadata import Snapshot
from nunatak.iceberg.types import Field
from nunatak.scan.description import DataFile, ScanPlan
from nunatak.scan.pruning.conditions import Condition
from nunatak.scan.server_plans_files import PlanReader, with_delete_order
from nunatak.scan.server_plans_filter import to_filter
from nunatak.scan.table import IcebergTable
from nunatak_sql.errors import NotSupportedError
from nunatak_sql.plan.expressions import TRUE
from nunatak_sql.plan.nodes import Scan

Choice = Callable[[Iterator[DataFile]], Sequence[DataFile]]


def plan_on_server(
    scan: Scan, table: IcebergTable, wanted: Condition, floats: Sequence[int], choose: Choice
) -> ScanPlan:
    """`choose` takes as many of the files as the scan needs."""
    planner, snapshot = table.planner, table.snapshot
    assert planner is not None
    fields = [table.fields[position] for _, position in scan.fields]
    if snapshot is None or (request := _request(table, snapshot, fields, wanted)) is None:
        return ScanPlan(storage=table.storage)
    reader = PlanReader(table, frozenset(floats), scan.filter == TRUE)
    storage = table.storage

    def offered() -> Iterator[DataFile]:
        nonlocal storage
        for answer in answers:
            storage = answer.storage
            yield from (file for file in reader.files(answer) if file.record_count)

    with closing(planner.plan(request)) as answers:
        files = with_delete_order(choose(offered()))
    for field in fields:
        if lacking := _lacking(field, files, snapshot, reader):
            raise NotSupportedError(
                f"Cannot read {field.name} of {table.name}: the catalog plans its scans, "
                f"and does not give {lacking}."
            )
    total = max(table.summary_count("total-data-files") or 0, len(files))
    linked = storage.linked(reader.urls) if reader.urls else storage
    return ScanPlan(files, files_total=total, storage=linked)


def _request(
    table: IcebergTable, snapshot: Snapshot, fields: Sequence[Field], wanted: Condition
) -> dict[str, Any] | None:
    """None if no row can match."""
    paths = _nameable(table, snapshot)
    if (filter := to_filter(wanted, paths)) is False:
        return None
    # The snapshot's schema is the only one that nobody can have changed since the table was loaded.
    request: dict[str, Any] = {
        "snapshot-id": snapshot.id,
        "use-snapshot-schema": True,
        "case-sensitive": True,
    }
    if filter is not True:
        request["filter"] = filter
    own = [field for field in fields if field.id < reserved.FIRST_RESERVED_ID]
    if own and all(field.id in paths for field in own):
        request["select"] = list(dict.fromkeys(field.name for field in own))
    return request


def _nameable(table: IcebergTable, snapshot: Snapshot) -> Mapping[int, Sequence[Field]]:
    """The fields whose names mean the same in every schema that a server may go by."""
    metadata = table.metadata
    if snapshot.schema_id not in metadata.schemas:
        return {}
    others = metadata.schemas[snapshot.schema_id], metadata.schema

    def meaning(path: Sequence[Field]) -> list[object]:
        return [*(field.name for field in path), *(field.type for field in path[-1:])]

    return {
        id: path
        for id, path in table.schema.paths.items()
        if not any("." in field.name for field in path)
        and all(meaning(other.paths.get(id, ())) == meaning(path) for other in others)
    }


def _lacking(
    field: Field, files: Sequence[DataFile], snapshot: Snapshot, reader: PlanReader
) -> str | None:
    """What a metadata column needs, and the plan does not have."""
    is_sequence = field.id == reserved.LAST_UPDATED_SEQUENCE_NUMBER.id
    if field.id == reserved.FILE.id and any(file.path in reader.unplaced for file in files):
        return "the files' own paths"
    if is_sequence or field.id == reserved.ROW_ID.id:
        if snapshot.first_row_id is not None and any(f.first_row_id is None for f in files):
            return "the files' first row ids"
        if is_sequence and any(file.first_row_id is not None for file in files):
            return "sequence numbers"
    return None
