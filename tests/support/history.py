"""Random changes of every kind, with DuckDB making the same ones to plain tables."""

import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import pyarrow as pa

import nunatak
from support.changes import COPY, MERGE, MODES, properties, rows
from support.duck import Duck
from support.house import bag, tuples

LAYOUTS = ("part", "bucket(2, id)", "part, truncate(1, note)", "truncate(20, id)")
UPKEEP = (
    "OPTIMIZE t",
    "OPTIMIZE t WHERE part = 1 ZORDER BY (id, note)",
    "CALL system.rewrite_data_files('t', options => map('rewrite-all', true), branch => '{}')",
    "CALL system.rewrite_data_files('t', 'sort', 'note DESC', map('rewrite-all', true), 'id < 30')",
    "CALL system.rewrite_position_delete_files('t', map('rewrite-all', true))",
    "CALL system.rewrite_manifests('t')",
    "CALL system.expire_snapshots('t', now() + INTERVAL 1 MINUTE, 3)",
    "CALL system.remove_orphan_files('t')",
)


@dataclass(frozen=True)
class Content:
    rows: pa.Table
    alterations: int  # how many of the table's changes of columns these rows have had


@dataclass(frozen=True)
class Model:
    version: int
    branches: dict[str, Content] = field(default_factory=dict)
    alterations: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()  # the integer columns that come and go


class History:
    """`age_files` makes every file old enough to be removed if it is an orphan.

    The table has the format version and mode of `start`, and may be upgraded as far as `latest`.
    """

    def __init__(
        self,
        connect: Callable[[], nunatak.Connection],
        duck: Duck,
        seed: int,
        age_files: Callable[[], None] = lambda: None,
        start: tuple[int, str] | None = None,
        latest: int = 3,
    ) -> None:
        self.connect, self.con, self.duck, self.age_files = connect, connect(), duck, age_files
        self.chance = random.Random(seed)
        self.next_id = 0
        self.contents: dict[int, Content] = {}  # of the snapshots that have headed a branch
        self.readings: dict[int, Counter[str]] = {}
        self.tags: dict[str, int] = {}
        self.committed_ids: set[tuple[int, int]] = set()  # each id with its _row_id
        self.in_transaction = False
        self.latest = latest
        version, mode = start or [*MODES, (1, COPY)][seed % 5]
        layout = f"PARTITIONED BY ({LAYOUTS[seed // 2 % 4]})" if seed % 2 else ""
        create = "CREATE TABLE t (id BIGINT NOT NULL, part INTEGER, note VARCHAR, x INTEGER)"
        self.run(f"{create} {layout} {properties(version, mode)}")
        self.run("ALTER TABLE t SET TBLPROPERTIES ('commit.manifest.min-count-to-merge' = '4')")
        empty = Content(duck.execute(f"{create}; FROM t").to_arrow_table(), 0)
        self.model = Model(version, {"main": empty}, extras=("x",))
        self.insert()

    def play(self, steps: int) -> None:
        with self.con:
            for _ in range(steps):
                self.step()
        self.check_snapshots()

    def run(self, sql: str) -> pa.Table:
        print(f"{sql};")  # a failure's output is the script that reproduces it
        return self.con.sql(sql)

    def pick(self, *choices):
        return self.chance.choice(choices)

    def expected(self, content: Content, change: str = "") -> Content:
        """The rows under today's columns, and after the change."""
        if not change and content.alterations == len(self.model.alterations):
            return content
        self.duck.register("stored", content.rows)
        script = self.model.alterations[content.alterations :]
        self.duck.execute("; ".join(["CREATE OR REPLACE TABLE t AS FROM stored", *script, change]))
        return Content(self.duck.execute("FROM t").to_arrow_table(), len(self.model.alterations))

    def set_branch(self, branch: str, content: Content) -> None:
        self.model = replace(self.model, branches={**self.model.branches, branch: content})

    def condition(self) -> str:
        number = self.chance.randrange(self.next_id)
        return self.pick(
            f"id % 3 = {number % 3}",
            f"id % 5 = {number % 5}",
            f"id BETWEEN {number} AND {number + 9}",
            f"part = {number % 3}",
            f"part IS NULL OR note = 'a{number % 4}'",
            *(f"{name} % 4 = {number % 4}" for name in self.model.extras[:1]),
        )

    def source(self, overlap: int = 0) -> str:
        """Rows with new ids, and with some that the table may have."""
        ids = self.chance.sample(range(self.next_id), min(overlap, self.next_id))
        ids += range(self.next_id, self.next_id + self.chance.randint(4, 12))
        self.next_id = salt = ids[-1] + 1
        extras = "".join(f", nullif((i + {salt}) % 7, 0) AS {name}" for name in self.model.extras)
        return (
            f"SELECT i AS id, nullif((i + {salt}) % 4, 3) AS part, "
            f"IF(i % 2 = 0, 'a', 'b') || i % 4 AS note{extras} FROM unnest({ids}) AS r(i)"
        )

    def change(self, ours: str, theirs: str | None = None) -> None:
        branch = self.pick("main", *self.model.branches)
        name = "t" if branch == "main" else f"t.branch_{branch}"
        before, row_ids = self.model.branches[branch], self.row_ids(name)
        self.run(ours.format(t=name))
        self.set_branch(branch, self.expected(before, (theirs or ours).format(t="t")))
        self.check_row_ids(name, row_ids)

    def insert(self) -> None:
        self.change(f"INSERT INTO {{t}} {self.source()}")

    def delete(self) -> None:
        using = f"AS a USING ({self.source(6)}) AS s WHERE a.id = s.id"
        self.change(f"DELETE FROM {{t}} {self.pick(using, *[f'WHERE {self.condition()}'] * 3)}")

    def update(self) -> None:
        terms = self.pick("part = (part + 1) % 3", "note = 'c' || id", "note = NULL, part = 0")
        joined = f"AS a SET part = s.part FROM ({self.source(6)}) AS s WHERE a.id = s.id"
        self.change(f"UPDATE {{t}} {self.pick(joined, f'SET {terms} WHERE {self.condition()}')}")

    def merge(self) -> None:
        clauses = (
            "WHEN MATCHED AND s.id % 3 = 0 THEN DELETE",
            "WHEN MATCHED THEN UPDATE SET note = s.note || 'm', part = s.part",
            "WHEN NOT MATCHED THEN INSERT *",
            "WHEN NOT MATCHED BY SOURCE AND a.id % 7 = 0 THEN DELETE",
            "WHEN NOT MATCHED BY SOURCE AND a.part = 2 THEN UPDATE SET note = 'alone'",
        )
        chosen = " ".join(clauses[at] for at in sorted(self.chance.sample(range(5), 3)))
        self.change(f"MERGE INTO {{t}} AS a USING ({self.source(8)}) AS s ON a.id = s.id {chosen}")

    def upsert(self) -> None:
        source = self.source(6)
        self.change(
            f"INSERT INTO {{t}} {source} ON CONFLICT (id) DO UPDATE SET part = excluded.part",
            f"MERGE INTO t USING ({source}) AS s ON t.id = s.id "
            "WHEN MATCHED THEN UPDATE SET part = s.part WHEN NOT MATCHED THEN INSERT *",
        )

    def overwrite(self) -> None:
        condition, source = self.condition(), self.source()
        ours, gone = self.pick(
            *[(f"INSERT INTO {{t}} REPLACE WHERE {condition} {source}", condition)] * 3,
            (f"INSERT OVERWRITE {{t}} {source}", "true"),
            (f"TRUNCATE TABLE {{t}}; INSERT INTO {{t}} {source}", "true"),
        )
        self.change(ours, f"DELETE FROM t WHERE {gone}; INSERT INTO t {source}")

    def alter_columns(self) -> None:
        extras = self.model.extras
        new = self.pick(*(name for name in "wxyz" if name not in extras), f"c{self.next_id}")
        default = " DEFAULT 5" * (self.model.version >= 3)
        choices = [(f"ADD COLUMN {new} INTEGER{default}", (*extras, new))] * (new not in extras)
        for old in extras[:1]:
            choices += [(f"DROP COLUMN {old}", extras[1:]), (f"ALTER {old} TYPE BIGINT", extras)]
            choices += [(f"RENAME {old} TO {new}", (new, *extras[1:]))] * (new not in extras)
        action, extras = self.pick(*choices)
        self.run(sql := f"ALTER TABLE t {action}")
        self.model = replace(self.model, alterations=(*self.model.alterations, sql), extras=extras)

    def alter_storage(self) -> None:
        version = min(self.model.version + self.pick(0, 1), self.latest)
        self.model = replace(self.model, version=version)
        self.run(f"ALTER TABLE t SET {properties(version, self.pick(COPY, MERGE, MERGE))}")
        layouts = [f"SET PARTITIONED BY ({layout})" for layout in LAYOUTS]
        order = "WRITE ORDERED BY note DESC, id"
        self.run(f"ALTER TABLE t {self.pick(*layouts, 'RESET PARTITIONED BY', order)}")

    def upgrade(self) -> None:
        """To the latest version."""
        self.model = replace(self.model, version=self.latest)
        self.run(f"ALTER TABLE t SET TBLPROPERTIES ('format-version' = '{self.latest}')")

    def branch(self) -> None:
        branches = self.model.branches
        if "side" not in branches:
            self.run("ALTER TABLE t CREATE BRANCH side")
            self.set_branch("side", branches["main"])
            return
        if self.heads()["main"] in self.ancestors("side"):
            self.run("CALL system.fast_forward('t', 'main', 'side')")
            self.set_branch("main", branches["side"])
        elif self.pick(True, False):
            source = self.source()
            self.run(f"INSERT INTO t.branch_side {source}")
            self.run(f"CALL system.cherrypick_snapshot('t', {self.heads()['side']})")
            self.set_branch("main", self.expected(branches["main"], f"INSERT INTO t {source}"))
        self.run("ALTER TABLE t DROP BRANCH side")
        self.model = replace(self.model, branches={"main": self.model.branches["main"]})

    def go_back(self) -> None:
        kept = {id for (id,) in rows(self.con, "SELECT snapshot_id FROM t.snapshots")}
        if known := [id for id in self.contents if id in kept]:
            id = self.pick(*known[-5:])
            verb = "rollback_to" if id in self.ancestors("main") else "set_current"
            self.run(f"CALL system.{verb}_snapshot('t', {id})")
            self.set_branch("main", self.contents[id])

    def upkeep(self) -> None:
        row_ids = self.row_ids("t")
        if not self.in_transaction:
            self.age_files()
        for sql in self.chance.sample(UPKEEP, 2):
            self.run(sql.format(self.pick(*self.model.branches)))
        self.check_row_ids("t", row_ids)

    def tag(self) -> None:
        name = self.pick("first", "second")
        self.run(f"ALTER TABLE t CREATE OR REPLACE TAG {name}")
        self.tags[name] = self.heads()["main"]

    def transaction(self) -> None:
        before, self.in_transaction = self.model, True
        self.run("BEGIN")
        for _ in range(self.chance.randint(2, 4)):
            self.step()
        self.run(end := self.pick("COMMIT", "COMMIT", "COMMIT", "ROLLBACK"))
        self.in_transaction = False
        if end == "ROLLBACK":
            self.model = before

    def step(self) -> None:
        changes = (self.insert, self.delete, self.update, self.merge, self.upkeep)
        others = (self.upsert, self.overwrite, self.alter_columns, self.alter_storage)
        alone = () if self.in_transaction else (self.transaction, self.transaction, self.tag)
        self.pick(*changes, *changes, *others, self.branch, self.branch, self.go_back, *alone)()
        for branch, content in self.model.branches.items():
            self.set_branch(branch, content := self.expected(content))
            ours = self.con.sql(f"FROM t.branch_{branch}")
            assert ours.schema.names == content.rows.schema.names
            assert bag(tuples(ours)) == bag(tuples(content.rows))
        if not self.in_transaction:
            self.note_snapshots()

    def heads(self) -> dict[str, int]:
        return dict(rows(self.con, "SELECT name, snapshot_id FROM t.refs"))

    def ancestors(self, branch: str) -> list[int]:
        parents = dict(rows(self.con, "SELECT snapshot_id, parent_id FROM t.snapshots"))
        line = [self.heads()[branch]]
        while parents[line[-1]] in parents:
            line.append(parents[line[-1]])
        return line

    def row_ids(self, name: str, provisional: bool = False) -> dict[int, int]:
        if self.model.version < 3:
            return {}
        found = rows(self.con, f"SELECT id, _row_id FROM {name} WHERE _row_id IS NOT NULL")
        assert len({row_id for _, row_id in found}) == len(found)
        if not self.in_transaction:
            self.committed_ids.update(found)
        return dict(found if provisional else self.committed_ids.intersection(found))

    def check_row_ids(self, name: str, before: dict[int, int]) -> None:
        after = self.row_ids(name, provisional=True)
        assert all(before.get(id, now) == now for id, now in after.items())

    def note_snapshots(self) -> None:
        heads = self.heads()
        assert {name: heads[name] for name in self.tags} == self.tags
        for branch, content in self.model.branches.items():
            self.contents[heads[branch]] = content
        kept = [id for (id,) in rows(self.con, "SELECT snapshot_id FROM t.snapshots")]
        has_expired = not self.readings.keys() <= set(kept)
        self.readings = {id: self.readings.get(id) or reading(self.con, id) for id in kept}
        if has_expired:
            self.check_snapshots()

    def check_snapshots(self) -> None:
        with self.connect() as uncached:
            assert {id: reading(uncached, id) for id in self.readings} == self.readings


def reading(con: nunatak.Connection, snapshot_id: int) -> Counter[str]:
    return bag(tuples(con.sql(f"FROM t VERSION AS OF {snapshot_id}")))
