"""Random histories of a table behind a REST catalog, on S3."""

import pytest

from nunatak.session.procedures import remove_orphan_files
from support.history import History
from support.lakehouse import lakehouse

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("seaweed_with_iam")]

# The seed also chooses the format version and the mode of changing rows.
SERVERS = {
    1: {"vending": True, "credential": "id:secret", "idempotency": True, "prefix": "a/b"},
    3: {"signing": True, "table_tokens": True, "page_size": 1, "empty_pages": True},
    4: {"endpoints": False, "etags": False, "views": False},
}


@pytest.mark.parametrize("seed", SERVERS)
def test_every_step_agrees_with_duckdb(seaweed_with_iam, duck, monkeypatch, seed):
    for age in ("DEFAULT_AGE_MS", "LEAST_AGE_MS"):  # S3's files cannot be made older
        monkeypatch.setattr(remove_orphan_files, age, -60_000)
    with lakehouse(seaweed_with_iam, **SERVERS[seed]) as house:
        History(house.connect, duck, seed).play(steps=12)
        house.check_files()
        assert house.server.delegation.refused == []
