"""Each golden file shows what the engine does now. `make golden` rewrites them."""

from pathlib import Path

import pytest

from support import golden
from support.duck import Both


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("*.golden")), ids=lambda path: path.stem
)
def test_golden_file(path: Path, both: Both, request: pytest.FixtureRequest) -> None:
    both.con.sql("SET threads = 2")  # a plan may depend on it
    recorded = path.read_text(encoding="utf-8")
    current = golden.complete(recorded, both)
    if request.config.getoption("--update-golden"):
        path.write_text(current, encoding="utf-8")
    else:
        assert current == recorded, "If the change is intended, run `make golden`."
