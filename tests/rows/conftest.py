from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest

import nunatak
from support.lake import Lake


@pytest.fixture
def lake(tmp_path: Path) -> Iterator[Lake]:
    with closing(Lake(tmp_path / "lake")) as opened:
        yield opened


@pytest.fixture
def con(lake: Lake) -> Iterator[nunatak.Connection]:
    with nunatak.connect(lake.folder, allow_draft_v4=True) as connection:
        yield connection


@pytest.fixture
def rival(lake: Lake) -> Iterator[nunatak.Connection]:
    with nunatak.connect(lake.folder, allow_draft_v4=True) as connection:
        yield connection
