"""Families of functions are imported only as they are needed."""

import subprocess
import sys

from nunatak_sql.functions import resolve
from nunatak_sql.functions.signature import Role

_HAS_ROLE = {
    Role.SCALAR: resolve.is_scalar,
    Role.AGGREGATE: resolve.is_aggregate,
    Role.WINDOW: resolve.is_window,
}


def test_no_family_hides_a_name_of_another():
    hidden = [
        name
        for function in resolve.all_functions()
        for name in (function.name, *function.aliases)
        if not _HAS_ROLE[function.role](name)
    ]
    assert not hidden


def test_an_everyday_query_imports_few_families():
    script = """
import sys, nunatak
nunatak.connect().sql("SELECT i % 2, sum(i) FROM range(9) AS r(i) WHERE i > 1 GROUP BY ALL")
assert "nunatak.execution.functions.arithmetic" in sys.modules
assert not [name for name in sys.modules if name.endswith(".similarity")]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
