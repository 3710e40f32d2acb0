"""What a table's health says, beside what OPTIMIZE then does."""

import json
import re
from pathlib import Path

import pytest

import nunatak

CORPUS = Path(__file__).parents[3] / "shared" / "corpus"
ROWS = "SELECT range AS id, range % 4 AS p FROM range(1000)"
MERGE_ON_READ = "'write.delete.mode' = 'merge-on-read'"


def problems(con):
    return re.findall(r"^! (.*?):", str(con.health("t")), re.MULTILINE)


def create(con, properties, by="p", rows=ROWS):
    con.sql(f"CREATE TABLE t PARTITIONED BY ({by}) TBLPROPERTIES ({properties}) AS {rows}")


def test_an_empty_table(con):
    con.sql("CREATE TABLE t (x INT) PARTITIONED BY (x)")
    assert "no data files" in str(con.health("t"))
    assert "no data files" in con.health("t")._repr_html_()


@pytest.mark.parametrize(
    ("properties", "changes", "expected"),
    [
        (MERGE_ON_READ, "DELETE FROM t WHERE id = 1", []),
        (MERGE_ON_READ, "INSERT INTO t VALUES (1, 1)", ["Small files"]),
        (MERGE_ON_READ, "DELETE FROM t WHERE id < 200", ["Deleted rows"]),
        (
            f"{MERGE_ON_READ}, 'format-version' = '3'",
            "DELETE FROM t WHERE id < 200",
            ["Deleted rows"],
        ),
        (MERGE_ON_READ, "ALTER TABLE t DROP PARTITION FIELD p", ["Small files"]),
        (
            MERGE_ON_READ,
            "ALTER TABLE t SET TBLPROPERTIES ('write.target-file-size-bytes' = '300')",
            ["Large files"],
        ),
        (
            MERGE_ON_READ,
            ";".join(f"INSERT INTO t VALUES (1, {p})" for p in range(5, 15)),
            ["Many manifests"],
        ),
        (
            "'history.expire.max-snapshot-age-ms' = '0'",
            "DELETE FROM t WHERE p = 1",
            ["Old snapshots"],
        ),
    ],
)
def test_advice_agrees_with_optimize(con, properties, changes, expected):
    create(con, properties)
    con.sql(changes)
    assert problems(con) == expected
    assert ("Run: OPTIMIZE t" in str(con.health("t"))) == bool(expected)
    plan = con.sql("OPTIMIZE t DRY RUN")["result"].to_pylist()
    assert (set(plan) != {"nothing to do"}) == bool(expected)


def test_figures_are_those_of_the_table(con):
    create(con, f"{MERGE_ON_READ}, 'format-version' = '3'")
    con.sql("INSERT INTO t VALUES (1, 1), (2, NULL); DELETE FROM t WHERE id BETWEEN 10 AND 59")
    text = str(con.health("t"))
    assert "1,002 rows before deletes, 6 data files, 5 partitions, 3 snapshots" in text
    assert "2 of 6 data files are small" in text
    assert re.search(r"Deletion vectors +4 vectors +50 deletes +5%", text)
    assert re.search(r"p=1 +2 files", text)
    assert re.search(r"p=NULL +1 file", text)
    con.sql("OPTIMIZE t")
    assert problems(con) == []


def test_skew_and_tiny_partitions_are_not_for_optimize(con):
    rows = "SELECT md5(range::VARCHAR) AS x, greatest(120 - range, 0) AS p FROM range(40000)"
    create(con, "'write.target-file-size-bytes' = '600000'", rows=rows)
    assert {"Skew", "Tiny partitions"} <= set(problems(con))
    assert "Skew: p=0 holds" in str(con.health("t"))
    assert "… 111 more" in str(con.health("t"))


@pytest.mark.parametrize(
    ("value", "by", "label"),
    [
        ("DATE '2024-03-05'", "month(p)", "=2024-03 "),
        ("TIMESTAMPTZ '2024-03-05 10:30:00+00'", "day(p)", "=2024-03-05 "),
        ("TIMESTAMP '2024-03-05 10:30:00'", "p", "=2024-03-05T10:30:00 "),
        ("1.50", "p", "=1.50 "),
        ("'NaN'::DOUBLE", "p", "=nan "),
        ("TIME '10:30:00'", "p", "=10:30:00"),
        ("true", "p", "=true "),
        ("'a'::BLOB", "p", "=YQ== "),
        ("'00000000-0000-0000-0000-00000000002a'::UUID", "p", "-00000000002a "),
    ],
)
def test_partitions_are_named_by_their_values(con, value, by, label):
    create(con, MERGE_ON_READ, by, f"SELECT 1 AS id, {value} AS p")
    assert label in str(con.health("t"))


def test_a_table_that_cannot_be_written_is_measured_all_the_same(tmp_path):
    with nunatak.connect(tmp_path) as con:
        create(con, "'write.target-file-size-bytes' = '1048576'")
        con.sql("INSERT INTO t VALUES (1, 1)")
    latest = max(tmp_path.rglob("*.metadata.json"))
    metadata = json.loads(latest.read_text())
    metadata["properties"]["write.format.default"] = "orc"
    latest.write_text(json.dumps(metadata))
    with nunatak.connect(tmp_path) as con:
        text = str(con.health("t"))
    assert "2 of 5 data files are small" in text
    assert "the target is 1 MiB" in text
    assert "OPTIMIZE" not in text


@pytest.mark.skipif(not CORPUS.exists(), reason="the corpus of other writers' tables is absent")
def test_other_writers_tables(con):
    for case in json.loads((CORPUS / "cases.json").read_text()):
        folder = CORPUS / "tables" / case["name"]
        con.register_iceberg("t", folder / case["metadata"], moved_to=folder)
        records = con.sql("SELECT record_count FROM t.data_files")[0].to_pylist()
        headline = rf" {sum(records):,} rows?( before deletes)?, {len(records):,} data file"
        for drawn in con.health("t"), con.history("t"):
            assert "snapshot" in drawn._repr_html_()
        assert re.search(headline, str(con.health("t"))), case["name"]
