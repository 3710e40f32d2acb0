"""Random histories of a table in a folder."""

from functools import partial
from pathlib import Path

import pytest

import nunatak
from support.duck import Duck
from support.history import History
from support.warehouse import age_files


@pytest.mark.parametrize("seed", range(5))
def test_every_step_agrees_with_duckdb(tmp_path: Path, duck: Duck, seed: int):
    connect = partial(nunatak.connect, tmp_path, threads=2)
    History(connect, duck, seed, partial(age_files, tmp_path)).play(steps=30)
