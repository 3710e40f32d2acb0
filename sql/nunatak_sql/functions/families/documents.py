"""JSON documents, which is also how variants read."""

from nunatak_sql.functions.signature import scalar

FUNCTIONS = (
    scalar(
        "json_extract",
        "`->`: the value at a key, an index, a JSONPath or a JSON pointer.",
        "JSON, VARCHAR -> JSON",
        "JSON, BIGINT -> JSON",
        aliases="json_extract_path",
    ),
    scalar(
        "json_extract_string",
        "`->>`: as `json_extract`, but as text, without quotes.",
        "JSON, VARCHAR -> VARCHAR",
        "JSON, BIGINT -> VARCHAR",
        aliases="json_extract_path_text",
    ),
    scalar("json_valid", "Whether the text is JSON.", "VARCHAR -> BOOLEAN"),
)
