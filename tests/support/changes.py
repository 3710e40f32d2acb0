"""Tables in each format version and mode of changing rows, and a check of their bookkeeping."""

from collections import Counter
from typing import Any

import nunatak
from support import trees
from support.lake import Lake

COPY, MERGE = "copy-on-write", "merge-on-read"
MODES = [(2, COPY), (2, MERGE), (3, COPY), (3, MERGE)]


def properties(version: int, mode: str, isolation: str = "serializable") -> str:
    pairs = [f"'format-version' = '{version}'"]
    for command in ("delete", "update", "merge"):
        pairs.append(f"'write.{command}.mode' = '{mode}'")
        pairs.append(f"'write.{command}.isolation-level' = '{isolation}'")
    return f"TBLPROPERTIES ({', '.join(pairs)})"


def rows(con: nunatak.Connection, sql: str = "FROM t ORDER BY ALL") -> list[tuple[Any, ...]]:
    columns = [column.to_pylist() for column in con.sql(sql).columns]
    return list(zip(*columns, strict=True))


def live_entries(lake: Lake) -> list[Any]:
    """The current snapshot's manifest entries, as PyIceberg decodes them."""
    table = lake.theirs()
    snapshot = table.current_snapshot()
    manifests = snapshot.manifests(table.io) if snapshot else []
    return [entry for each in manifests for entry in each.fetch_manifest_entry(table.io)]


def summary(lake: Lake) -> dict[str, str]:
    snapshot = lake.metadata().current_snapshot
    assert snapshot is not None
    return dict(snapshot.summary)


def assert_true_totals(lake: Lake) -> None:
    totals: Counter[str] = Counter()
    if lake.metadata().is_draft:
        files = trees.contents(lake.metadata().location, lake.metadata().current_snapshot.listing)
    else:
        files = [(e.data_file.content, e.data_file.record_count) for e in live_entries(lake)]
    for content, count in files:
        totals["delete-files" if content else "data-files"] += 1
        totals[("records", "position-deletes", "equality-deletes")[content]] += count
    for name in ("data-files", "delete-files", "records", "position-deletes", "equality-deletes"):
        assert summary(lake)[f"total-{name}"] == str(totals[name]), name
