"""Tasks' results, which stay in the cluster until the driver asks for them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

import pyarrow as pa

from nunatak.cluster.backend import Ref
from nunatak.cluster.pieces import Runs
from nunatak.cluster.tasks import Report
from nunatak.execution.held import Findings, HeldTable
from nunatak.scan.key_sets import KeySet
from nunatak_sql.plan.expressions import Column
from nunatak_sql.tables import ColumnStatistics, TableColumn


class SpreadTable(HeldTable):
    """A held stage that is too large for the driver, which knows only its size and bounds.

    If a local step does read `rows`, `fetch` brings them.
    """

    def __init__(
        self,
        name: str,
        columns: Sequence[Column],
        outputs: Sequence[tuple[Report, Ref]],
        domains: Sequence[float | None],
        runs: Runs,
        fetch: Callable[[], HeldTable],
    ) -> None:
        self.name = name
        self.columns = [TableColumn(column.name, column.type) for column in columns]
        self.pieces = [ref for _, ref in outputs]
        self.runs = runs
        self._reports = [report for report, _ in outputs]
        self._domains = domains
        self._fetch = fetch
        self.findings = Findings(sum(report.rows for report in self._reports))
        self._keys = {}

    @cached_property
    def rows(self) -> pa.Table:
        return self._fetch().rows

    def max_rows(self) -> int:
        return self.findings.rows

    def release(self) -> None:
        for name in ("rows", "pieces", "_fetch"):
            vars(self).pop(name, None)

    def _gather_keys(self, position: int) -> KeySet | None:
        return None

    def _measure(self, position: int) -> ColumnStatistics:
        each = [report.statistics[position] for report in self._reports]
        lower = min((known.lower for known in each if known.lower is not None), default=None)
        upper = max((known.upper for known in each if known.upper is not None), default=None)
        shares = zip(each, self._reports, strict=True)
        nulls = sum(round((known.null_fraction or 0) * report.rows) for known, report in shares)
        return self._statistics(position, lower, upper, nulls)
