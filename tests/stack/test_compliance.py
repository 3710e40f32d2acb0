"""The public DB-API 2.0 compliance suite."""

import dbapi20
import pytest

from nunatak import dbapi


class TestCompliance(dbapi20.DatabaseAPI20Test):
    driver = dbapi

    @pytest.fixture(autouse=True)
    def folder(self, tmp_path):
        self.connect_args = (tmp_path,)

    # The suite leaves these two for each driver to write.
    def test_nextset(self):
        with self._connect() as con:
            assert not hasattr(con.cursor(), "nextset")

    def test_setoutputsize(self):
        with self._connect() as con:
            cursor = con.cursor()
            cursor.setoutputsize(1, 0)
            assert cursor.execute("SELECT 'not cut'").fetchall() == [("not cut",)]

    def test_non_idempotent_close(self):
        """The suite wants an error, and calls that disputed. Like sqlite3, we allow it."""
        con = self._connect()
        con.close()
        con.close()
        self.assertRaises(dbapi.InterfaceError, con.cursor)
