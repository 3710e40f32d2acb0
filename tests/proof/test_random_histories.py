"""Random histories of a table in a folder."""

from functools import partial
from pathlib import Path

import pytest

import nunatak
from support.changes import COPY, MERGE
from support.duck import Duck
from support.history import History
from support.warehouse import age_files


@pytest.mark.parametrize("seed", range(5))
def test_every_step_agrees_with_duckdb(tmp_path: Path, duck: Duck, seed: int):
    connect = partial(nunatak.connect, tmp_path, threads=2)
    History(connect, duck, seed, partial(age_files, tmp_path)).play(steps=30)


@pytest.mark.parametrize(
    ("seed", "start"), list(enumerate([(4, MERGE), (4, COPY), (2, MERGE), (3, MERGE)]))
)
def test_version_4_from_the_start_or_after_an_upgrade(tmp_path: Path, duck: Duck, seed, start):
    connect = partial(nunatak.connect, tmp_path, threads=2, allow_draft_v4=True)
    history = History(connect, duck, seed, partial(age_files, tmp_path), start, latest=4)
    for change in history.insert, history.delete, history.update:
        change()
    history.note_snapshots()
    history.upgrade()
    history.play(steps=25)
