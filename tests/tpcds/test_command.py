"""`nunatak-tpcds load` and `run`, from generated data to checked answers."""

import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from nunatak_tpcds import duck
from nunatak_tpcds.cli import main
from nunatak_tpcds.engines import ENGINES
from nunatak_tpcds.generate import generate
from nunatak_tpcds.results import Results
from nunatak_tpcds.suites import TPCH
from nunatak_tpcds.warehouse import Warehouse

TOUR = Path(__file__).parents[2] / "examples/tour.py"
SMALL_TPCH = ("--suite", "tpch", "--scale", "0.01")


def command(*arguments: object, status: int = 0) -> str:
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def right_answers(lake: Path, *options: object) -> Results:
    command("run", lake, "--threads", 2, "--output", lake / "results.json", *options)
    return Results.read(lake / "results.json")


@pytest.fixture(scope="module")
def tpch(tmp_path_factory: pytest.TempPathFactory) -> Path:
    lake = tmp_path_factory.mktemp("tpch") / "it's a lake"
    command("load", lake, *SMALL_TPCH)
    return lake


@pytest.mark.slow
def test_all_of_tpcds_is_right_and_the_tour_runs(tmp_path: Path) -> None:
    command("load", tmp_path, "--scale", 1)
    results = right_answers(tmp_path, "--engines", "nunatak", "--repeat", 0)
    assert [m.query for m in results.measurements if m.problem is None] == list(range(1, 100))
    assert results.empty_answers == []
    tour = subprocess.run([sys.executable, TOUR, tmp_path], capture_output=True, text=True)
    assert tour.returncode == 0, tour.stderr


@pytest.mark.parametrize("writer", ["nunatak", "pyiceberg"])
def test_all_of_tpch_is_right(tmp_path: Path, writer: str) -> None:
    command("load", tmp_path, "--suite", "tpch", "--scale", 0.05, "--writer", writer)
    results = right_answers(tmp_path, "--suite", "tpch", "--engines", "nunatak", "--repeat", 0)
    assert [m.query for m in results.measurements if m.problem is None] == list(range(1, 23))
    assert results.empty_answers == []
    assert results.tables == f"TPC-H scale 0.05, facts sorted by date, written by {writer}"


def test_every_engine_takes_its_turn(tpch: Path) -> None:
    options = ("--suite", "tpch", "--queries", "3,6", "--engines", ",".join(ENGINES))
    measurements = right_answers(tpch, *options).measurements
    turns = [(m.round, m.query) for m in measurements if m.problem is None]
    assert turns == [(round_, query) for round_ in (0, 1) for query in (3, 6) for _ in ENGINES]
    assert all(m.peak_bytes > 0 for m in measurements)
    assert all(bool(m.planning_seconds) == m.engine.startswith("nunatak") for m in measurements)


def test_a_table_holds_the_generated_rows_in_date_order(tpch: Path) -> None:
    with (
        generate(TPCH, "orders", TPCH.columns()["orders"], 0.01) as source,
        duck.connect(duck.ICEBERG_EXTENSIONS) as reader,
    ):
        generated = source.stream(lambda _: None).read_all()
        location = Warehouse.open(tpch, TPCH).metadata["orders"]
        stored = reader.execute("FROM iceberg_scan(?)", [location]).to_arrow_table()
    assert stored.sort_by("o_orderkey").to_pylist() == generated.to_pylist()
    assert stored["o_orderdate"].to_pylist() == sorted(generated["o_orderdate"].to_pylist())


@pytest.mark.slow
@pytest.mark.parametrize("writer", ["nunatak", "pyiceberg"])
def test_the_partitioned_layout_has_a_file_for_each_date(tmp_path: Path, writer: str) -> None:
    options = ("--suite", "tpch", "--scale", 0.0001, "--layout", "partitioned")
    command("load", tmp_path, *options, "--writer", writer)
    files = Warehouse.open(tmp_path, TPCH).data_files()["orders"]
    with duck.connect() as reader:
        dates = reader.execute(
            "SELECT list(DISTINCT o_orderdate) FROM read_parquet(?) GROUP BY filename",
            [list(map(str, files))],
        ).fetchall()
    assert len({date for ([date],) in dates}) == len(files) > 100


def test_loading_twice_is_refused(tpch: Path) -> None:
    assert "already has the table tpch.customer" in command("load", tpch, *SMALL_TPCH, status=1)


def test_running_before_loading_says_what_to_do(tmp_path: Path) -> None:
    assert "nunatak-tpcds load --suite tpcds" in command("run", tmp_path, status=1)


@pytest.mark.parametrize(
    "option", ["--queries=23", "--queries=5-2", "--queries=x", "--engines=x", "--memory-limit=4"]
)
def test_a_bad_option_is_named(tpch: Path, option: str) -> None:
    output = command("run", tpch, "--suite", "tpch", option, status=2)
    assert option.partition("=")[0] in output.splitlines()[-1]


@pytest.mark.parametrize("module", ["duckdb", "duckdb_extension_tpcds", "sqlalchemy"])
def test_a_missing_extra_is_named(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, module: str
) -> None:
    monkeypatch.setitem(sys.modules, module, None)
    output = command("load", tmp_path, "--writer", "pyiceberg", status=1)
    assert f"{module} is not installed" in output
    assert "`tpcds` extra" in output
