"""Generate a table with tpcgen-cli."""

import shutil
import subprocess
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq

from nunatak_tpcds.errors import BenchmarkError, missing_extra
from nunatak_tpcds.suites import Suite

_GENERATOR = "tpcgen-cli"


@dataclass(frozen=True, slots=True)
class GeneratedTable:
    file: pq.ParquetFile
    columns: list[str]

    @property
    def row_count(self) -> int:
        return int(self.file.metadata.num_rows)

    def stream(self, on_rows: Callable[[int], None]) -> pa.RecordBatchReader:
        """The rows under the queries' column names, reporting the size of each batch taken."""
        schema = pa.schema(
            (name, pa.string() if pa.types.is_string_view(field.type) else field.type)
            for name, field in zip(self.columns, self.file.schema_arrow, strict=True)
        )

        def batches() -> Iterator[pa.RecordBatch]:
            for batch in self.file.iter_batches():
                yield batch.rename_columns(self.columns).cast(schema)
                on_rows(batch.num_rows)

        return pa.RecordBatchReader.from_batches(schema, batches())


@contextmanager
def generate(
    suite: Suite, table: str, columns: list[str], scale: float
) -> Iterator[GeneratedTable]:
    """The table in a temporary Parquet file, which lasts as long as the context."""
    with TemporaryDirectory(prefix="nunatak-tpcds-") as folder:
        options = ["--quiet", "-s", str(scale), "--tables", table, "--output-dir", folder]
        command = [_generator_path(), suite.name, "parquet", *options]
        outcome = subprocess.run(command, capture_output=True, text=True, check=False)
        if outcome.returncode:
            raise BenchmarkError(f"{_GENERATOR} failed on {table}: {outcome.stderr.strip()}")
        with pq.ParquetFile(Path(folder, f"{table}.parquet")) as file:
            yield GeneratedTable(file, columns)


def _generator_path() -> str:
    # The environment's own scripts are not on PATH unless it has been activated.
    path = shutil.which(_GENERATOR, path=sysconfig.get_path("scripts")) or shutil.which(_GENERATOR)
    if path is None:
        raise missing_extra(_GENERATOR)
    return path
