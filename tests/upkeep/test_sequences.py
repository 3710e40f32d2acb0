"""Upkeep at random points of a random history."""

import random

import pytest

from support.warehouse import Warehouse

ROWS = "SELECT id, part, note, _row_id FROM t{} ORDER BY id"
UPKEEP = (
    "OPTIMIZE t",
    "OPTIMIZE t WHERE part = 1 ZORDER BY (id, note)",
    "CALL system.rewrite_data_files('t', where => 'id < 25', options => map('rewrite-all', true))",
    "CALL system.rewrite_position_delete_files('t', map('rewrite-all', true))",
    "CALL system.rewrite_manifests('t')",
    "CALL system.expire_snapshots('t', now() + INTERVAL 1 MINUTE, 2)",
    "CALL system.remove_orphan_files('t')",
)


@pytest.mark.parametrize("seed", range(4))
def test_rows_and_tags_read_as_before(house: Warehouse, seed):
    chance, version, tags = random.Random(seed), 2 + seed % 2, {}
    house.create(version, inserts=2)
    for step in range(2, 10):
        if step == 4 and seed >= 2:
            house.con.sql("ALTER TABLE t ADD PARTITION FIELD part")
        house.insert(10 * step, 10 * step + 10)
        change = chance.choice(["DELETE FROM t", f"UPDATE t SET note = '{step}'"])
        house.con.sql(f"{change} WHERE id % 7 = {chance.randrange(7)}")
        before = house.rows(ROWS.format(""))
        if chance.random() < 0.3:
            house.con.sql(f"ALTER TABLE t CREATE TAG v{step}")
            tags[f" VERSION AS OF 'v{step}'"] = before
        house.age_files()
        script = "; ".join(chance.choices(UPKEEP, k=3))
        house.con.sql(chance.choice([script, f"BEGIN; {script}; COMMIT"]))
        assert house.rows(ROWS.format("")) == before, script
    house.check_peers([row[0] for row in before])
    # A new connection, which has nothing cached, must still find every file.
    fresh = Warehouse(house.folder)
    assert {tag: fresh.rows(ROWS.format(tag)) for tag in tags} == tags
    fresh.close()
