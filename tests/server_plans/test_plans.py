"""Scans through the plan routes."""

import random
from pathlib import Path
from typing import Any

import pytest
from pyiceberg.catalog.rest import RestCatalog

import nunatak
from nunatak.catalog.rest import planning
from support.handmade import Handmade, column, identity, rows_of
from support.planned import Planned, planned_in
from support.rest_server.planning import links
from support.warehouse import age_files

CREATE = "CREATE TABLE t (id INT, part INT) PARTITIONED BY (part)"
FILL = "INSERT INTO t SELECT range, range % 8 FROM range(40)"


def with_deletes(planned: Planned, version: int) -> None:
    properties = f"'format-version' = '{version}', 'write.delete.mode' = 'merge-on-read'"
    planned.make(f"{CREATE} TBLPROPERTIES ({properties})", FILL, "DELETE FROM t WHERE id % 3 = 0")


def test_queries_need_no_manifest(planned: Planned, tmp_path: Path) -> None:
    with_deletes(planned, 2)
    first = planned.own.sql("SELECT snapshot_id FROM t.history ORDER BY made_current_at")[0][0]
    planned.planning.withhold_manifests(tmp_path)
    assert planned.rows("SELECT count(*), min(id), max(id) FROM t") == [(26, 1, 38)]
    assert planned.rows(f"SELECT count(*) FROM t VERSION AS OF {first}") == [(40,)]
    assert planned.rows("SELECT count(*) FROM t a JOIN t b ON a.id = b.part") == [(17,)]
    assert planned.rows("SELECT count(*) FROM t.snapshots") == [(2,)]
    explained = str(planned.con.explain("FROM t WHERE part = 1"))
    assert "planned by the catalog, files: 1/8" in explained
    for sql in ("FROM t.files", "DELETE FROM t", "INSERT INTO t VALUES (1, 1)", "OPTIMIZE t"):
        with pytest.raises(nunatak.StorageError, match="catalog plans scans itself"):
            planned.rows(sql)
    age_files(tmp_path)
    with pytest.raises(nunatak.StorageError, match="avro"):
        planned.rows("CALL system.remove_orphan_files('t')")
    assert planned.rows("SELECT count(id) FROM t") == [(26,)]


def test_changes_work_where_manifests_can_be_read(planned: Planned) -> None:
    planned.make(CREATE, FILL)
    for sql in ("BEGIN", "DELETE FROM t WHERE id < 10", "INSERT INTO t VALUES (99, 0)"):
        planned.rows(sql)
    assert planned.rows("SELECT count(*) FROM t") == [(31,)]
    planned.rows("COMMIT")
    assert not planned.planning.submitted
    assert planned.rows("SELECT count(*) FROM t") == [(31,)]
    assert planned.planning.submitted


@pytest.mark.parametrize("version", [2, 3])
def test_polls_and_nested_tasks(planned: Planned, version: int) -> None:
    with_deletes(planned, version)
    planned.planning.polls, planned.planning.page = 2, 1
    assert len(planned.check("SELECT *, _file, _pos, _partition, _row_id FROM t")) == 26
    assert len(planned.sent("/tasks")) == 7
    assert not planned.planning.cancelled


def test_the_request(planned: Planned) -> None:
    planned.make(CREATE, FILL)
    planned.check("SELECT id FROM t WHERE id = 3")
    [request] = planned.planning.submitted
    assert request["select"] == ["id"]
    assert request["filter"] == {"type": "eq", "term": "id", "value": 3}


def test_columns_that_swapped_names(planned: Planned) -> None:
    swap = [f"ALTER TABLE t RENAME COLUMN {a} TO {b}" for a, b in ("ax", "ba", "xb")]
    planned.make("CREATE TABLE t AS SELECT 1 AS a, 2 AS b", *swap, "ALTER TABLE t ADD COLUMN c INT")
    assert planned.check("FROM t WHERE a = 2 AND c IS NULL") == [(1, 2, None)]


def test_partition_values_of_every_type(planned: Planned) -> None:
    planned.make(
        "CREATE TABLE t (a DATE, b TIMESTAMP, c DECIMAL(4,2), d DOUBLE, e VARCHAR, f BLOB, g DATE) "
        "PARTITIONED BY (a, day(b), c, d, e, f, month(g))",
        "INSERT INTO t VALUES ('1960-01-02', '2020-01-01', -1.5, 'NaN', 'x/y', 'z', '2020-02-02'), "
        "(NULL, NULL, NULL, NULL, NULL, NULL, NULL)",
    )
    assert len(planned.check("SELECT _partition FROM t")) == 2


@pytest.mark.parametrize("seed", range(4))
def test_just_the_equality_deletes_that_are_referred_to(
    planned: Planned, tmp_path: Path, seed: int
) -> None:
    rng = random.Random(seed)
    table = Handmade(tmp_path / "t", column(1, "id", "long"), column(2, "part", "long"),
                     partition_by=[identity(2, "part")])  # fmt: skip
    for number in range(8):
        rows = rows_of(id=(1, list(range(6))), part=(2, [number % 2] * 6))
        table.add(rows, partition=(number % 2,), sequence_number=number)
    for id in range(5):
        where = {"partition": rng.choice([(), (0,), (1,)]), "sequence_number": rng.randint(1, 9)}
        table.delete_equal(rows_of(id=(1, [id])), [1], **where)
    planned.adopt(table.commit())
    planned.planning.page = 3
    planned.check("SELECT _file, id FROM t")

    expected = []

    def refer_at_random(answer: dict[str, Any]) -> None:
        ids = [int(Path(each["file-path"]).stem) - 8 for each in answer["delete-files"]]
        for task in answer["file-scan-tasks"]:
            chosen = [at for at in range(len(ids)) if rng.random() < 0.5]
            task["delete-file-references"] = chosen
            left = set(range(6)) - {ids[at] for at in chosen}
            expected.extend((task["data-file"]["file-path"], id) for id in left)

    planned.planning.edit = refer_at_random
    assert sorted(planned.rows("SELECT _file, id FROM t")) == sorted(expected)


def test_sequence_numbers_are_not_guessed(planned: Planned) -> None:
    with_deletes(planned, 3)
    with pytest.raises(nunatak.NotSupportedError, match="sequence numbers"):
        planned.rows("SELECT _last_updated_sequence_number FROM t")
    planned.planning.edit = lambda a: a["file-scan-tasks"][0]["data-file"].pop("first-row-id")
    with pytest.raises(nunatak.NotSupportedError, match="first row ids"):
        planned.rows("SELECT _row_id FROM t")


def test_a_limit_cancels_the_rest(planned: Planned) -> None:
    planned.make(CREATE, FILL)
    planned.planning.page = 1
    assert len(planned.rows("FROM t LIMIT 2")) == 2
    assert not planned.sent("/tasks")
    assert len(planned.planning.cancelled) == 1


def test_waiting_ends(planned: Planned, monkeypatch: pytest.MonkeyPatch) -> None:
    planned.make(CREATE, FILL)
    planned.planning.polls = 10**9
    planned.planning.edit = lambda _: planned.con.interrupt()
    with pytest.raises(nunatak.QueryInterruptedError):
        planned.rows("FROM t")
    planned.planning.edit = id
    monkeypatch.setattr(planning, "MOST_SECONDS", 0)
    with pytest.raises(nunatak.OperationalError, match="within 0 seconds"):
        planned.rows("FROM t")
    assert len(planned.planning.cancelled) == 2


def first_file(answer: dict[str, Any]) -> dict[str, Any]:
    return answer["file-scan-tasks"][0]["data-file"]


SPOILED = [
    (lambda a: a.update(status="failed", error={"message": "too big"}), "too big"),
    (lambda a: a.update(status="cancelled"), "cancelled"),
    (lambda a: a.update(status="odd"), "malformed"),
    (lambda a: a.update({"status": "submitted", "plan-id": None}), "malformed"),
    (lambda a: a.update({"plan-tasks": ["gone"]}), "No such plan task"),
    (lambda a: a.update({"plan-tasks": "text"}), "malformed"),
    (lambda a: a.update({"delete-files": []}), "was not sent"),
    (lambda a: a["file-scan-tasks"][0].update({"delete-file-references": [-1]}), "was not sent"),
    (lambda a: a["file-scan-tasks"][0].update({"delete-file-references": [0, 1]}), "two deletion"),
    (lambda a: a["file-scan-tasks"][0].update({"delete-file-references": [1]}), "another file"),
    (lambda a: first_file(a).update({"spec-id": 9}), "partition spec"),
    (lambda a: first_file(a).update(partition=[]), "do not fit"),
    (lambda a: first_file(a).update({"key-metadata": "00"}), "encrypted"),
    (lambda a: first_file(a).pop("record-count"), "record-count"),
]


def test_failed_and_malformed_plans(planned: Planned) -> None:
    with_deletes(planned, 3)
    for planned.planning.edit, message in SPOILED:
        with pytest.raises(nunatak.DatabaseError, match=message) as caught:
            planned.rows("FROM t")
        assert not isinstance(caught.value, nunatak.InternalError)


def test_an_unknown_mode_is_refused(planned: Planned) -> None:
    planned.make(CREATE)
    planned.server.features.table_config = {"scan-planning-mode": "both"}
    with pytest.raises(nunatak.NotSupportedError, match="scan-planning-mode"):
        planned.rows("FROM t")


@pytest.mark.parametrize("version", [2, 3])
def test_pre_signed_urls(planned: Planned, version: int) -> None:
    with_deletes(planned, version)
    with links() as web:
        planned.planning.sign = web.sign
        for _ in range(4):  # by which time every part of the query's plan is reused
            web.valid.clear()
            assert len(planned.check("SELECT *, _file FROM t")) == 26
        assert "SECRET" not in str(planned.con.explain("FROM t", analyze=True))


def test_urls_that_tell_no_path(planned: Planned) -> None:
    with_deletes(planned, 3)
    with links() as web:
        planned.planning.sign, web.is_opaque = web.sign, True
        for _ in range(3):
            planned.check("FROM t")
        with pytest.raises(nunatak.NotSupportedError, match="own paths"):
            planned.rows("SELECT _file FROM t")
        planned.own.sql("DROP TABLE t")
        with_deletes(planned, 2)
        with pytest.raises(nunatak.NotSupportedError, match="position deletes") as caught:
            planned.rows("FROM t")
        assert "SECRET" not in str(caught.value)


def test_an_expired_url_is_not_shown(planned: Planned) -> None:
    planned.make(CREATE, FILL)
    with links() as web:
        planned.planning.sign, planned.planning.edit = web.sign, lambda _: web.valid.clear()
        with pytest.raises(nunatak.StorageError, match="403") as caught:
            planned.rows("FROM t")
    assert "SECRET" not in str(caught.getrepr(style="value", chain=True))


def test_pyiceberg_reads_through_the_same_routes(tmp_path: Path) -> None:
    with planned_in(tmp_path) as planned:
        with_deletes(planned, 2)
        planned.planning.page = 1
        catalog = RestCatalog("theirs", uri=planned.server.url, **{"scan-planning-mode": "server"})
        scan = catalog.load_table("default.t").scan(row_filter="id > 30 and id != 32")
        assert sorted(scan.to_arrow()["id"].to_pylist()) == [31, 34, 35, 37, 38]
        assert planned.sent("/tasks")


def test_damaged_answers_give_clear_errors(planned: Planned) -> None:
    with_deletes(planned, 3)
    rng = random.Random(0)

    def damage(answer: dict[str, Any]) -> None:
        [task, *_] = answer["file-scan-tasks"]
        part = rng.choice([task, task["data-file"], answer["delete-files"][0]])
        part[rng.choice(list(part))] = rng.choice([None, -1, 2**63, 1.5, "", [], [[]], [2**40], {}])

    planned.planning.edit = damage
    errors = []
    for _ in range(60):
        try:
            planned.rows("SELECT *, _partition, _row_id FROM t")
        except nunatak.DatabaseError as error:
            errors.append(error)
    assert errors
    assert not [error for error in errors if isinstance(error, nunatak.InternalError)]
