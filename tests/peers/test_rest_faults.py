"""Whatever the network does, no row is lost or doubled, and no live file is deleted."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import numpy as np
import pytest

import nunatak
from support.changes import COPY, MERGE, properties, rows
from support.lakehouse import lakehouse
from support.proxy import Fault

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("seaweed_with_iam")]

REFUSED = [Fault(429), Fault(500), Fault(503), Fault(503, headers={"Retry-After": "0"}), Fault()]
LOST = [Fault(500, applied=True), Fault(504, applied=True), Fault(applied=True)]
RESENT = Fault(503, applied=True, headers={"Retry-After": "0"})
COLUMNS = "(id BIGINT, n BIGINT)"
STATE = "SELECT 't', * FROM t UNION ALL SELECT 'u', * FROM u ORDER BY ALL"
UPKEEP = (
    "CALL system.rewrite_data_files('t', options => map('rewrite-all', true))",
    "CALL system.expire_snapshots('t', now() + INTERVAL 1 MINUTE)",
)


def is_commit(request):
    return request.method == "POST" and b'"requirements"' in request.body


class Trial:
    """Two tables, and DuckDB's copy of what they must hold."""

    def __init__(self, house, con, duck, options=""):
        self.house, self.con, self.duck = house, con, duck
        self.held = []  # commits that have yet to reach the catalog
        for name in "tu":
            con.sql(f"CREATE TABLE {name} {COLUMNS} PARTITIONED BY (bucket(2, id)) {options}")
            duck.execute(f"CREATE TABLE {name} {COLUMNS}")
        self.attempt("INSERT INTO t SELECT range, 0 FROM range(8)")

    def hold(self, request):
        """The answer invites the client to send it again."""
        self.held.append(request)
        return Fault(503, headers=RESENT.headers)

    def deliver(self):
        while self.held:
            request = self.held.pop()
            url = self.house.server.url + request.path
            httpx.post(url, headers=request.headers, content=request.body, trust_env=False)

    def attempt(self, sql):
        """The error, if any. The tables must be in the state that it tells of."""
        print(f"{sql};")
        error = None
        try:
            self.con.sql(sql)
        except nunatak.OperationalError as raised:
            print(f"-- {(error := raised)!r}")
            with suppress(nunatak.ProgrammingError):  # there may be no transaction
                self.con.sql("ROLLBACK")
        self.deliver()
        found = self.house.rows(STATE)
        is_unknown = isinstance(error, nunatak.CommitStateUnknownError)
        is_applied = error is None or (is_unknown and found != self.expected())
        if is_applied and sql not in UPKEEP:
            self.duck.execute(sql)
        assert found == self.expected()
        return error

    def expected(self):
        return self.duck.execute(STATE).fetchall()


def changes(salt):
    """Each would show if it were made twice."""
    new = f"SELECT range + {salt}00 AS id, 0 AS n FROM range(4)"
    return (
        f"INSERT INTO t {new}",
        f"UPDATE t SET n = n + 1 WHERE id % 3 <> {salt % 3}",
        "DELETE FROM t WHERE id = (SELECT max(id) FROM t)",
        f"MERGE INTO t USING ({new} UNION SELECT 1, 0) s ON t.id = s.id "
        "WHEN MATCHED THEN UPDATE SET n = t.n + 1 WHEN NOT MATCHED THEN INSERT *",
        f"BEGIN; UPDATE t SET n = n + 1 WHERE id < 3; INSERT INTO u {new}; COMMIT",
    )


@pytest.fixture
def trial(request, seaweed_with_iam, duck):
    features = getattr(request, "param", {})
    with lakehouse(seaweed_with_iam, **features) as house, house.connect() as con:
        yield Trial(house, con, duck, properties(2, MERGE))
        house.check_files()


def once(chosen, fault):
    """Break the next request that is chosen."""
    turns = itertools.count()
    return lambda request: fault(request) if chosen(request) and not next(turns) else None


with_and_without_keys = pytest.mark.parametrize(
    "trial", [{}, {"idempotency": True}], ids=["plain", "idempotent"], indirect=True
)


@with_and_without_keys
def test_a_commit_whose_answer_is_lost_succeeds(trial):
    for salt, fault in enumerate([*LOST, RESENT, Fault(applied=True)], 1):
        trial.house.catalog.choose = once(is_commit, lambda _, fault=fault: fault)
        assert trial.attempt(changes(salt)[salt - 1]) is None


@with_and_without_keys
def test_a_commit_that_lands_late_keeps_its_files(trial):
    trial.house.catalog.choose = lambda request: trial.hold(request) if is_commit(request) else None
    for sql in (*changes(1)[3:], UPKEEP[0]):
        before = trial.house.server.store.tables[("default",), "t"]
        assert isinstance(trial.attempt(sql), nunatak.CommitStateUnknownError)
        assert trial.house.server.store.tables[("default",), "t"] != before


@pytest.mark.parametrize("then", ["overtaken", "unreadable", "compacted", 429, 403])
def test_what_a_resent_commit_meets_says_nothing_of_the_first(trial, then):
    """The first copy is applied, before the second arrives or after it is refused."""

    def first(request):
        if not is_commit(request):
            return None
        trial.house.catalog.choose = later
        return trial.hold(request)

    def later(request):
        if isinstance(then, int):
            return Fault(then) if is_commit(request) else None
        if trial.held:
            trial.deliver()
            if then == "compacted":  # no snapshot is left to show that it was applied
                trial.house.rows("; ".join(UPKEEP))
        return Fault(500) if then == "unreadable" and not is_commit(request) else None

    trial.house.catalog.choose = first
    trial.attempt(changes(1)[0])
    assert trial.house.rows("SELECT count(*) FROM t") == [(12,)]


def test_a_new_table_whose_commit_is_in_doubt(trial):
    for name, fault in {"a": lambda _: LOST[0], "b": lambda _: RESENT, "c": trial.hold}.items():
        trial.house.catalog.choose = once(is_commit, fault)
        assert trial.attempt(f"CREATE TABLE {name} AS FROM t") is None
        assert trial.house.rows(f"SELECT count(*) FROM {name}") == [(8,)]


def test_a_request_that_fails_once_is_made_again(trial):
    faults, seen = itertools.cycle(REFUSED + LOST), set()

    def first_of_its_kind(request):
        kind = request.method, request.path, request.headers.get("range")
        if is_commit(request) or kind in seen:
            return None
        seen.add(kind)
        return next(faults)

    trial.house.store.choose = trial.house.catalog.choose = first_of_its_kind
    for sql in (*changes(1), *UPKEEP):
        assert trial.attempt(sql) is None
    with trial.house.connect() as uncached:
        seen.clear()
        assert rows(uncached, STATE) == trial.expected()


@pytest.mark.parametrize("seed", range(2))
def test_random_faults(seaweed_with_iam, duck, seed):
    chance, weather = random.Random(seed), random.Random(seed)
    features = {"vending": True, "credential": "id:secret", "idempotency": seed % 2 == 1}

    def break_store(request):
        if weather.random() < 0.02:
            house.server.delegation.expire()
        if weather.random() < 0.1:
            return weather.choice(REFUSED + LOST)
        return house.server.delegation.guard(request)

    def break_catalog(request):
        if weather.random() < 0.3:
            trial.deliver()
        if weather.random() < 0.03:
            house.server.tokens.expire()
        if is_commit(request) and weather.random() < 0.2:
            return trial.hold(request)
        if weather.random() < (0.5 if is_commit(request) else 0.1):
            return weather.choice([*REFUSED, *LOST, RESENT])
        return None

    with lakehouse(seaweed_with_iam, **features) as house, house.connect() as con:
        trial = Trial(house, con, duck, properties(2 + seed % 2, (COPY, MERGE)[seed % 3 > 0]))
        house.store.choose, house.catalog.choose = break_store, break_catalog
        for salt in range(1, 13):
            trial.attempt(chance.choice(changes(salt) + UPKEEP))
        house.store.choose = house.catalog.choose = lambda request: None
        assert trial.attempt(changes(99)[-1]) is None
        assert rows(con, STATE) == trial.expected()
        house.check_files()


@pytest.mark.parametrize("credentials_route", [True, False])
def test_keys_that_expire_midway(seaweed_with_iam, credentials_route):
    features = {"vending": True, "credentials_route": credentials_route}
    total = "SELECT count(*), sum(id) FROM t"

    def run(sql, method, suffix):
        """Every key expires at the second request for such a file."""
        turns, delegation = itertools.count(), house.server.delegation

        def expire(request):
            is_chosen = request.method == method and request.path.endswith(suffix)
            if is_chosen and next(turns) == 1:
                delegation.expire()
            return delegation.guard(request)

        delegation.refused.clear()
        house.store.choose = expire
        with house.connect() as con:
            found = rows(con, sql)
        assert set(delegation.refused) == {"ExpiredToken"}
        return found

    with lakehouse(seaweed_with_iam, **features) as house:
        house.rows("CREATE TABLE t (id BIGINT) PARTITIONED BY (bucket(4, id))")
        assert run("INSERT INTO t FROM range(1000)", "PUT", ".parquet") == [(1000,)]
        assert run("INSERT INTO t FROM range(1000, 2000)", "PUT", ".avro") == [(1000,)]
        for suffix in (".parquet", ".avro"):
            assert run(total, "GET", suffix) == [(2000, sum(range(2000)))]
        house.check_files()


def test_concurrent_writers(seaweed_with_iam):
    """Each adds its own rows, and counts them in a row that all of them fight over."""

    def write(writer):
        with house.connect() as con:
            for id in range(writer * 10, writer * 10 + 3):
                con.sql(f"INSERT INTO t VALUES ({id}, 0)")
                for _ in range(100):
                    try:
                        con.sql("UPDATE t SET n = n + 1 WHERE id = 0")
                        break
                    except nunatak.CommitConflictError:
                        continue

    with lakehouse(seaweed_with_iam) as house, ThreadPoolExecutor() as pool:
        house.rows(f"CREATE TABLE t {COLUMNS} {properties(3, MERGE)}")
        house.rows("ALTER TABLE t SET TBLPROPERTIES ('commit.retry.num-retries' = '100')")
        house.rows("INSERT INTO t VALUES (0, 0)")
        list(pool.map(write, (1, 2, 3)))
        added = [(writer * 10 + id, 0) for writer in (1, 2, 3) for id in range(3)]
        assert house.rows("FROM t ORDER BY id") == [(0, 9), *added]
        assert house.rows("SELECT count(DISTINCT _row_id) FROM t") == [(10,)]
        house.check_files()


@pytest.mark.parametrize("trouble", ["expiry", "cut", "busy"])
def test_a_long_scan_gives_each_row_once(seaweed_with_iam, trouble):
    count, turns = 2_000_000, itertools.count()

    def disturb(request):
        if request.path.endswith(".parquet") and next(turns) in (5, 9):
            if trouble != "expiry":
                return Fault(applied=True) if trouble == "cut" else Fault(503)
            house.server.delegation.expire()
        return house.server.delegation.guard(request)

    with lakehouse(seaweed_with_iam, vending=True) as house, house.connect(cache_size=0) as con:
        con.sql("CREATE TABLE t (id BIGINT) PARTITIONED BY (truncate(125000, id))")
        con.sql(f"INSERT INTO t FROM range({count})")
        house.store.choose = disturb
        ids = con.stream("FROM t").read_all()["id"].to_numpy()
        assert next(turns) > 9
        assert np.array_equal(np.sort(ids), np.arange(count))
