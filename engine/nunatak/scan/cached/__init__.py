"""Decoded columns that are kept between queries, and scans that read them."""
