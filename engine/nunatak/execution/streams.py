"""Python generators as a DataFusion table. Only a dataset is read lazily, so they pose as one."""

from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa
import pyarrow.dataset

from nunatak.execution.control import Control

Batches = Callable[[], Iterator[pa.RecordBatch]]


class _Scanner:
    def __init__(
        self, schema: pa.Schema, columns: list[str] | None, batches: Batches, control: Control
    ) -> None:
        self._names = schema.names if columns is None else columns
        self._batches = batches
        self._control = control
        self.projected_schema = pa.schema([schema.field(name) for name in self._names])

    def to_batches(self) -> Iterator[pa.RecordBatch]:
        with self._control.callback():
            batches = iter(self._batches())
        while True:
            with self._control.callback():
                batch = next(batches, None)
                if batch is None:
                    return
                batch = batch.select(self._names)
            yield batch


class _Fragment:
    def __init__(self, schema: pa.Schema, batches: Batches, control: Control) -> None:
        self._schema = schema
        self._batches = batches
        self._control = control

    def scanner(self, *_: object, columns: list[str] | None = None, **__: object) -> _Scanner:
        return _Scanner(self._schema, columns, self._batches, self._control)


class StreamDataset(pyarrow.dataset.Dataset):  # type: ignore[misc]
    """One partition for each generator. Filters never arrive, as DataFusion pushes none down."""

    def __init__(self, schema: pa.Schema, partitions: Sequence[Batches], control: Control) -> None:
        self._schema = schema
        self._fragments = [_Fragment(schema, p, control) for p in partitions or [lambda: iter(())]]

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def scanner(self, *_: object, columns: list[str] | None = None, **__: object) -> _Scanner:
        return self._fragments[0].scanner(columns=columns)

    def get_fragments(self, *_: object, **__: object) -> list[_Fragment]:
        return self._fragments
