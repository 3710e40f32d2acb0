"""The embedded catalog: names, folders, and sharing it with PyIceberg."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from nunatak.catalog import changes
from nunatak.catalog.protocol import TableCommit, TableName
from nunatak_sql import errors
from support.lake import Lake, T, U, definition_of, ids


def run_sql(lake, script):
    with closing(sqlite3.connect(lake.folder / "catalog.db")) as connection:
        connection.executescript(script)


def test_reading_creates_nothing(lake):
    with lake.begin() as transaction:
        assert transaction.list_namespaces() == [("default",)]
        assert transaction.list_tables(("default",)) == []
        with pytest.raises(errors.TableNotFoundError):
            transaction.load_table(T)
    assert not lake.folder.exists()


def test_an_unchanged_table_is_not_parsed_again(lake):
    lake.create(ids(1))
    first = lake.catalog.load_table(T)
    assert lake.catalog.load_table(T) is first
    lake.theirs().append(ids(2))
    assert len(lake.metadata().snapshots) == 2


def test_namespaces_are_shared_with_pyiceberg(lake):
    with lake.begin() as transaction:
        transaction.create_namespace(("a", "b"), {"owner": "x"})
    assert sorted(lake.pyiceberg.list_namespaces()) == [("a",), ("default",)]
    assert lake.pyiceberg.load_namespace_properties(("a", "b"))["owner"] == "x"
    lake.pyiceberg.create_namespace(("a", "b", "c"))
    lake.pyiceberg.create_table(("a", "b", "c", "t"), ids().schema)
    assert lake.catalog.list_namespaces(("a", "b")) == [("a", "b", "c")]
    lake.append(ids(1), nested := TableName(("a", "b", "c"), "t"))
    assert lake.read_ids(nested) == [1]
    with lake.begin() as transaction:
        with pytest.raises(errors.ProgrammingError, match=r"a\.b\.c\.t.*CASCADE"):
            transaction.drop_namespace(("a", "b"))
        transaction.drop_namespace(("A", "B"), cascade=True)
        assert transaction.list_namespaces(("a",)) == []
    assert lake.catalog.list_namespaces() == [("a",), ("default",)]
    assert lake.pyiceberg.list_namespaces("a") == []


def test_default_always_exists(lake):
    with pytest.raises(errors.ProgrammingError, match="always exists"):
        lake.begin().drop_namespace(("DEFAULT",))
    with pytest.raises(errors.AlreadyExistsError):
        lake.begin().create_namespace(("Default",))


@pytest.mark.parametrize("namespace", [("a.b",), ("a", ""), ("..",)])
def test_a_namespace_that_would_come_back_as_another_is_refused(lake, namespace):
    with pytest.raises(errors.ProgrammingError, match="dot"), lake.begin() as transaction:
        transaction.create_namespace(namespace)


def test_names_match_ignoring_case_unless_ambiguous(lake):
    lake.create(ids(1), TableName(("DEFAULT",), "Sales"))
    load = lambda name: lake.begin().load_table(TableName(("default",), name))  # noqa: E731
    assert load("SALES").name == TableName(("default",), "Sales")
    with pytest.raises(errors.TableNotFoundError, match='Did you mean "Sales"'):
        load("sale")
    with pytest.raises(errors.AlreadyExistsError):
        lake.create(ids(), TableName(("default",), "sales"))
    with pytest.raises(errors.NamespaceNotFoundError, match='Did you mean "default"'):
        lake.create(ids(), TableName(("defualt",), "t"))
    lake.pyiceberg.create_table("default.sales", ids().schema)
    assert [load(name).name.name for name in ("sales", "Sales")] == ["sales", "Sales"]
    with pytest.raises(errors.BindError, match="ambiguous"):
        load("SALES")


def test_names_stay_text(lake):
    odd = ["../x", "/etc", "a/b", "a_b", "a b", "..", "%2F?#*[", "'; --", "é", "\x00", "n" * 400]
    names = [TableName(("default",), name) for name in odd]
    names += [TableName(namespace, "t") for namespace in [("/",), ("catalog", "db"), ("a", "t")]]
    with lake.begin() as transaction:
        for number, name in enumerate(names):
            if name.namespace != ("default",):
                transaction.create_namespace(name.namespace)
            transaction.create_table(name, definition_of(ids()), ids(number).to_batches())
    folders = {Path(lake.metadata(name).location.removeprefix("file://")) for name in names}
    assert len(folders) == len(names)
    assert {folder.resolve().parent.parent for folder in folders} == {lake.folder.resolve()}
    assert [lake.read_ids(name) for name in names] == [[n] for n in range(len(names))]


def test_the_folder_may_have_any_name(tmp_path):
    with closing(Lake(tmp_path / "a b#c%41é")) as lake:
        lake.create(ids(1))
        lake.append(ids(2))
        assert len(list(lake.folder.glob("default/t/data/*.parquet"))) == 2


def test_a_table_made_again_gets_a_folder_of_its_own(lake):
    lake.create(ids(1))
    old_files, old = lake.files(), lake.metadata().location
    with lake.begin() as transaction:
        transaction.drop_table(T)
        with pytest.raises(errors.TableNotFoundError):
            transaction.load_table(T)
        transaction.create_table(T, definition_of(ids()), ids(2).to_batches())
    assert lake.read_ids() == [2]
    assert lake.metadata().location != old and old_files < lake.files()


def test_purge_deletes_only_the_tables_own_files(lake):
    lake.create(ids(1))
    lake.append(ids(2))
    (stray := lake.folder / "default/t/data/notes.txt").write_text("keep")
    with lake.begin() as transaction:
        transaction.drop_table(T, purge=True)
    assert lake.files() == {stray}
    lake.create(ids(1), properties={"gc.enabled": "false"})
    with pytest.raises(errors.ProgrammingError, match=r"gc\.enabled"):
        lake.begin().drop_table(T, purge=True)


def test_a_table_with_lost_metadata_can_be_dropped(lake):
    lake.create(ids(1))
    shutil.rmtree(lake.folder / "default")
    with lake.begin() as transaction:
        with pytest.raises(errors.StorageError, match=r"metadata\.json"):
            transaction.load_table(T)
        transaction.drop_table(T)
    assert lake.catalog.list_tables(T.namespace) == []


def test_views_are_not_tables_but_hold_their_names(lake):
    lake.create(ids(1))
    run_sql(lake, "UPDATE iceberg_tables SET iceberg_type = 'VIEW'")
    assert lake.catalog.list_tables(T.namespace) == []
    with pytest.raises(errors.AlreadyExistsError, match="View"):
        lake.create(ids(2))


def test_a_catalog_from_before_views(lake):
    lake.create(ids(1))
    run_sql(lake, "ALTER TABLE iceberg_tables DROP COLUMN iceberg_type")
    lake.create(ids(2), U)
    lake.append(ids(3))
    assert (lake.read_ids(), lake.read_ids(U)) == ([1, 3], [2])


def test_a_folder_that_is_wiped_and_used_again(lake):
    lake.create(ids(1))
    shutil.rmtree(lake.folder)
    lake.create(ids(2), U)
    assert lake.catalog.list_tables(T.namespace) == [U]


def test_a_damaged_catalog_is_named(lake):
    lake.folder.mkdir()
    (lake.folder / "catalog.db").write_text("not a database" * 100)
    with pytest.raises(errors.OperationalError, match=r"catalog\.db.*not a database"):
        lake.catalog.load_table(T)


def test_updates_leave_loaded_metadata_alone_and_keep_what_they_do_not_know(lake):
    lake.create(ids(1), properties={"a": "1", "b": "2"})
    head = lake.metadata().current_snapshot.id
    retention = changes.move_branch("main", head, {"min-snapshots-to-keep": 7})
    old = lake.metadata()
    old_text = old.to_bytes()
    updates = [changes.set_properties({"c": "3"}), changes.remove_properties(["a"]), retention]
    lake.catalog.commit([TableCommit(T, [changes.assert_ref("main", head)], updates)])
    lake.append(ids(2))
    assert old.to_bytes() == old_text
    assert {"a", "b", "c"} & set(lake.theirs().properties) == {"b", "c"}
    assert lake.theirs().refs()["main"].min_snapshots_to_keep == 7
