"""Unicode: code points, accents, and graphemes, which are what a reader sees as one character."""

from nunatak_sql.functions.signature import scalar

_MAP = "VARCHAR -> VARCHAR"
_COUNTED = "VARCHAR, BIGINT -> VARCHAR"

FUNCTIONS = (
    scalar("unicode", "As `ascii`, but -1 for empty text.", "VARCHAR -> INTEGER", aliases="ord"),
    scalar(
        "translate",
        "With each character of the second text replaced by its partner in the third, or dropped.",
        "VARCHAR, VARCHAR, VARCHAR -> VARCHAR",
    ),
    scalar("nfc_normalize", "In Unicode's composed form.", _MAP),
    scalar("strip_accents", "Without accents.", _MAP),
    scalar("reverse", "The graphemes in the opposite order.", _MAP),
    scalar("length_grapheme", "The number of graphemes.", "VARCHAR -> BIGINT"),
    scalar("left_grapheme", "As `left`, counting graphemes.", _COUNTED),
    scalar("right_grapheme", "As `right`, counting graphemes.", _COUNTED),
    scalar(
        "substring_grapheme",
        "As `substring`, counting graphemes.",
        "VARCHAR, BIGINT, BIGINT? -> VARCHAR",
    ),
)
