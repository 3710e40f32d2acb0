from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest

from support.lake import Lake


@pytest.fixture
def lake(tmp_path: Path) -> Iterator[Lake]:
    with closing(Lake(tmp_path / "lake")) as opened:
        yield opened
