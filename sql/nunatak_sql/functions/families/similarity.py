"""How alike two texts are. As in DuckDB, each compares bytes."""

from nunatak_sql.functions.signature import scalar

_DISTANCE = "VARCHAR, VARCHAR -> BIGINT"
_SCORE = "VARCHAR, VARCHAR, DOUBLE? -> DOUBLE"

FUNCTIONS = (
    scalar(
        "levenshtein",
        "The fewest insertions, deletions and substitutions between the texts.",
        _DISTANCE,
        aliases="editdist3",
    ),
    scalar("damerau_levenshtein", "As `levenshtein`, also swapping neighbours.", _DISTANCE),
    scalar(
        "hamming",
        "At how many positions two texts of one length differ.",
        _DISTANCE,
        aliases="mismatches",
    ),
    scalar("jaccard", "The share of distinct bytes that both hold.", "VARCHAR, VARCHAR -> DOUBLE"),
    scalar("jaro_similarity", "Jaro's score from 0 to 1; 0 if below the cutoff.", _SCORE),
    scalar("jaro_winkler_similarity", "As `jaro_similarity`, favouring a shared start.", _SCORE),
)
