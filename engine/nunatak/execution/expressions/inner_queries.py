"""Queries that a Python function runs over the elements of the lists that it is given."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from nunatak.execution.expressions.fragments import Context
from nunatak.execution.expressions.writer import ExpressionWriter
from nunatak.execution.failures import translate
from nunatak_sql import arrow
from nunatak_sql.plan.expressions import Column
from nunatak_sql.types import SqlType


class InnerStage:
    """A stage beside the one being lowered.

    With one partition it sees rows in their order and runs on the thread that asks, so it never
    waits for the pool that its caller blocks.
    """

    def __init__(self, context: Context) -> None:
        self._stage = context.stage.single_threaded()
        self.writer = ExpressionWriter(self._stage)

    def select(
        self, text: str, type: SqlType, columns: Mapping[Column, pa.Array], rest: str = ""
    ) -> pa.Array:
        """One expression, which `writer` wrote, over the columns."""
        stage = self._stage
        stage.control.check()
        name = stage.add_table(pa.table({self.writer.scalar(c): a for c, a in columns.items()}))
        try:
            table = stage.ctx.sql(f"SELECT {text} AS v FROM {name} {rest}").to_arrow_table()
        except BaseException as error:
            raise translate(error, stage) from None
        finally:
            stage.ctx.deregister_table(name)
        return arrow.conform(table[0], arrow.physical_type(type)).combine_chunks()


def off_the_pool(function: Callable[..., pa.Array]) -> Callable[..., pa.Array]:
    """The function on a thread of its own, since DataFusion's threads cannot call DataFusion."""

    def run(*arrays: pa.Array) -> pa.Array:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(function, *arrays).result()

    return run
