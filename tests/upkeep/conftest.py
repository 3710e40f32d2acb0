from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest

from support.warehouse import Warehouse


@pytest.fixture
def house(tmp_path: Path) -> Iterator[Warehouse]:
    with closing(Warehouse(tmp_path / "lake")) as opened:
        yield opened


@pytest.fixture
def rival(house: Warehouse) -> Iterator[Warehouse]:
    """Another connection to the same catalog."""
    with closing(Warehouse(house.folder)) as opened:
        yield opened
