"""The `nunatak-tpcds` command."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

import nunatak
from nunatak_tpcds.chart import chart
from nunatak_tpcds.engines import BASELINE, ENGINES, Resources
from nunatak_tpcds.errors import BenchmarkError
from nunatak_tpcds.load import LAYOUTS, WRITERS, load
from nunatak_tpcds.report import report
from nunatak_tpcds.results import Results
from nunatak_tpcds.run import run
from nunatak_tpcds.suites import SUITES
from nunatak_tpcds.warehouse import Warehouse

_UNITS = {"MB": 10**6, "GB": 10**9, "MIB": 2**20, "GIB": 2**30}
_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)
_POSITIVE = click.FloatRange(min=0, min_open=True)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except (BenchmarkError, nunatak.Error, OSError) as error:
            raise click.ClickException(str(error)) from error


def _size(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([MG]I?B)", text.upper())
    if match is None or not float(match[1]):
        raise click.BadParameter(f"{text!r} is not a size such as 4GB or 500MB.")
    return int(float(match[1]) * _UNITS[match[2]])


def _engines(text: str) -> list[str]:
    known = click.Choice(list(ENGINES))
    return list(dict.fromkeys(known.convert(name.strip(), None, None) for name in text.split(",")))


def _choose_queries(queries: Mapping[int, str], choice: str) -> dict[int, str]:
    chosen: dict[int, str] = {}
    for part in choice.split(","):
        match = re.fullmatch(r"(\d+)(?:-(\d+))?", part.strip())
        numbers = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not numbers or any(number not in queries for number in numbers):
            message = f"{part!r} is not a number or range within 1-{max(queries)}."
            raise click.BadParameter(message, param_hint="--queries")
        chosen |= {number: queries[number] for number in numbers}
    return chosen


def _progress() -> Progress:
    console = Console(stderr=True)
    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        refresh_per_second=2,  # drawing competes with the engines for the processor
    )


def _finish(results: Results, by_query: bool) -> None:
    click.echo(report(results, by_query=by_query))
    if faults := {m.query for m in results.measurements if m.is_fault}:
        raise BenchmarkError(f"Wrong or missing answers to queries {sorted(faults)}.")


_target = click.argument("target", type=click.Path(file_okay=False, path_type=Path))
_suite = click.option("--suite", type=click.Choice(list(SUITES)), default="tpcds")
_memory_limit = click.option(
    "--memory-limit", type=_size, default="4GB", metavar="SIZE", help="For each engine."
)
_by_query = click.option("--by-query", is_flag=True, help="Also print each query's time.")


@click.group(cls=_Commands, context_settings={"show_default": True})
def main() -> None:
    """TPC-DS and TPC-H on Iceberg tables: Nunatak's answers and times beside DuckDB's.

    \b
    Examples:
      nunatak-tpcds load bench --scale 1
      nunatak-tpcds run bench
    """


@main.command("load")
@_target
@_suite
@click.option("--scale", type=_POSITIVE, default=1.0, help="1 is about 1 GB of raw data.")
@click.option("--layout", type=click.Choice(LAYOUTS), default="sorted", help="Of facts, by date.")
@click.option("--writer", type=click.Choice(list(WRITERS)), default="nunatak")
@_memory_limit
def load_command(
    target: Path, suite: str, scale: float, layout: str, writer: str, memory_limit: int
) -> None:
    """Generate the tables in the embedded catalog of the folder TARGET.

    \b
    Examples:
      nunatak-tpcds load bench --scale 1
      nunatak-tpcds load bench --suite tpch --scale 0.1
    """
    with _progress() as progress:
        rows = load(
            target,
            SUITES[suite],
            scale=scale,
            layout=layout,
            writer=writer,
            memory_limit=memory_limit,
            progress=progress,
        )
    click.echo(f"Loaded {rows:,} rows into the namespace {suite} of {target}.")


@main.command("run")
@_target
@_suite
@click.option("--queries", metavar="LIST", help="Such as 3,7,40-45.  [default: all]")
@click.option(
    "--engines",
    type=_engines,
    default=f"nunatak,nunatak-uncached,{BASELINE}",
    metavar="LIST",
    help=f"Any of {', '.join(ENGINES)}.",
)
@click.option("--repeat", type=click.IntRange(min=0), default=1, help="Passes after the first.")
@click.option("--threads", type=click.IntRange(min=1), default=os.cpu_count())
@_memory_limit
@click.option("--timeout", type=_POSITIVE, default=300.0, help="Seconds for one query.")
@click.option(
    "--peer-python",
    type=click.Path(exists=True, dir_okay=False, executable=True),
    help="A Python with duckdb and pyarrow, for duckdb-parquet.  [default: this one]",
)
@click.option("--output", type=_FILE, help="Save the results as JSON, for `report`.")
@_by_query
def run_command(
    target: Path,
    suite: str,
    queries: str | None,
    engines: list[str],
    repeat: int,
    threads: int,
    memory_limit: int,
    timeout: float,
    peer_python: str | None,
    output: Path | None,
    by_query: bool,
) -> None:
    """Check and time the queries on the tables in TARGET. A wrong answer is exit status 1.

    \b
    Example:
      nunatak-tpcds run bench --queries 3,7,40-45 --output results.json
    """
    warehouse = Warehouse.open(target, SUITES[suite])
    texts = warehouse.suite.queries()
    if queries is not None:
        texts = _choose_queries(texts, queries)
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="nunatak-tpcds-") as scratch, _progress() as progress:
        resources = Resources(threads, memory_limit, Path(scratch), peer_python or sys.executable)
        results = run(
            warehouse, texts, engines, resources, repeat=repeat, timeout=timeout, progress=progress
        )
    if output:
        results.save(output)
    _finish(results, by_query)


@main.command("report")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--chart", "chart_path", type=_FILE, help="Draw the times by query, as SVG.")
@_by_query
def report_command(file: Path, chart_path: Path | None, by_query: bool) -> None:
    """Print the results that `run --output` saved in FILE.

    \b
    Example:
      nunatak-tpcds report results.json --by-query --chart times.svg
    """
    results = Results.read(file)
    if chart_path:
        chart_path.parent.mkdir(parents=True, exist_ok=True)
        chart_path.write_text(chart(results), encoding="utf-8")
    _finish(results, by_query)
