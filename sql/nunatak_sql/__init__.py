"""SQL text to an optimised logical plan: no I/O, no DataFusion, no table format."""
