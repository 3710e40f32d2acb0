"""Labels in DESCRIBE."""

from support.planned import Planned

PLAIN = ["column_name", "column_type", "null", "key", "default", "extra"]


def field(id: int, **labels: str) -> dict[str, object]:
    return {"field-id": id, "labels": labels}


def test_labels_of_a_table(planned: Planned) -> None:
    planned.make(
        "CREATE TABLE t (id INT, gone INT, home STRUCT(zip INT), note VARCHAR)",
        "ALTER TABLE t DROP COLUMN gone",
    )
    assert planned.con.sql("DESCRIBE t").column_names == PLAIN
    planned.server.features.labels = {"default.t": {"fields": [field(2, pii="gone")]}}
    assert planned.con.sql("DESCRIBE t").column_names == PLAIN

    fields = [field(1, role="key"), field(2, pii="gone"), field(5, pii="yes"), field(99, a="b")]
    labels = {"object-labels": {"owner": "sales"}, "fields": fields}
    planned.server.features.labels = {"default.t": labels}
    assert planned.con.sql("DESCRIBE t").column_names == [*PLAIN, "column_labels", "table_labels"]
    assert [(row[0], *row[6:]) for row in planned.rows("DESCRIBE t")] == [
        ("id", [("role", "key")], [("owner", "sales")]),
        ("home", [("zip:pii", "yes")], [("owner", "sales")]),
        ("note", [], [("owner", "sales")]),
    ]


def test_labels_of_a_view(planned: Planned) -> None:
    planned.rows("CREATE VIEW v AS SELECT 1 AS a, 2 AS b")
    planned.server.features.labels = {"default.v": {"fields": [field(2, unit="m")]}}
    assert [row[6:] for row in planned.rows("DESCRIBE v")] == [([], []), ([("unit", "m")], [])]


def test_malformed_labels_are_passed_over(planned: Planned) -> None:
    planned.make("CREATE TABLE t (id INT)")
    for labels in ("text", {"fields": 1, "object-labels": [1]}, {"fields": [{"field-id": []}]}):
        planned.server.features.labels = {"default.t": labels}
        assert planned.con.sql("DESCRIBE t").column_names == PLAIN
