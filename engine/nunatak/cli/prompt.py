"""The shell at a terminal: editing, colours, completion and leaving."""

import asyncio
import sys
from collections.abc import AsyncGenerator, Callable, Iterator
from importlib.metadata import version

from prompt_toolkit import PromptSession, completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import has_focus
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.formatted_text.utils import split_lines
from prompt_toolkit.history import History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import Lexer
from prompt_toolkit.output import create_output
from prompt_toolkit.styles import Style

from nunatak.cli.dot_commands import COMMANDS, MODES
from nunatak.cli.history import PrivateHistory
from nunatak.cli.scripts import is_finished
from nunatak.cli.shell import Shell
from nunatak.completion import KNOWN_KEYWORDS, Completer, in_background
from nunatak.terminal import printable
from nunatak.typed_sql import pieces
from nunatak_sql.errors import Error

_CATALOG_WAIT_SECONDS = 3.0  # for the menu alone: typing goes on meanwhile
_STYLE = Style.from_dict(
    {
        "prompt": "bold",
        "transaction": "bold ansiyellow",
        "continuation": "ansibrightblack",
        "sql.keyword": "bold ansiblue",
        "sql.string": "ansigreen",
        "sql.number": "ansimagenta",
        "sql.quoted": "ansicyan",
        "sql.comment": "italic ansibrightblack",
    }
)


def converse(shell: Shell, is_temporary: bool) -> None:
    """Until the user leaves. Leaving an open transaction takes two tries in a row."""
    session = shell.connection._session
    shell.say(f"Nunatak {version('nunatak')}. End statements with ; and type .help for more.")
    if is_temporary:
        shell.say("Tables last until you leave. To keep them, run: nunatak shell FOLDER", "dim")
    completer = Completer(shell.connection)
    prompt: PromptSession[str] = PromptSession(
        multiline=True,
        prompt_continuation=lambda width, _, wraps: [
            ("class:continuation", ("" if wraps else "...> ").rjust(width))
        ],
        lexer=_Colours(),
        style=_STYLE,
        completer=_Menu(completer),
        complete_while_typing=False,
        history=_history(shell),
        key_bindings=_keys(shell),
        enable_suspend=True,
        reserve_space_for_menu=6,
        output=create_output(sys.stdout if sys.stdout.isatty() else sys.stderr),
    )
    is_warned = False
    while True:
        mark = "*" if session.in_transaction else ""
        label = [("class:prompt", "nunatak"), ("class:transaction", mark), ("class:prompt", "> ")]
        try:
            text = prompt.prompt([*label])
            shell.run(f"{line}\n" for line in text.split("\n"))
            completer.forget()
            is_leaving = shell.has_quit
        except KeyboardInterrupt:
            is_leaving = False
        except EOFError:
            is_leaving = True
        if is_leaving and (is_warned or not session.in_transaction):
            return
        if is_warned := is_leaving:
            shell.say("A transaction is open. COMMIT it, or leave again to roll it back.", "yellow")


def _history(shell: Shell) -> History:
    try:
        return PrivateHistory()
    except OSError as error:
        shell.say(f"History is not saved: {error.filename}: {error.strerror}.", "yellow")
        return InMemoryHistory()


def _keys(shell: Shell) -> KeyBindings:
    keys, is_editing = KeyBindings(), has_focus("DEFAULT_BUFFER")

    @keys.add("enter", filter=is_editing)
    def run_or_go_on(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state and buffer.complete_state.current_completion:
            buffer.complete_state = None
            return
        try:
            is_ready = is_finished(buffer.document.lines, shell.dialect)
        except Error:  # which running it will report
            is_ready = True
        if is_ready:
            buffer.validate_and_handle()
        else:
            buffer.newline(copy_margin=False)

    @keys.add("escape", "enter", filter=is_editing)
    def break_line(event: KeyPressEvent) -> None:
        event.current_buffer.newline(copy_margin=False)

    @keys.add("tab", filter=is_editing)
    def complete_or_indent(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        before = buffer.document.text_before_cursor
        last = [*pieces(before)][-1:]
        if last and last[0].kind in ("string", "comment"):
            buffer.insert_text("\t")
        elif not buffer.document.current_line_before_cursor.strip():
            buffer.insert_text("    ")
        elif buffer.complete_state:
            buffer.complete_next()
        else:
            buffer.start_completion(insert_common_part=True)

    return keys


class _Colours(Lexer):
    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        styled: StyleAndTextTuples = []
        for piece in pieces(document.text):
            kind = "keyword" if piece.text.upper() in KNOWN_KEYWORDS else piece.kind
            styled.append((f"class:sql.{kind}", piece.text))
        lines = list(split_lines(styled))
        return lambda number: lines[number] if number < len(lines) else []


class _Menu(completion.Completer):
    def __init__(self, completer: Completer) -> None:
        self._completer = completer

    def get_completions(
        self, document: Document, complete_event: completion.CompleteEvent
    ) -> Iterator[completion.Completion]:
        text, cursor = document.text, document.cursor_position
        if text.startswith("."):
            command, space, typed = document.text_before_cursor.partition(" ")
            if command == ".read" and space:
                paths = completion.PathCompleter(expanduser=True)
                yield from paths.get_completions(Document(typed), complete_event)
                return
            if not space or command not in (".schema", ".history", ".health"):
                choices = {".mode": MODES, ".timer": ("on", "off")}.get(command, ())
                words, typed = (choices, typed) if space else (tuple(COMMANDS), command)
                for word in words:
                    if word.startswith(typed):
                        yield completion.Completion(word, -len(typed))
                return
            text = "FROM".ljust(len(command)) + text[len(command) :]
        for one in self._completer.complete(text, cursor, _CATALOG_WAIT_SECONDS):
            note = printable(one.detail.lower()[:30] or one.kind)
            yield completion.Completion(one.text, one.start - cursor, display_meta=note)

    async def get_completions_async(
        self, document: Document, complete_event: completion.CompleteEvent
    ) -> AsyncGenerator[completion.Completion, None]:
        # The library's own threads would make Enter wait for a slow catalog.
        found = in_background(lambda: list(self.get_completions(document, complete_event)))
        for one in await asyncio.wrap_future(found):
            yield one
