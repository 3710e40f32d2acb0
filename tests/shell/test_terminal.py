"""`nunatak shell` on a pseudo-terminal."""

import os
import re
import select
import subprocess
import sys

import pytest

import nunatak

START = """
import fcntl, signal, termios
fcntl.ioctl(0, termios.TIOCSCTTY, 0)
signal.signal(signal.SIGINT, signal.default_int_handler)
from nunatak.cli.main import main
{}
main()
"""
SILENT_CATALOG = """
import threading
from nunatak.session import browsing
browsing.members = lambda *_: print("asked", flush=True) or threading.Event().wait()
"""
ESCAPE = re.compile(r"\x1b\[[?\d;]*[a-zA-Z]")
READY = r"\x1b\[\?2004h"  # each prompt turns bracketed paste on


class Terminal:
    def __init__(self, folder, setup):
        self.screen, theirs = os.openpty()
        settings = {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1", "NUNATAK_HISTORY": "history"}
        self.process = subprocess.Popen(
            [sys.executable, "-c", START.format(setup), "shell", "lake"],
            cwd=folder,
            env={**os.environ, **settings},
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
        )
        os.close(theirs)
        self.unread = b""

    def type(self, keys, until=READY + r".*?nunatak.*?>"):
        """What is shown up to the next prompt, without the terminal's codes."""
        os.write(self.screen, keys.encode())
        while not (found := re.search(until.encode(), self.unread, re.DOTALL)):
            assert select.select([self.screen], [], [], 60)[0], self.unread
            self.unread += os.read(self.screen, 65536)
        shown, self.unread = self.unread[: found.end()], self.unread[found.end() :]
        return ESCAPE.sub("", shown.decode())

    def leave(self, keys):
        os.write(self.screen, keys.encode())
        return self.process.wait(60)


@pytest.fixture
def start(tmp_path):
    started = []

    def one(setup=""):
        started.append(Terminal(tmp_path, setup))
        started[-1].type("")
        return started[-1]

    yield one
    for terminal in started:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.screen)


def test_a_sitting(start, tmp_path):
    terminal = start()
    assert "1 row changed" in terminal.type("CREATE TABLE trips AS SELECT 'a;\rb' AS note;\r")
    terminal.type("FROM tri\t", until="ps")
    assert re.search(r"│ a;\\nb +│.*1 row.*\d\.\d{3} s", terminal.type(";\r"), re.DOTALL)
    terminal.type("DROP TABLE trips", until="trips")
    terminal.type("\x03")
    terminal.type("SELECT sum(range % 7) FROM range(1000000000000000); DROP TABLE trips;\r", "━")
    assert "Interrupted." in terminal.type("\x03")
    assert "ParseError" in terminal.type("ATTACH 'x' AS c (TOKEN 'hunter2') oops;\r")
    assert terminal.type("BEGIN; DELETE FROM trips;\r").endswith("nunatak*>")
    assert "transaction is open" in terminal.type("\x04")
    terminal.type("SELECT 1;\r")
    assert "transaction is open" in terminal.type(".quit\r")
    terminal.type("\x04", until="rolled back")
    assert terminal.process.wait(60) == 1
    with nunatak.connect(tmp_path / "lake") as con:
        assert con.sql("FROM trips").to_pylist() == [{"note": "a;\nb"}]
    history = tmp_path / "history"
    assert history.stat().st_mode & 0o777 == 0o600
    assert "TOKEN '***'" in history.read_text()
    assert "hunter2" not in history.read_text()


def test_history_returns_and_a_silent_catalog_holds_nothing_up(start, tmp_path):
    (tmp_path / "history").write_text("+SELECT 6 * 7;\n")
    terminal = start(SILENT_CATALOG)
    terminal.type("\x1b[A", until="SELECT")
    assert "42 │" in terminal.type("\r")
    terminal.type("FROM ra\t", until="asked")
    assert "2 rows" in terminal.type("nge(2);\r")
    assert terminal.leave("\x04") == 0
