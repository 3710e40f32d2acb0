"""What a run measured, and its file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from nunatak_tpcds.engines import OTHER_DIALECT
from nunatak_tpcds.errors import BenchmarkError


@dataclass(frozen=True, slots=True)
class Measurement:
    """One execution of one query."""

    engine: str
    query: int
    round: int  # 0 is the first pass in a new process
    seconds: float | None = None  # None if the engine gave no answer
    planning_seconds: float | None = None
    peak_bytes: int = 0
    problem: str | None = None  # why there is no answer, or what is wrong with it

    @property
    def is_fault(self) -> bool:
        """Nunatak must answer, and every answer in DuckDB's dialect must be right."""
        if self.seconds is None:
            return self.engine.startswith("nunatak")
        return self.problem is not None and self.engine != OTHER_DIALECT


@dataclass(frozen=True, slots=True)
class Results:
    tables: str
    machine: str
    threads: int
    memory_limit: int
    versions: dict[str, str]  # by engine
    queries: list[int]
    empty_answers: list[int]
    measurements: list[Measurement] = field(default_factory=list)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n", encoding="utf-8")

    @classmethod
    def read(cls, path: Path) -> "Results":
        try:
            saved = json.loads(path.read_bytes())
            measurements = [Measurement(**fields) for fields in saved["measurements"]]
            return cls(**saved | {"measurements": measurements})
        except (ValueError, KeyError, TypeError) as error:
            raise BenchmarkError(f"{path} is not a file of `nunatak-tpcds run`: {error}") from error
