"""The report's figures, and its verdict."""

from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner, Result

from nunatak_tpcds.cli import main
from nunatak_tpcds.results import Measurement, Results

BASELINE = [
    Measurement("duckdb-iceberg", 1, 1, seconds=2.0),
    Measurement("duckdb-iceberg", 2, 1, seconds=8.0),
]


def report(folder: Path, measurements: list[Measurement], *options: str) -> Result:
    versions = {m.engine: "1.0" for m in measurements + BASELINE}
    results = Results(
        "<Tables>", "A machine", 2, 10**9, versions, [1, 2], [2], measurements + BASELINE
    )
    results.save(folder / "results.json")
    return CliRunner().invoke(main, ["report", str(folder / "results.json"), *options])


def summary(result: Result, engine: str) -> list[str]:
    line = next(line for line in result.output.splitlines() if line.startswith(f"| {engine} "))
    return [cell.strip() for cell in line.strip("|").split("|")][1:]


def test_figures_come_from_each_querys_median(tmp_path: Path) -> None:
    times = [(1, 1, 4.0), (1, 2, 9.0), (1, 3, 3.0), (2, 1, 1.0)]
    ours = [
        Measurement("nunatak", *time, planning_seconds=0.25, peak_bytes=10**9) for time in times
    ]
    result = report(tmp_path, ours, "--chart", str(tmp_path / "chart.svg"))
    assert result.exit_code == 0
    expected = ["warm", "2/2", "5.00", "0.50", "2000", "0.50", "2.00 (q1)", "0.50", "1.00"]
    assert summary(result, "nunatak") == expected
    assert "1 of 2 answers are empty: 2." in result.output
    tooltips = [
        title.text for title in ElementTree.parse(tmp_path / "chart.svg").findall(".//{*}title")
    ]
    assert len(tooltips) == 4
    assert "nunatak, query 1: 4000 ms" in tooltips


def test_an_unanswered_query_does_not_flatter_the_ratio(tmp_path: Path) -> None:
    peer = [Measurement("datafusion", 1, 1, 2.0), Measurement("datafusion", 2, 1, problem="no")]
    result = report(tmp_path, peer)
    assert summary(result, "datafusion")[1:4] == ["1/2", "2.00 (1 answered)", "1.00"]


@pytest.mark.parametrize(
    ("engine", "seconds", "verdict", "status"),
    [
        ("nunatak", 1.0, "WRONG", 1),
        ("nunatak-uncached", None, "failed", 1),
        ("duckdb-parquet", 1.0, "WRONG", 1),
        ("duckdb-parquet", None, "failed", 0),
        ("datafusion", 1.0, "differs", 0),
    ],
)
def test_exit_status(
    tmp_path: Path, engine: str, seconds: float | None, verdict: str, status: int
) -> None:
    result = report(tmp_path, [Measurement(engine, 1, 1, seconds, problem="the reason")])
    assert f"{engine}, query 1, {verdict}: the reason" in result.output
    assert result.exit_code == status


@pytest.mark.parametrize("content", ["", "[]", "{}", '{"measurements": [{"x": 1}]}'])
def test_another_kind_of_file_is_refused(tmp_path: Path, content: str) -> None:
    (tmp_path / "other.json").write_text(content)
    result = CliRunner().invoke(main, ["report", str(tmp_path / "other.json")])
    assert result.exit_code == 1
    assert "other.json is not a file of `nunatak-tpcds run`" in result.output


def test_an_engine_that_answered_nothing_is_still_shown(tmp_path: Path) -> None:
    failures = [Measurement("nunatak", query, 0, problem="the reason") for query in (1, 2)]
    path = tmp_path / "new" / "chart.svg"
    result = report(tmp_path, failures, "--by-query", "--chart", str(path))
    assert "nunatak ms" in result.output
    assert "nunatak" in path.read_text()
