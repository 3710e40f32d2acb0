"""What stands behind a connection: its settings, names and transaction, and the statements."""
