"""An interrupt is noticed in each phase of planning, and inside a join."""

import sys

import pytest

import nunatak
from nunatak.execution.control import Control
from nunatak.execution.engine import Engine
from nunatak.execution.options import EngineOptions
from nunatak.scan import layouts, snapshot_files
from nunatak.scan.threads import in_threads
from nunatak.storage import Storage
from nunatak_sql.bind.context import Context
from nunatak_sql.parse.cursor import Cursor


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (Cursor, "_descend"),
        (Context, "bind"),
        (snapshot_files, "open_manifest"),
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


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM range(20000) a(x), range(20000) b(y) WHERE x + y < 0",
        "FROM range(20000) a(x) WHERE EXISTS (FROM range(20000) b(y) WHERE x + y < 0)",
        "FROM range(20000) a(x) JOIN range(20000) b(y) ON x % 2 = y % 2 AND x + y < 0",
    ],
)
def test_a_join_that_finds_no_pairs_looks_whether_it_was_stopped(con, monkeypatch, sql):
    original = Control.callback

    def interrupting(control):
        control.stop()
        return original(control)

    monkeypatch.setattr(Control, "callback", interrupting)
    with pytest.raises(nunatak.QueryInterruptedError):
        con.sql(sql)


def test_queries_may_start_at_any_step_of_an_interrupt():
    engine = Engine(EngineOptions(threads=1, memory_limit=2**28), Storage())
    earlier, later = [engine.new_runner("UTC") for _ in range(3)], []

    def as_another_thread(*_):
        later.append(engine.new_runner("UTC"))
        return as_another_thread

    usual = sys.gettrace()
    sys.settrace(as_another_thread)
    try:
        engine.interrupt()
    finally:
        sys.settrace(usual)
    assert later
    assert all(isinstance(each.control.error, nunatak.QueryInterruptedError) for each in earlier)
