"""Statements at the limits do not overflow a stack, which would end the process."""

import subprocess
import sys

_PROGRAM = """
import sys
from concurrent.futures import ThreadPoolExecutor

import nunatak
from nunatak_sql import limits

depth = limits.MAX_EXPRESSION_DEPTH - 5
chain = (limits.MAX_PLAN_DEPTH - 10) // 4
statements = [
    "SELECT " + " + ".join(["range"] * depth) + " FROM range(1)",
    "FROM range(1) WHERE " + " AND ".join(f"range * range <> {n}" for n in range(1, 5000)),
    "SELECT 0" + "".join(f" EXCEPT SELECT range + {n} FROM range(1, 2)" for n in range(chain)),
]
with nunatak.connect() as con, ThreadPoolExecutor(1) as other_thread:
    for sql in statements:
        print(other_thread.submit(con.sql, sql).result().num_rows, flush=True)
"""


def test_deepest_statements_on_another_thread() -> None:
    ran = subprocess.run([sys.executable, "-c", _PROGRAM], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout.split()) == (0, ["1"] * 3), ran.stderr[-2000:]
