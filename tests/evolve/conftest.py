from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest

from support.house import House


@pytest.fixture
def db(tmp_path: Path) -> Iterator[House]:
    with closing(House(tmp_path / "lake")) as house:
        yield house
