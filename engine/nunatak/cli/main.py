"""The `nunatak` command."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

import click

from nunatak.connection import connect
from nunatak.terminal import printable
from nunatak_sql.errors import Error

# What a shell reports for a process that these signals end.
_EXIT_INTERRUPTED = 130
_EXIT_BROKEN_PIPE = 141


class _SqlCommand(click.Command):
    """SQL that begins with a comment would be taken for an option, but not after a space."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [re.sub(r"^(?=--(\s|.*\n))", " ", arg) for arg in args])


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="nunatak")
def main() -> None:
    """SQL on Apache Iceberg tables.

    \b
    Example:
      nunatak sql lake "SELECT count(*) FROM db.events"
    """


@main.command(cls=_SqlCommand)
@click.argument("target", required=False)
@click.argument("text", metavar="[SQL]", required=False)
@click.option("-f", "--file", type=click.File("rb"), help="Read the SQL from this file.")
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["table", "csv", "json", "parquet"]),
    default="table",
    show_default=True,
    help="How to write the result.",
)
@click.option("--catalog", metavar="NAME", help="A configured catalog, in place of TARGET.")
@click.option(
    "-p",
    "--property",
    "pairs",
    metavar="KEY=VALUE",
    multiple=True,
    help="A catalog or storage property, such as warehouse=w. May be repeated.",
)
@click.option(
    "--external-access/--no-external-access",
    "enable_external_access",
    default=True,
    help="Whether SQL may name files and URLs outside the catalog.",
)
@click.option("--read-only", is_flag=True, help="Refuse every write.")
@click.option("--threads", type=int, help="How many threads a query aims to use.")
@click.option("--memory-limit", metavar="SIZE", help="For example, 4GB.")
@click.option("--dialect", metavar="NAME", help="The dialect of queries.  [default: duckdb]")
@click.option("--progress", is_flag=True, help="Show progress on standard error.")
def sql(
    target: str | None,
    text: str | None,
    file: BinaryIO | None,
    format_name: str,
    pairs: Sequence[str],
    **options: Any,
) -> None:
    """Run SQL on the catalog at TARGET, a folder or a URI, and write the last result.

    With neither SQL nor --file, the SQL comes from standard input.

    \b
    Examples:
      nunatak sql lake "CREATE TABLE t AS SELECT * FROM range(10)"
      nunatak sql lake -f report.sql --format csv > report.csv
      nunatak sql --catalog prod "SHOW SCHEMAS"
    """
    if not all("=" in pair for pair in pairs):
        raise click.UsageError("--property takes KEY=VALUE.")
    options["properties"] = properties = dict(pair.split("=", 1) for pair in pairs)
    if options["catalog"] is None and not properties.keys() & {"type", "uri"}:
        if target is None:
            raise click.UsageError("Missing argument 'TARGET'.")
    elif text is None and not re.match(r"[\w+]+://", target or ""):  # the options say where
        target, text = None, target
    script = _read_script(text, file)
    output = sys.stdout.buffer
    if format_name == "parquet" and output.isatty():
        raise click.UsageError("Parquet is binary: redirect it to a file, as in > result.parquet")
    from nunatak.cli.formats import WRITERS

    with _exit_codes(), connect(target, **options) as connection:
        with connection._session.progress():
            outcome = connection._run(script, None)
            outcome.start()
        if outcome.explanation is not None and format_name == "table":
            output.write(printable(f"{outcome.explanation}\n", lines=True).encode())
        elif outcome.is_shown or format_name == "parquet":
            WRITERS[format_name](outcome.reader(), output)
        output.flush()
        if connection._session.in_transaction:
            raise click.ClickException("BEGIN has no COMMIT, so its changes were rolled back.")


def _read_script(text: str | None, file: BinaryIO | None) -> str:
    if text is not None:
        if file is not None:
            raise click.UsageError("Give SQL or --file, not both.")
        return text
    data = b"" if file is None and sys.stdin.isatty() else (file or sys.stdin.buffer).read()
    if file is None and not data:  # most likely TARGET was left out, and the SQL took its place
        raise click.UsageError("After TARGET, give SQL, --file, or a script on standard input.")
    encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        raise click.ClickException(f"The SQL is not UTF-8 text (at byte {error.start}).") from None


@contextmanager
def _exit_codes() -> Iterator[None]:
    try:
        yield
    except Error as error:
        click.echo(printable(f"{type(error).__name__}: {error}", lines=True), err=True)
        sys.exit(1)
    except KeyboardInterrupt:
        click.echo("Interrupted.", err=True)
        sys.exit(_EXIT_INTERRUPTED)
    except OSError as error:
        # Python flushes standard output on exit, which would fail and complain a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(_EXIT_BROKEN_PIPE)
        raise click.ClickException(f"Cannot write the result: {error.strerror or error}.") from None
