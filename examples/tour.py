"""Show each step of tour.sql, and run it with `nunatak sql` on a TPC-DS warehouse."""

import shlex
import subprocess
import sys
from pathlib import Path

import click
from rich.console import Console
from rich.syntax import Syntax


@click.command(help=__doc__)
@click.argument("lake", type=click.Path(exists=True, file_okay=False))
def main(lake: str) -> None:
    nunatak = str(Path(sys.executable).with_name("nunatak"))
    console = Console(highlight=False, markup=False, soft_wrap=True)
    for step in Path(__file__).with_suffix(".sql").read_text().strip().split("\n\n"):
        console.print()
        console.print(Syntax(step, "sql", theme="ansi_dark", word_wrap=True), soft_wrap=False)
        if status := subprocess.call([nunatak, "sql", lake, "--", step]):
            sys.exit(status)
    console.print("\nYour turn:")
    console.print(" ", shlex.join([nunatak, "sql", lake, "FROM tpcds.reason LIMIT 5"]))


if __name__ == "__main__":
    main()
