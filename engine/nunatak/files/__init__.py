"""Reading and writing files that belong to no table: Parquet, CSV and JSON."""
