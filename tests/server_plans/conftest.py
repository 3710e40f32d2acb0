"""One table, read through a catalog that plans its scans and straight from its manifests."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from support.planned import Planned, planned_in


@pytest.fixture
def planned(tmp_path: Path) -> Iterator[Planned]:
    with planned_in(tmp_path) as made:
        yield made
