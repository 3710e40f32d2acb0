"""An interrupt is noticed in each phase of planning."""

import pytest

import nunatak
from nunatak.scan import layouts, snapshot_files
from nunatak.scan.threads import in_threads
from nunatak_sql.bind.context import Context
from nunatak_sql.parse.cursor import Cursor


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (Cursor, "_descend"),
        (Context, "bind"),
        (snapshot_files, "read_manifest"),
        (layouts, "_read_footer"),
    ],
)
def test_planning_goes_no_further(tmp_path, monkeypatch, owner, name):
    with nunatak.connect(tmp_path) as con:
        con.sql("CREATE TABLE t (k BIGINT)")
        for k in range(3):
            con.sql("INSERT INTO t VALUES (?)", [k])
    original, finished = getattr(owner, name), []
    with nunatak.connect(tmp_path) as con:

        def interrupting(*args, **options):
            result = original(*args, **options)
            finished.append(result)
            con.interrupt()
            return result

        with monkeypatch.context() as patch:
            patch.setattr(owner, name, interrupting)
            with pytest.raises(nunatak.QueryInterruptedError):
                con.sql("SELECT sum(k + 1), max(k + 2) FROM t")
        assert len(finished) == 1
        assert con.sql("SELECT sum(k + 1) FROM t")[0][0].as_py() == 6


@pytest.mark.parametrize("threads", [0, 1, 4])
def test_threads_keep_the_order_and_give_the_first_failure(threads):
    assert in_threads(str, range(100), threads) == list(map(str, range(100)))
    with pytest.raises(KeyError, match="50"):
        in_threads(dict.fromkeys(range(50)).__getitem__, range(100), threads)
