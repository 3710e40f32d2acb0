"""What was typed in earlier shells, in a file that only its owner reads."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from prompt_toolkit.history import FileHistory

from nunatak_sql.redaction import redact

_RECALLED = 10_000


class PrivateHistory(FileHistory):
    """Secrets stay out of the file. Until the shell ends, the arrow keys still recall them."""

    def __init__(self) -> None:
        """Raises OSError if the file cannot be written."""
        super().__init__(os.path.expanduser(os.getenv("NUNATAK_HISTORY") or "~/.nunatak_history"))
        self._make_private()

    def load_history_strings(self) -> Iterable[str]:
        with suppress(OSError):
            return list(islice(super().load_history_strings(), _RECALLED))
        return []

    def store_string(self, string: str) -> None:
        with suppress(OSError, UnicodeError):  # a full disk is no reason to refuse the statement
            self._make_private()  # it may have been removed meanwhile
            super().store_string(redact(string))

    def _make_private(self) -> None:
        descriptor = os.open(self.filename, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        try:
            if stat.S_ISREG(os.fstat(descriptor).st_mode):  # as /dev/null is not
                os.chmod(self.filename, 0o600)
        finally:
            os.close(descriptor)
