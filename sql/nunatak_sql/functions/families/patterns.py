"""Regular expressions, in RE2's syntax."""

from nunatak_sql.functions.signature import scalar

_TEST = "VARCHAR, VARCHAR, VARCHAR? -> BOOLEAN"

FUNCTIONS = (
    scalar("regexp_matches", "Whether the pattern matches somewhere in the text.", _TEST),
    scalar("regexp_full_match", "Whether the pattern matches all of the text.", _TEST),
    scalar(
        "regexp_extract",
        "The first match, or one of its groups; empty if there is none.",
        "VARCHAR, VARCHAR, INTEGER?, VARCHAR? -> VARCHAR",
    ),
    scalar(
        "regexp_replace",
        "With the first match replaced, or each with the option 'g'.",
        "VARCHAR, VARCHAR, VARCHAR, VARCHAR? -> VARCHAR",
    ),
)
