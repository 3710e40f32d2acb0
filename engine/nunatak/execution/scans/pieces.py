"""Pieces of SQL that scans of every kind of table share."""

import pyarrow as pa

from nunatak.execution.expressions.writer import ExpressionWriter
from nunatak.execution.stage import Stage
from nunatak_sql.arrow import physical_type
from nunatak_sql.plan.expressions import TRUE, Expr
from nunatak_sql.plan.nodes import Scan


def no_rows(scan: Scan, stage: Stage) -> str:
    schema = schema_of(scan)
    return f"SELECT {', '.join(schema.names)} FROM {stage.add_table(schema.empty_table())}"


def schema_of(scan: Scan) -> pa.Schema:
    fields = [(f"c{column.id}", physical_type(column.type)) for column in scan.columns]
    return pa.schema(fields or [("nothing", pa.null())])


def filtered(stage: Stage, sql: str, condition: Expr) -> str:
    if condition == TRUE:
        return sql
    return f"SELECT * FROM ({sql}) WHERE {ExpressionWriter(stage).scalar(condition)}"
