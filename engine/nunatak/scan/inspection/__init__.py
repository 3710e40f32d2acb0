"""Metadata tables, such as `t.snapshots` and `t.files`, with the columns that Spark gives them."""
