"""Running the shell's statements and dot commands, and showing what they give."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from rich.console import Console
from rich.text import Text

from nunatak.cli.dot_commands import Display, Quit, Read, perform
from nunatak.cli.formats import WRITERS, write_csv, write_lines
from nunatak.cli.preview import preview
from nunatak.cli.scripts import Entry, Splitter, lines_of
from nunatak.connection import Connection
from nunatak.drawing.wording import count
from nunatak.session.outcome import Outcome
from nunatak.terminal import printable
from nunatak.typed_sql import marked
from nunatak_sql.errors import Error, LimitExceededError, QueryInterruptedError, StorageError

_MAX_NESTED_FILES = 20


class Shell:
    """Results go to standard output, and all else to standard error."""

    def __init__(self, connection: Connection, is_typed: bool, escape_formulas: bool) -> None:
        self.connection = connection
        self.has_quit = False
        self.was_interrupted = False
        self._is_typed = is_typed
        self._escape_formulas = escape_formulas
        # Only a person at a screen gets less than the whole result.
        self._display = Display("box" if is_typed and sys.stdout.isatty() else "table", is_typed)
        self._files: list[str] = []

    @property
    def dialect(self) -> str:
        return self.connection._session.settings.dialect

    def say(self, text: str, style: str = "") -> None:
        Console(stderr=True).print(Text(printable(text, lines=True), style), soft_wrap=True)

    def run(self, lines: Iterable[str]) -> bool:
        """Whether all went well. Nothing runs after a failure, since it may depend on it."""
        self.was_interrupted = self.has_quit = False
        try:
            return self._run_lines(lines)
        except Error as error:
            self.say(str(marked(error, "")), "red")
        except KeyboardInterrupt:
            self.was_interrupted = True
            self.connection.interrupt()
            self.say("Interrupted.", "yellow")
        return False

    def _run_lines(self, lines: Iterable[str]) -> bool:
        for entry in self._entries(lines):
            if self.was_interrupted:  # too late for the statement that it was meant for
                raise KeyboardInterrupt
            if not self._run_entry(entry):
                return False
            if self.has_quit:
                break
        return True

    def _entries(self, lines: Iterable[str]) -> Iterator[Entry]:
        splitter = Splitter(self.dialect)
        for line in lines:
            yield from splitter.feed(line)
            splitter.dialect = self.dialect
        yield from splitter.drain()

    def _run_entry(self, entry: Entry) -> bool:
        try:
            if entry.is_command:
                return self._run_command(entry.text)
            with self._interruptible():
                self._run_statement(entry.text)
            return True
        except QueryInterruptedError:
            raise KeyboardInterrupt from None
        except Error as error:
            sys.stdout.flush()
            shown = marked(error, entry.text)
            self.say(shown.message, "red")
            if place := str(shown)[len(shown.message) + 1 :]:
                self.say(place)
            if self._files or not self._is_typed:
                source = self._files[-1] if self._files else "standard input"
                self.say(f"Stopped at the statement on line {entry.line} of {source}.")
            return False

    def _run_command(self, text: str) -> bool:
        match perform(text, self.connection, self._display):
            case Quit():
                self.has_quit = True
            case Read(path):
                return self._read(path)
            case str(answer) if answer:
                self._write(answer)
        return True

    def _read(self, path: str) -> bool:
        if len(self._files) >= _MAX_NESTED_FILES:
            raise LimitExceededError(f".read is nested more than {_MAX_NESTED_FILES} deep.")
        try:
            file = open(os.path.expanduser(path), "rb")  # noqa: SIM115
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            raise StorageError(f"Cannot read {path}: {reason}.") from None
        self._files.append(path)
        try:
            with file:
                return self._run_lines(lines_of(file))
        finally:
            self._files.pop()

    def _run_statement(self, sql: str) -> None:
        started, display = time.perf_counter(), self._display
        console, picture = Console(), None
        with self.connection._session.progress():
            outcome = self.connection._run(sql, None)
            outcome.start()
            if display.mode == "box" and outcome.has_rows and outcome.explanation is None:
                picture = preview(outcome, display.max_rows, console.width)
        seconds = time.perf_counter() - started
        if picture is not None:
            console.print(picture)
        else:
            with closing(outcome):
                self._show(outcome)
            seconds = time.perf_counter() - started
        if display.timer:
            read, total = outcome.metrics.files_read, outcome.metrics.files_total
            files = f", {read:,} of {count(total, 'file')} read" if total else ""
            self.say(f"{seconds:.3f} s{files}", "dim")

    def _show(self, outcome: Outcome) -> None:
        mode, output = self._display.mode, sys.stdout.buffer
        if outcome.explanation is not None and mode in ("box", "table", "line"):
            self._write(str(outcome.explanation))
        elif not outcome.has_rows:
            if (written := outcome.written) is not None:
                self.say(f"{count(written, 'row')} changed")
        elif mode == "csv":
            write_csv(outcome.reader(), output, self._escape_formulas)
        else:
            (write_lines if mode == "line" else WRITERS[mode])(outcome.reader(), output)
        output.flush()

    def _write(self, text: str) -> None:
        sys.stdout.buffer.write(printable(f"{text}\n", lines=True).encode())
        sys.stdout.buffer.flush()

    @contextmanager
    def _interruptible(self) -> Iterator[None]:
        """The first Ctrl-C asks the statement to stop, and so never tears a commit or an import."""

        def ask(*_: object) -> None:
            self.was_interrupted = True
            signal.signal(signal.SIGINT, signal.default_int_handler)
            stopper.start()

        if not self._is_typed:
            yield
            return
        # On a thread of its own, since this one may hold the locks that it needs.
        stopper = threading.Thread(target=self.connection.interrupt, daemon=True)
        usual = signal.signal(signal.SIGINT, ask)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, usual)
            if stopper.is_alive():  # or it might stop the next statement
                stopper.join()
