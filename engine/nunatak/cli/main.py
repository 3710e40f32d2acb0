"""The `nunatak` command."""

import io
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO

import click

from nunatak.connection import Connection, connect
from nunatak.terminal import printable
from nunatak_sql.errors import Error

# What a shell reports for a process that these signals end.
_EXIT_INTERRUPTED = 130
_EXIT_BROKEN_PIPE = 141


class _SqlCommand(click.Command):
    """SQL that begins with a comment would be taken for an option, but not after a space."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [re.sub(r"^(?=--(\s|.*\n))", " ", arg) for arg in args])


_CONNECTION_OPTIONS = (
    click.option("--catalog", metavar="NAME", help="A configured catalog, in place of TARGET."),
    click.option(
        "-p",
        "--property",
        "pairs",
        metavar="KEY=VALUE",
        multiple=True,
        help="A catalog or storage property, such as warehouse=w. May be repeated.",
    ),
    click.option(
        "--external-access/--no-external-access",
        "enable_external_access",
        default=True,
        help="Whether SQL may name files and URLs outside the catalog.",
    ),
    click.option("--read-only", is_flag=True, help="Refuse every write."),
    click.option("--threads", type=int, help="How many threads a query aims to use."),
    click.option("--memory-limit", metavar="SIZE", help="For example, 4GB."),
    click.option("--dialect", metavar="NAME", help="The dialect of queries.  [default: duckdb]"),
)
_escape_formulas = click.option(
    "--escape-formulas",
    is_flag=True,
    help="In CSV, put ' before text that a spreadsheet would run as a formula.",
)


def _connection_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_CONNECTION_OPTIONS):
        command = option(command)
    return command


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="nunatak")
def main() -> None:
    """SQL on Apache Iceberg tables.

    \b
    Examples:
      nunatak shell lake
      nunatak sql lake "SELECT count(*) FROM db.events"
    """
    if sys.stdin is None:  # closed by whoever started us
        sys.stdin = io.TextIOWrapper(io.BytesIO())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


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
@_escape_formulas
@_connection_options
@click.option("--progress", is_flag=True, help="Show progress on standard error.")
def sql(
    target: str | None,
    text: str | None,
    file: BinaryIO | None,
    format_name: str,
    escape_formulas: bool,
    pairs: Sequence[str],
    **options: Any,
) -> None:
    """Run SQL on the catalog at TARGET, a folder or a URI, and write the last result.

    With neither SQL nor --file, the SQL comes from standard input.

    \b
    Examples:
      nunatak sql lake "CREATE TABLE t AS SELECT * FROM range(10)"
      nunatak sql lake -f report.sql --format csv > report.csv
      echo "FROM t" | nunatak sql lake --format json
      nunatak sql --catalog prod "SHOW SCHEMAS"
    """
    from nunatak.session.targets import names_a_catalog

    if escape_formulas and format_name != "csv":
        raise click.UsageError("--escape-formulas goes with --format csv.")
    options["properties"] = _properties(pairs)
    if not names_a_catalog(options["catalog"], options["properties"]):
        if target is None:
            raise click.UsageError("Missing argument 'TARGET'.")
    elif text is None and not re.match(r"[\w+]+://", target or ""):
        target, text = None, target
    with _exit_codes():
        script = _read_script(text, file)
    output = sys.stdout.buffer
    if format_name == "parquet" and output.isatty():
        raise click.UsageError("Parquet is binary: redirect it to a file, as in > result.parquet")
    from nunatak.cli.formats import WRITERS, write_csv

    with _exit_codes(), connect(target, **options) as connection:
        with _exit_codes(script), ExitStack() as progress:
            progress.enter_context(connection._session.progress())
            outcome = connection._run(script, None)
            outcome.start()
            if output.isatty():  # where the bar and the rows would overwrite each other
                progress.close()
            if outcome.explanation is not None and format_name == "table":
                output.write(printable(f"{outcome.explanation}\n", lines=True).encode())
            elif outcome.is_shown and escape_formulas:
                write_csv(outcome.reader(), output, escape_formulas=True)
            elif outcome.is_shown or format_name == "parquet":
                WRITERS[format_name](outcome.reader(), output)
            output.flush()
        _require_commit(connection)


@main.command()
@click.argument("target", required=False)
@_escape_formulas
@_connection_options
@click.option(
    "--progress/--no-progress", default=None, help="Show progress.  [default: on a terminal]"
)
def shell(target: str | None, escape_formulas: bool, pairs: Sequence[str], **options: Any) -> None:
    """Type SQL for the catalog at TARGET, a folder or a URI. `.help` lists the commands.

    With no TARGET, tables last until the shell ends. If standard input is not a terminal, its
    statements and commands run in order until one fails.

    \b
    Examples:
      nunatak shell lake
      nunatak shell --catalog prod --read-only
      nunatak shell lake < report.sql
    """
    from nunatak.cli.scripts import lines_of
    from nunatak.cli.shell import Shell
    from nunatak.session.targets import is_temporary

    options["properties"] = _properties(pairs)
    is_typed = sys.stdin.isatty()
    if options["progress"] is None:
        options["progress"] = is_typed and sys.stderr.isatty()
    with _exit_codes(), connect(target, **options) as connection:
        runner = Shell(connection, is_typed, escape_formulas)
        if is_typed:
            from nunatak.cli.prompt import converse

            converse(runner, is_temporary(target, options["catalog"], options["properties"]))
        elif not runner.run(lines_of(sys.stdin.buffer)):
            sys.exit(_EXIT_INTERRUPTED if runner.was_interrupted else 1)
        _require_commit(connection)


def _properties(pairs: Sequence[str]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.UsageError("--property takes KEY=VALUE.")
    return dict(pair.split("=", 1) for pair in pairs)


def _require_commit(connection: Connection) -> None:
    if connection._session.in_transaction:
        raise click.ClickException("BEGIN has no COMMIT, so its changes were rolled back.")


def _read_script(text: str | None, file: BinaryIO | None) -> str:
    if text is not None:
        if file is not None:
            raise click.UsageError("Give SQL or --file, not both.")
        return text
    from nunatak.cli.scripts import lines_of

    is_missing = file is None and sys.stdin.isatty()
    script = "" if is_missing else "".join(lines_of(file or sys.stdin.buffer))
    if file is None and not script:  # most likely TARGET was left out, and the SQL took its place
        raise click.UsageError("After TARGET, give SQL, --file, or a script on standard input.")
    return script


@contextmanager
def _exit_codes(script: str = "") -> Iterator[None]:
    try:
        yield
    except Error as error:
        from nunatak.typed_sql import marked

        click.echo(str(marked(error, script)), err=True)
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
