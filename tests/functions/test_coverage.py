"""Every function that DuckDB gives an example of has DuckDB's answer, or is refused.

`pytest tests/functions/test_coverage.py -s` prints the share, and each refusal.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import pytest

import nunatak
from nunatak_sql.errors import Error, InternalError
from support import duck as oracle
from support.examples import DUCK_FAILURES, queries_by_name

OUT_OF_SCOPE = {
    "DuckDB's internals": """
        create_sort_key current_connection_id current_query_id current_transaction_id
        parse_duckdb_log_message remap_struct sleep_ms stats sum_no_overflow txid_current
        vector_type write_log
    """,
    "sequences": "currval nextval",
    "BIT": "bit_position bitstring bitstring_agg get_bit set_bit",
    "ENUM": "enum_code enum_first enum_last enum_range enum_range_boundary",
    "TIMETZ": "timetz_byte_comparable",
    "TYPE": "get_type make_type",
    "UNION": "union_extract union_tag union_value",
}
# Their values differ from run to run, or name the engine, so only their types are compared.
UNREPEATABLE = """
    current_database current_schema current_schemas gen_random_uuid get_current_timestamp now
    random transaction_timestamp uuid uuidv4 uuidv7 version
"""
# DuckDB gives their elements in the order of a hash table, so they are compared sorted.
UNORDERED = "array_distinct list_distinct"
REQUIRED_SHARE = 0.85


@dataclass
class Verdict:
    answered: int = 0
    refused: list[str] = field(default_factory=list)
    different: list[str] = field(default_factory=list)

    @property
    def agrees(self) -> bool:
        return self.answered > 0 and not self.refused and not self.different


def comparable(name: str, query: str) -> str:
    if name in UNREPEATABLE.split():
        return f"FROM ({query}) LIMIT 0"
    if name in UNORDERED.split():
        has_key = query.startswith("SELECT n, ")
        columns = "n, list_sort(COLUMNS(* EXCLUDE n))" if has_key else "list_sort(COLUMNS(*))"
        return f"SELECT {columns} FROM ({query})"
    return query


def judge(both: oracle.Both, queries: Iterable[str]) -> Verdict:
    verdict = Verdict()
    for query in queries:
        try:
            both.duck.execute(query).to_arrow_table()
            failure = None
        except DUCK_FAILURES as error:
            failure = error
        try:
            ours = both.con.sql(query)
        except Error as error:
            if isinstance(error, InternalError):
                verdict.different.append(f"{query}\n{error}")
            elif failure is None:
                verdict.refused.append(f"{query}\n{error}")
            continue
        if failure is None:
            try:
                oracle.assert_answer(ours, both.duck, query, names=False, ordered=False)
                verdict.answered += 1
            except AssertionError as error:
                verdict.different.append(str(error))
        elif not has_no_answer(failure):
            verdict.different.append(f"{query}\nDuckDB fails: {failure}")
    return verdict


def has_no_answer(failure: Exception) -> bool:
    """Whether DuckDB lacks the overload, wants a constant, or has met a bug of its own."""
    reasons = "No function matches|Could not choose|constant|on an unnamed struct|INTERNAL Error"
    return bool(re.search(reasons, str(failure)))


@pytest.fixture(scope="module")
def verdicts() -> dict[str, Verdict]:
    with nunatak.connect() as con, oracle.connect() as duck:
        both, queries = oracle.Both(con, duck), queries_by_name(duck)
        for name in " ".join(OUT_OF_SCOPE.values()).split():
            del queries[name]
        return {
            name: judge(both, (comparable(name, query) for query in listed))
            for name, listed in queries.items()
        }


@pytest.mark.slow
def test_functions_agree_or_are_refused(verdicts: dict[str, Verdict]) -> None:
    missing = [name for name, verdict in verdicts.items() if not verdict.agrees]
    for name in missing:
        for refusal in verdicts[name].refused[:1]:
            print(f"{name}: {refusal}")
    share = 1 - len(missing) / len(verdicts)
    print(f"{len(verdicts) - len(missing)} of {len(verdicts)} names agree: {share:.1%}")
    different = [text for verdict in verdicts.values() for text in verdict.different[:2]]
    assert not different, "\n\n".join(different)
    assert share >= REQUIRED_SHARE, missing
