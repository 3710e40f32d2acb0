"""Load TPC-DS and TPC-H into Iceberg tables, check every answer, and time Nunatak and its peers."""
